rule_files: [../rules/*.yml]
evaluation_interval: 10s
group_eval_order: [evenhand-recording, evenhand-pauses, evenhand-model, evenhand-service, evenhand-flow]

tests:
  - name: A collapse pages after a minute, and resolves 90 seconds after it ends
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="PredictionCollapse", state="firing"}
        values: 0x5 1x11 0x20
      - series: evenhand_predictions_total{job="evenhand", instance="a", model="faces", version="1", class="happy"}
        values: 0+450x40
      - series: evenhand_predictions_total{job="evenhand", instance="a", model="faces", version="1", class="sad"}
        values: 0+50x40
      - series: evenhand_reference_class_ratio{job="evenhand", instance="a", model="faces", version="1", class="happy"}
        values: 0.25x40
      - series: evenhand_reference_class_ratio{job="evenhand", instance="a", model="faces", version="1", class="sad"}
        values: 0.75x40
    alert_rule_test:
      - {eval_time: 1m50s, alertname: PredictionCollapse, exp_alerts: []}
      - eval_time: 2m
        alertname: PredictionCollapse
        exp_alerts:
          - exp_labels: {severity: critical, scope: version, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: The model's predictions have crowded onto few classes.
              runbook_url: docs/runbooks.md#predictioncollapse
              description: >-
                faces:1 has collapsed, and a changed population does not explain it. In the last
                minute happy took 90% (reference: 25%). In the last minute sad took 10% (reference:
                75%).
      - eval_time: 4m20s
        alertname: PredictionCollapse
        exp_alerts:
          - exp_labels: {severity: critical, scope: version, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: The model's predictions have crowded onto few classes.
              runbook_url: docs/runbooks.md#predictioncollapse
              description: >-
                faces:1 has collapsed, and a changed population does not explain it. In the last
                minute happy took 90% (reference: 25%). In the last minute sad took 10% (reference:
                75%).
      - {eval_time: 4m30s, alertname: PredictionCollapse, exp_alerts: []}

  - name: Bursts do not page, however many
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="PredictionCollapse", state="firing"}
        values: 1x5 0 1x5 0 1x5 0
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="PredictionCollapse", state="firing", attribute="site", group="dock"}
        values: 1x5 stale 1x5 stale 1x5 stale
    alert_rule_test:
      - {eval_time: 50s, alertname: PredictionCollapse, exp_alerts: []}
      - {eval_time: 1m, alertname: PredictionCollapse, exp_alerts: []}
      - {eval_time: 2m, alertname: PredictionCollapse, exp_alerts: []}
      - {eval_time: 3m10s, alertname: PredictionCollapse, exp_alerts: []}

  - name: Two servers send one page, also when traffic has stopped
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="PredictionCollapse", state="firing"}
        values: 1x10
      - series: evenhand_alert_state{job="evenhand", instance="b", model="faces", version="1", alert="PredictionCollapse", state="firing"}
        values: 1x10
      - series: evenhand_predictions_total{job="evenhand", instance="a", model="faces", version="1", class="happy"}
        values: 500x10
    alert_rule_test:
      - eval_time: 1m
        alertname: PredictionCollapse
        exp_alerts:
          - exp_labels: {severity: critical, scope: version, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: The model's predictions have crowded onto few classes.
              runbook_url: docs/runbooks.md#predictioncollapse
              description: >-
                faces:1 has collapsed, and a changed population does not explain it.

  - name: The shares of a handful of predictions are not quoted
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="PredictionCollapse", state="firing"}
        values: 1x10
      - series: evenhand_predictions_total{job="evenhand", instance="a", model="faces", version="1", class="sad"}
        values: 0x3 1x7
    alert_rule_test:
      - eval_time: 1m
        alertname: PredictionCollapse
        exp_alerts:
          - exp_labels: {severity: critical, scope: version, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: The model's predictions have crowded onto few classes.
              runbook_url: docs/runbooks.md#predictioncollapse
              description: >-
                faces:1 has collapsed, and a changed population does not explain it.

  - name: A collapse in one group names it, and its name stays text
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="PredictionCollapse", state="firing", attribute="site", group="a\"}b"}
        values: 1x20
      - series: evenhand_group_predictions_total{job="evenhand", instance="a", model="faces", version="1", attribute="site", group="a\"}b", class="happy"}
        values: 0+99x20
      - series: evenhand_group_predictions_total{job="evenhand", instance="a", model="faces", version="1", attribute="site", group="a\"}b", class="sad"}
        values: 0+1x20
    alert_rule_test:
      - {eval_time: 1m10s, alertname: PredictionCollapse, exp_alerts: []}
      - eval_time: 1m20s
        alertname: PredictionCollapse
        exp_alerts:
          - exp_labels: {severity: critical, scope: group, job: evenhand, model: faces, version: "1", attribute: site, group: 'a"}b'}
            exp_annotations:
              summary: One group's predictions have crowded onto few classes.
              runbook_url: docs/runbooks.md#predictioncollapse
              description: >-
                faces:1 has collapsed for site=a"}b. In the last minute happy took 99% there.

  - name: Groups that recover after the whole do not page, but one that stays collapsed does
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="PredictionCollapse", state="firing"}
        values: 1x11 0x50
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="PredictionCollapse", state="firing", attribute="site", group="shop"}
        values: 1x35 stale
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="PredictionCollapse", state="firing", attribute="site", group="dock"}
        values: 1x60
    alert_rule_test:
      - {eval_time: 3m30s, alertname: PredictionCollapse, exp_alerts: []}
      - {eval_time: 5m50s, alertname: PredictionCollapse, exp_alerts: []}
      - eval_time: 7m
        alertname: PredictionCollapse
        exp_alerts:
          - exp_labels: {severity: critical, scope: group, job: evenhand, model: faces, version: "1", attribute: site, group: dock}
            exp_annotations:
              summary: One group's predictions have crowded onto few classes.
              runbook_url: docs/runbooks.md#predictioncollapse
              description: faces:1 has collapsed for site=dock.
