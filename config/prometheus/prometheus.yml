global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - hypnod.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  # The alert for a daemon that is down looks for this job's name.
  - job_name: hypnod
    static_configs:
      # With shards, list one port for each: 9750, 9751, ...
      - targets: ["127.0.0.1:9750"]
    # If hypnod's http section has a password:
    # basic_auth:
    #   username: ward
    #   password_file: /etc/prometheus/hypnod.password
