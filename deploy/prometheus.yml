# Prometheus inside compose.yaml.
global:
  scrape_interval: 10s

rule_files:
  - rules/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: evenhand
    authorization:
      credentials_file: /run/secrets/read_token
    static_configs:
      - targets: [evenhand:3000]
