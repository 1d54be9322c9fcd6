# promtool test rules hypnod.rules.test.yml
rule_files: [hypnod.rules.yml]
evaluation_interval: 1m

tests:
  - name: a restart is not an outage
    interval: 1m
    input_series:
      - series: 'up{job="hypnod"}'
        values: 1 0 1 1 0 0 0 1
    alert_rule_test:
      - {eval_time: 1m, alertname: HypnodDown}
      - {eval_time: 2m, alertname: HypnodDown}
      - eval_time: 6m
        alertname: HypnodDown
        exp_alerts:
          - exp_labels: {severity: critical, job: hypnod}
            exp_annotations:
              summary: "hypnod does not answer. See systemctl status hypnod."
      - {eval_time: 7m, alertname: HypnodDown}

  - name: a job that was never scraped is down too
    interval: 1m
    input_series:
      - series: 'up{job="other"}'
        values: 1x5
    alert_rule_test:
      - {eval_time: 1m, alertname: HypnodDown}
      - eval_time: 3m
        alertname: HypnodDown
        exp_alerts:
          - exp_labels: {severity: critical, job: hypnod}
            exp_annotations:
              summary: "hypnod does not answer. See systemctl status hypnod."

  - name: three restarts in half an hour
    interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="hypnod"}'
        values: 1 2 3 4x40
    alert_rule_test:
      - {eval_time: 2m, alertname: HypnodRestarting}
      - eval_time: 4m
        alertname: HypnodRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job: hypnod}
            exp_annotations:
              summary: "hypnod keeps restarting. See journalctl -u hypnod."
      - {eval_time: 40m, alertname: HypnodRestarting}

  - name: the broker is away
    interval: 1m
    input_series:
      - series: 'hypnod_broker_connected'
        values: 1 0 1 0 0 0 1
    alert_rule_test:
      - {eval_time: 1m, alertname: HypnodBrokerUnreachable}
      - {eval_time: 4m, alertname: HypnodBrokerUnreachable}
      - eval_time: 5m
        alertname: HypnodBrokerUnreachable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No connection to the MQTT broker. Results wait in the outbox."
      - {eval_time: 6m, alertname: HypnodBrokerUnreachable}

  - name: an outbox that drains is not stuck
    interval: 1m
    input_series:
      - series: 'hypnod_outbox_messages'
        values: 50x20
      - series: 'hypnod_last_publish_timestamp_seconds'
        values: 0+60x10 600x9
      - series: 'hypnod_broker_connected'
        values: 1x20
    alert_rule_test:
      - {eval_time: 10m, alertname: HypnodOutboxStuck}
      - eval_time: 17m
        alertname: HypnodOutboxStuck
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The broker is connected but acknowledges nothing."

  - name: one refusal is enough
    interval: 1m
    input_series:
      - series: 'hypnod_refused_messages_total'
        values: 0 0 1x20
    alert_rule_test:
      - {eval_time: 1m, alertname: HypnodMessagesRefused}
      - eval_time: 3m
        alertname: HypnodMessagesRefused
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The broker refuses hypnod's messages. Check its ACL."
      - {eval_time: 15m, alertname: HypnodMessagesRefused}

  - name: the disk is full
    interval: 1m
    input_series:
      - series: 'hypnod_store_writable'
        values: 1 0 0 1
    alert_rule_test:
      - {eval_time: 1m, alertname: HypnodStoreUnwritable}
      - eval_time: 2m
        alertname: HypnodStoreUnwritable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Results are published but not saved. Check the disk."
      - {eval_time: 3m, alertname: HypnodStoreUnwritable}

  - name: stages are late for ten minutes
    interval: 1m
    input_series:
      - series: 'hypnod_epoch_latency_seconds_bucket{le="5"}'
        values: 0+10x15 150x20
      - series: 'hypnod_epoch_latency_seconds_bucket{le="10"}'
        values: 0+10x36
      - series: 'hypnod_epoch_latency_seconds_bucket{le="+Inf"}'
        values: 0+10x36
    alert_rule_test:
      - {eval_time: 15m, alertname: HypnodSlow}
      - {eval_time: 20m, alertname: HypnodSlow}
      - eval_time: 30m
        alertname: HypnodSlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Stages take over 5 s to reach the broker. Consider more shards."

  - name: a bad file is left in place
    interval: 1m
    input_series:
      - series: 'hypnod_config_last_reload_successful'
        values: 1 0x6 1
    alert_rule_test:
      - {eval_time: 3m, alertname: HypnodReloadFailed}
      - eval_time: 6m
        alertname: HypnodReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The configuration file has an error, and would stop the next start."
      - {eval_time: 8m, alertname: HypnodReloadFailed}

  - name: one bad message passes, a stream of them does not
    interval: 1m
    input_series:
      - series: 'hypnod_rejected_messages_total{reason="malformed"}'
        values: 0+5x20
      - series: 'hypnod_rejected_messages_total{reason="unknown_bed"}'
        values: 0 1x20
    alert_rule_test:
      - {eval_time: 3m, alertname: HypnodMessagesRejected}
      - eval_time: 15m
        alertname: HypnodMessagesRejected
        exp_alerts:
          - exp_labels: {severity: warning, reason: malformed}
            exp_annotations:
              summary: "Incoming messages keep being rejected: malformed."

  - name: null stages in an open night, beside a good bed and an empty one
    interval: 1m
    input_series:
      - series: 'hypnod_night_active{bed="loose"}'
        values: 1x10 0
      - series: 'hypnod_epochs_total{bed="loose",stage="N2"}'
        values: 0+2x3 6x8
      - series: 'hypnod_epochs_total{bed="loose",stage="none"}'
        values: 0x3 2+2x8
      - series: 'hypnod_night_active{bed="good"}'
        values: 1x12
      - series: 'hypnod_epochs_total{bed="good",stage="N2"}'
        values: 0+2x12
      - series: 'hypnod_night_active{bed="empty"}'
        values: 0x12
    alert_rule_test:
      - {eval_time: 6m, alertname: HypnodBedNotStaged}
      - eval_time: 9m
        alertname: HypnodBedNotStaged
        exp_alerts:
          - exp_labels: {severity: critical, bed: loose}
            exp_annotations:
              summary: "loose has had no stage for 5 minutes."
      - {eval_time: 11m, alertname: HypnodBedNotStaged}

  - name: a lead goes from one fault to another, and is put back
    interval: 1m
    input_series:
      - series: 'hypnod_sensor_state{bed="bed-1",sensor="II",state="flat"}'
        values: 1 1 1 stale
      - series: 'hypnod_sensor_state{bed="bed-1",sensor="II",state="mains"}'
        values: _ _ _ 1 1 1 1 stale
      - series: 'hypnod_sensor_state{bed="bed-1",sensor="II",state="ok"}'
        values: _ _ _ _ _ _ _ 1
      - series: 'hypnod_sensor_state{bed="bed-1",sensor="C4-M1",state="ok"}'
        values: 1x7
    alert_rule_test:
      - {eval_time: 4m, alertname: HypnodSensorFailing}
      - eval_time: 6m
        alertname: HypnodSensorFailing
        exp_alerts:
          - exp_labels: {severity: warning, bed: bed-1, sensor: II}
            exp_annotations:
              summary: "bed-1: II has been unusable for 5 minutes."
      - {eval_time: 7m, alertname: HypnodSensorFailing}

  - name: one dropped epoch is enough
    interval: 1m
    input_series:
      - series: 'hypnod_dropped_epochs_total{bed="bed-1",reason="error"}'
        values: 0 0 1x20
    alert_rule_test:
      - {eval_time: 1m, alertname: HypnodEpochsDropped}
      - eval_time: 3m
        alertname: HypnodEpochsDropped
        exp_alerts:
          - exp_labels: {severity: critical, bed: bed-1, reason: error}
            exp_annotations:
              summary: "bed-1: epochs were dropped: error."
      - {eval_time: 15m, alertname: HypnodEpochsDropped}

  - name: late samples count, duplicates do not
    interval: 1m
    input_series:
      - series: 'hypnod_dropped_samples_total{bed="bed-1",reason="late"}'
        values: 0+250x20
      - series: 'hypnod_dropped_samples_total{bed="bed-1",reason="duplicate"}'
        values: 0+250x20
    alert_rule_test:
      - {eval_time: 5m, alertname: HypnodSamplesDropped}
      - eval_time: 15m
        alertname: HypnodSamplesDropped
        exp_alerts:
          - exp_labels: {severity: warning, bed: bed-1, reason: late}
            exp_annotations:
              summary: "bed-1: samples keep being dropped: late."

  - name: a source that reconnected once is fine
    interval: 1m
    input_series:
      - series: 'hypnod_source_errors_total{bed="bed-1"}'
        values: 0+2x20
      - series: 'hypnod_source_errors_total{bed="bed-2"}'
        values: 0 1x20
    alert_rule_test:
      - {eval_time: 5m, alertname: HypnodSourceFailing}
      - eval_time: 15m
        alertname: HypnodSourceFailing
        exp_alerts:
          - exp_labels: {severity: warning, bed: bed-1}
            exp_annotations:
              summary: "bed-1: a source keeps failing. See journalctl -u hypnod."

  - name: a second device is named at once
    interval: 1m
    input_series:
      - series: 'hypnod_bed_alerts{bed="bed-1",kind="conflict"}'
        values: 1x5 stale
      - series: 'hypnod_bed_alerts{bed="bed-2",kind="clock"}'
        values: 1x9
    alert_rule_test:
      - {eval_time: 8m, alertname: HypnodBedShared}
      - eval_time: 1m
        alertname: HypnodBedShared
        exp_alerts:
          - exp_labels: {severity: warning, bed: bed-1, kind: conflict}
            exp_annotations:
              summary: "bed-1: two devices or two daemons share it: conflict."

  - name: a recording failed
    interval: 1m
    input_series:
      - series: 'hypnod_recorder_errors_total{bed="bed-1"}'
        values: 0 0 1x20
    alert_rule_test:
      - {eval_time: 1m, alertname: HypnodRecorderFailing}
      - eval_time: 3m
        alertname: HypnodRecorderFailing
        exp_alerts:
          - exp_labels: {severity: warning, bed: bed-1}
            exp_annotations:
              summary: "bed-1: signals are not being recorded. Check the disk."
      - {eval_time: 15m, alertname: HypnodRecorderFailing}

  - name: a damaged store
    interval: 1m
    input_series:
      - series: 'hypnod_store_damaged'
        values: 0 1
    alert_rule_test:
      - {eval_time: 0m, alertname: HypnodStoreDamaged}
      - eval_time: 1m
        alertname: HypnodStoreDamaged
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A damaged store was set aside. See journalctl -u hypnod."

  - name: overload that lasts
    interval: 1m
    input_series:
      - series: 'hypnod_overloaded{bed="a"}'
        values: 1 0 1 1
    alert_rule_test:
      - {eval_time: 0m, alertname: HypnodBedOverloaded}
      - eval_time: 3m
        alertname: HypnodBedOverloaded
        exp_alerts:
          - exp_labels: {severity: critical, bed: a}
            exp_annotations:
              summary: "a sends more than hypnod takes."

  - name: a backlog passes, and a slow link does not
    interval: 1m
    input_series:
      - series: 'hypnod_behind_seconds{bed="a"}'
        values: 3600 0 100x12
    alert_rule_test:
      - {eval_time: 5m, alertname: HypnodBedBehind}
      - eval_time: 13m
        alertname: HypnodBedBehind
        exp_alerts:
          - exp_labels: {severity: warning, bed: a}
            exp_annotations:
              summary: "a has been catching up for 10 minutes."

  - name: a clock that is minutes off
    interval: 1m
    input_series:
      - series: 'hypnod_clock_error_seconds{bed="a",sensor="C3"}'
        values: -10x6 -300x8
    alert_rule_test:
      - {eval_time: 6m, alertname: HypnodClockWrong}
      - eval_time: 13m
        alertname: HypnodClockWrong
        exp_alerts:
          - exp_labels: {severity: warning, bed: a, sensor: C3}
            exp_annotations:
              summary: "a: the clock of C3 is wrong."
