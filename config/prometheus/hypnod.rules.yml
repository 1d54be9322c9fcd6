# critical: stages are being lost or withheld. warning: someone should look when they can.
groups:
  - name: hypnod-daemon
    rules:
      - alert: HypnodDown
        expr: up{job="hypnod"} == 0 or absent(up{job="hypnod"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: hypnod does not answer. See systemctl status hypnod.

      - alert: HypnodRestarting
        expr: changes(process_start_time_seconds{job="hypnod"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: hypnod keeps restarting. See journalctl -u hypnod.

      - alert: HypnodBrokerUnreachable
        expr: hypnod_broker_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No connection to the MQTT broker. Results wait in the outbox.

      - alert: HypnodOutboxStuck
        expr: >-
          min_over_time(hypnod_outbox_messages[2m]) > 0
          and time() - hypnod_last_publish_timestamp_seconds > 120
          and hypnod_broker_connected == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The broker is connected but acknowledges nothing.

      - alert: HypnodMessagesRefused
        expr: increase(hypnod_refused_messages_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The broker refuses hypnod's messages. Check its ACL.

      - alert: HypnodStoreUnwritable
        expr: hypnod_store_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Results are published but not saved. Check the disk.

      - alert: HypnodStoreDamaged
        expr: hypnod_store_damaged == 1
        labels: {severity: critical}
        annotations:
          summary: A damaged store was set aside. See journalctl -u hypnod.

      - alert: HypnodSlow
        expr: >-
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(hypnod_epoch_latency_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Stages take over 5 s to reach the broker. Consider more shards.

      - alert: HypnodReloadFailed
        expr: hypnod_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The configuration file has an error, and would stop the next start.

      - alert: HypnodMessagesRejected
        expr: increase(hypnod_rejected_messages_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Incoming messages keep being rejected: {{ $labels.reason }}."

  - name: hypnod-beds
    rules:
      # Only while a night is open: an empty bed is no fault.
      - alert: HypnodBedNotStaged
        expr: >-
          hypnod_night_active == 1
          unless on (instance, bed)
          sum by (instance, bed) (increase(hypnod_epochs_total{stage!="none"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.bed }} has had no stage for 5 minutes."

      # Summed over states, so that a lead that alternates between faults is one alert.
      - alert: HypnodSensorFailing
        expr: sum without (state) (hypnod_sensor_state{state!="ok"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bed }}: {{ $labels.sensor }} has been unusable for 5 minutes."

      - alert: HypnodEpochsDropped
        expr: increase(hypnod_dropped_epochs_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.bed }}: epochs were dropped: {{ $labels.reason }}."

      - alert: HypnodBedOverloaded
        expr: hypnod_overloaded == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.bed }} sends more than hypnod takes."

      - alert: HypnodBedBehind
        expr: hypnod_behind_seconds > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bed }} has been catching up for 10 minutes."

      - alert: HypnodClockWrong
        expr: abs(hypnod_clock_error_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bed }}: the clock of {{ $labels.sensor }} is wrong."

      # A duplicate costs nothing, and every night ends inside an epoch.
      - alert: HypnodSamplesDropped
        expr: increase(hypnod_dropped_samples_total{reason!~"duplicate|unfinished"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bed }}: samples keep being dropped: {{ $labels.reason }}."

      - alert: HypnodSourceFailing
        expr: increase(hypnod_source_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bed }}: a source keeps failing. See journalctl -u hypnod."

      - alert: HypnodBedShared
        expr: hypnod_bed_alerts{kind=~"conflict|second_daemon"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bed }}: two devices or two daemons share it: {{ $labels.kind }}."

      - alert: HypnodRecorderFailing
        expr: increase(hypnod_recorder_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bed }}: signals are not being recorded. Check the disk."
