# One server with Prometheus, Alertmanager and Grafana. docs/deploying.md has the steps.
# Every port is published on loopback only: put a proxy with TLS in front to reach further.
name: evenhand

x-image: &image ${EVENHAND_IMAGE:?name the image that bentoml containerize built}

services:
  # Docker gives a new volume to root, and the server does not run as root.
  prepare-ledger:
    image: *image
    user: root
    network_mode: none
    entrypoint: [install, -d, -o, bentoml, -g, bentoml, -m, "700", /data/state]
    volumes: [ledger:/data]

  evenhand:
    image: *image
    restart: unless-stopped
    depends_on:
      prepare-ledger: {condition: service_completed_successfully}
    command: [serve, --timeout-graceful-shutdown, "20"]
    stop_grace_period: 30s
    environment:
      BENTOML_DO_NOT_TRACK: "true"
      EVENHAND_STATE: /data/state
      EVENHAND_WORKERS: ${EVENHAND_WORKERS:-2}
      EVENHAND_TOKEN: ${EVENHAND_TOKEN:?choose a long random token}
      EVENHAND_READ_TOKEN: ${EVENHAND_READ_TOKEN:?choose another long random token}
      EVENHAND_PREVIOUS_TOKEN: ${EVENHAND_PREVIOUS_TOKEN:-}
      EVENHAND_PREVIOUS_READ_TOKEN: ${EVENHAND_PREVIOUS_READ_TOKEN:-}
    ports: [127.0.0.1:3000:3000]
    volumes: [ledger:/data]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:3000/readyz", timeout=3)
      interval: 10s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      # The alerts' links to their runbooks start with this address.
      - --web.external-url=${PROMETHEUS_EXTERNAL_URL:-http://127.0.0.1:9090}
      - --web.route-prefix=/
      - --web.user-assets=/etc/prometheus/docs
    secrets: [read_token]
    ports: [127.0.0.1:9090:9090]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/prometheus/rules:/etc/prometheus/rules:ro
      - ../docs:/etc/prometheus/docs:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: [127.0.0.1:9093:9093]
    volumes:
      - ../monitoring/prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:12.3.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the admin user}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/classes.json
      PROMETHEUS_URL: http://prometheus:9090
    ports: [127.0.0.1:3001:3000]
    volumes:
      - ../monitoring/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../monitoring/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../monitoring/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  read_token:
    environment: EVENHAND_READ_TOKEN

volumes:
  ledger:
  prometheus:
  alertmanager:
  grafana:
