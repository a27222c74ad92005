rule_files: [../rules/*.yml]
evaluation_interval: 1m
group_eval_order: [evenhand-recording, evenhand-pauses, evenhand-model, evenhand-service, evenhand-flow]

tests:
  - name: Traffic stops
    interval: 1m
    input_series:
      - series: evenhand_predictions_total{job="evenhand", instance="a", model="faces", version="1", class="happy"}
        values: 0+60x59 3600x40
    alert_rule_test:
      - {eval_time: 74m, alertname: EvenhandTrafficStopped, exp_alerts: []}
      - eval_time: 75m
        alertname: EvenhandTrafficStopped
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces}
            exp_annotations:
              summary: Predictions have stopped.
              runbook_url: docs/runbooks.md#evenhandtrafficstopped
              description: >-
                faces has made no prediction for 16m 0s, which its traffic of the last week does
                not explain.

  - name: A rollout is not a stop
    interval: 1m
    input_series:
      - series: evenhand_predictions_total{job="evenhand", instance="a", model="faces", version="1", class="happy"}
        values: 0+60x59 3600x40
      - series: evenhand_predictions_total{job="evenhand", instance="a", model="faces", version="2", class="happy"}
        values: 0x59 0+60x40
    alert_rule_test:
      - {eval_time: 90m, alertname: EvenhandTrafficStopped, exp_alerts: []}

  - name: A model that another has replaced has not stopped
    interval: 1m
    input_series:
      - series: evenhand_predictions_total{job="evenhand", instance="a", model="faces", version="1", class="happy"}
        values: 0+60x59 3600x40
      - series: evenhand_model_active{job="evenhand", instance="a", model="faces", version="1"}
        values: 1x60 0x40
    alert_rule_test:
      - {eval_time: 90m, alertname: EvenhandTrafficStopped, exp_alerts: []}

  - name: A few requests and then none is not a stop
    interval: 1m
    input_series:
      - series: evenhand_predictions_total{job="evenhand", instance="a", model="faces", version="1", class="happy"}
        values: 0x30 5x70
    alert_rule_test:
      - {eval_time: 60m, alertname: EvenhandTrafficStopped, exp_alerts: []}

  - name: Labels stop while predictions go on
    interval: 1m
    input_series:
      - series: evenhand_predictions_total{job="evenhand", instance="a", model="faces", version="1", class="happy"}
        values: 0+60x2300
      - series: evenhand_labels_total{job="evenhand", instance="a", model="faces", version="1", class="happy"}
        values: 0+10x59 600x2240
    alert_rule_test:
      - {eval_time: 37h9m, alertname: EvenhandLabelsStopped, exp_alerts: []}
      - eval_time: 37h10m
        alertname: EvenhandLabelsStopped
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces}
            exp_annotations:
              summary: Labels have stopped, so error rates are out of date.
              runbook_url: docs/runbooks.md#evenhandlabelsstopped
              description: >-
                faces has had no label for 1d 12h 11m 0s, though its predictions go on.

  - name: Feedback comes too late
    interval: 1m
    input_series:
      - series: evenhand_feedback_total{job="evenhand", instance="a", model="faces", version="1", outcome="accepted"}
        values: 0+30x20
      - series: evenhand_feedback_total{job="evenhand", instance="a", model="faces", version="1", outcome="expired"}
        values: 0+10x20
      - series: evenhand_label_horizon_seconds{job="evenhand", instance="a", model="faces", version="1"}
        values: 7200x20
    alert_rule_test:
      - {eval_time: 10m, alertname: EvenhandFeedbackRefused, exp_alerts: []}
      - eval_time: 11m
        alertname: EvenhandFeedbackRefused
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces}
            exp_annotations:
              summary: Much of the feedback cannot be used.
              runbook_url: docs/runbooks.md#evenhandfeedbackrefused
              description: >-
                25% of the recent feedback for faces was expired, unknown or invalid (limit:
                10%). Predictions can be labelled for 2h 0m 0s.

  - name: Complaints sent as samples
    interval: 1m
    input_series:
      - series: evenhand_labels_suspect{job="evenhand", instance="a", model="faces", version="1"}
        values: 1x20
      - series: evenhand_model_active{job="evenhand", instance="a", model="faces", version="1"}
        values: 1x20
      - series: evenhand_accuracy_ratio{job="evenhand", instance="a", model="faces", version="1", bound="estimate"}
        values: 0.02x20
    alert_rule_test:
      - {eval_time: 9m, alertname: EvenhandLabelsSuspect, exp_alerts: []}
      - eval_time: 10m
        alertname: EvenhandLabelsSuspect
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: Nearly every label contradicts its prediction.
              runbook_url: docs/runbooks.md#evenhandlabelssuspect
              description: >-
                The labels of faces:1 may be complaints, or belong to other predictions. Only 2% of
                the recent ones agree with the model.

  - name: Records are lost, which is told for an hour
    interval: 1m
    input_series:
      - series: evenhand_ledger_losses_total{job="evenhand", instance="a", model="faces", version="1", reason="damaged_journal"}
        values: 0x9 3x70
    alert_rule_test:
      - {eval_time: 10m, alertname: EvenhandRecordsLost, exp_alerts: []}
      - eval_time: 11m
        alertname: EvenhandRecordsLost
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1", reason: damaged_journal}
            exp_annotations:
              summary: Stored records were lost.
              runbook_url: docs/runbooks.md#evenhandrecordslost
              description: The ledger of faces:1 counted 3 losses as damaged_journal in the last hour.
      - {eval_time: 71m, alertname: EvenhandRecordsLost, exp_alerts: []}

  - name: A new pod finds damage before its first scrape, two hours after the old one went
    interval: 1m
    input_series:
      - series: evenhand_ledger_losses_total{job="evenhand", instance="a", model="faces", version="1", reason="damaged_journal"}
        values: 5x9 stale
      - series: evenhand_ledger_losses_total{job="evenhand", instance="b", model="faces", version="1", reason="damaged_journal"}
        values: _x130 7x10
    alert_rule_test:
      - {eval_time: 130m, alertname: EvenhandRecordsLost, exp_alerts: []}
      - eval_time: 131m
        alertname: EvenhandRecordsLost
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1", reason: damaged_journal}
            exp_annotations:
              summary: Stored records were lost.
              runbook_url: docs/runbooks.md#evenhandrecordslost
              description: The ledger of faces:1 counted 2 losses as damaged_journal in the last hour.

  - name: A new pod's old losses are not told again
    interval: 1m
    input_series:
      - series: evenhand_ledger_losses_total{job="evenhand", instance="a", model="faces", version="1", reason="damaged_journal"}
        values: 5x9 stale
      - series: evenhand_ledger_losses_total{job="evenhand", instance="b", model="faces", version="1", reason="damaged_journal"}
        values: _x12 5x10
    alert_rule_test:
      - {eval_time: 15m, alertname: EvenhandRecordsLost, exp_alerts: []}
