# Runs as it is: `hypnod run config/hypnod.yaml`. docs/configuration.md has every key.
# Paths are relative to this file.

mqtt:
  embedded: true          # for Mosquitto, remove this and give its host, port and account
  # host: 127.0.0.1
  # port: 1883
  # username: hypnod
  # password_file: $CREDENTIALS_DIRECTORY/hypnod.mqtt-password
  # tls: {ca_file: ca.pem, cert_file: hypnod.pem, key_file: $CREDENTIALS_DIRECTORY/hypnod.mqtt-key}

http: {host: 127.0.0.1, port: 9750}     # the ward page, /metrics and /healthz

# state_dir: ./state      # under systemd, the unit's StateDirectory
# retention_days: 90      # by default nothing is deleted

beds:
  bed-1:
    sources:
      - {type: simulated, speed: 10}

  bed-2:
    sources:
      - {type: mqtt}      # try: hypnod send RECORDING --bed bed-2
    # sensors: {C4-M1: eeg, II: ecg, flow: resp}    # usual labels need no entry
    # record: true        # keep the signals as EDF+

  # bed-3:
  #   sources:
  #     - {type: replay, path: night.edf, speed: 60}
