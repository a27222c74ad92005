rule_files: [../rules/*.yml]
evaluation_interval: 10s
group_eval_order: [evenhand-recording, evenhand-pauses, evenhand-model, evenhand-service, evenhand-flow]

tests:
  - name: Rows that are left out, by the reasons that hide something
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="MonitoringIncomplete", state="firing"}
        values: 1x70 0x60
      - series: evenhand_left_out_rows_total{job="evenhand", instance="a", model="faces", version="1", reason="invalid"}
        values: 0+10x70
      - series: evenhand_left_out_rows_total{job="evenhand", instance="a", model="faces", version="1", reason="late"}
        values: 0x70
      - series: evenhand_left_out_rows_total{job="evenhand", instance="a", model="faces", version="1", reason="retry"}
        values: 0+50x70
    alert_rule_test:
      - {eval_time: 9m50s, alertname: MonitoringIncomplete, exp_alerts: []}
      - eval_time: 10m
        alertname: MonitoringIncomplete
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: Part of the traffic is not watched, so a fault there would be missed.
              runbook_url: docs/runbooks.md#monitoringincomplete
              description: >-
                Part of the traffic of faces:1 is not watched. Rows left out as invalid in 10
                minutes: 600. The status page says why.
      - {eval_time: 17m, alertname: MonitoringIncomplete, exp_alerts: []}

  - name: Uploads that are refused and accepted by turns are one ticket
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="MonitoringIncomplete", state="firing"}
        values: 1x2 0x23 1x2 0x23 1x2 0x23 1x2 0x23 1x2 0x23 1x2 0x23
    alert_rule_test:
      - {eval_time: 9m50s, alertname: MonitoringIncomplete, exp_alerts: []}
      - eval_time: 10m
        alertname: MonitoringIncomplete
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: Part of the traffic is not watched, so a fault there would be missed.
              runbook_url: docs/runbooks.md#monitoringincomplete
              description: >-
                Part of the traffic of faces:1 is not watched. The status page says why.
      - eval_time: 22m
        alertname: MonitoringIncomplete
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: Part of the traffic is not watched, so a fault there would be missed.
              runbook_url: docs/runbooks.md#monitoringincomplete
              description: >-
                Part of the traffic of faces:1 is not watched. The status page says why.

  - name: One bad upload, mended in three minutes, tells nobody
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="MonitoringIncomplete", state="firing"}
        values: 1x18 0x100
    alert_rule_test:
      - {eval_time: 3m, alertname: MonitoringIncomplete, exp_alerts: []}
      - {eval_time: 5m, alertname: MonitoringIncomplete, exp_alerts: []}
      - {eval_time: 7m50s, alertname: MonitoringIncomplete, exp_alerts: []}
      - {eval_time: 10m, alertname: MonitoringIncomplete, exp_alerts: []}
      - {eval_time: 13m, alertname: MonitoringIncomplete, exp_alerts: []}

  - name: A silent group
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="MonitoringIncomplete", state="firing", attribute="site", group="dock"}
        values: 1x70
    alert_rule_test:
      - {eval_time: 9m50s, alertname: MonitoringIncomplete, exp_alerts: []}
      - eval_time: 10m
        alertname: MonitoringIncomplete
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1", attribute: site, group: dock}
            exp_annotations:
              summary: Part of the traffic is not watched, so a fault there would be missed.
              runbook_url: docs/runbooks.md#monitoringincomplete
              description: >-
                faces:1 hears nothing new from site=dock: it has gone silent, or only repeats one
                input.
