# Prometheus beside `evenhand serve` or `evenhand demo`, on one machine.
global:
  # A collapse pages within two minutes only if this is 15s or less.
  scrape_interval: 10s

rule_files:
  - rules/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [127.0.0.1:9093]

scrape_configs:
  # The rules on `up` find the servers by a job name that starts with "evenhand".
  - job_name: evenhand
    static_configs:
      - targets: [127.0.0.1:3000]
    # Group series go only to a scrape that sends the read token. `evenhand ops` fills this in.
    # authorization:
    #   credentials_file: /home/you/.local/state/evenhand/read-token
