rule_files: [../rules/*.yml]
evaluation_interval: 10s
group_eval_order: [evenhand-recording, evenhand-pauses, evenhand-model, evenhand-service, evenhand-flow]

tests:
  - name: A degraded model
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="ModelDegraded", state="firing"}
        values: 1x40
      - series: evenhand_estimated_loss_ratio{job="evenhand", instance="a", model="faces", version="1", bound="estimate"}
        values: 0.12x100
      - series: evenhand_estimated_loss_ratio{job="evenhand", instance="a", model="faces", version="1", bound="lower"}
        values: 0.05x100
      - series: evenhand_estimated_loss_ratio{job="evenhand", instance="a", model="faces", version="1", bound="upper"}
        values: 0.26x100
    alert_rule_test:
      - {eval_time: 4m50s, alertname: ModelDegraded, exp_alerts: []}
      - eval_time: 5m
        alertname: ModelDegraded
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: The model's outputs have changed, and it may have lost accuracy.
              runbook_url: docs/runbooks.md#modeldegraded
              description: >-
                Estimated loss, in points of accuracy: 12 (5 to 26). The outputs of faces:1 have
                changed in a way that no mix of true classes explains. Read the cause on the status
                page before you roll back.

  - name: A degraded model whose traffic has stopped, so that there is no estimate
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="ModelDegraded", state="firing"}
        values: 1x40
    alert_rule_test:
      - eval_time: 5m
        alertname: ModelDegraded
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: The model's outputs have changed, and it may have lost accuracy.
              runbook_url: docs/runbooks.md#modeldegraded
              description: >-
                The outputs of faces:1 have changed in a way that no mix of true classes explains.
                Read the cause on the status page before you roll back.

  - name: A group that has moved from its own past
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="GroupDrift", state="firing", attribute="site", group="dock"}
        values: 1x40
      - series: evenhand_group_estimated_loss_ratio{job="evenhand", instance="a", model="faces", version="1", attribute="site", group="dock", bound="estimate"}
        values: 0.2x100
      - series: evenhand_group_estimated_loss_ratio{job="evenhand", instance="a", model="faces", version="1", attribute="site", group="dock", bound="lower"}
        values: 0.08x100
      - series: evenhand_group_estimated_loss_ratio{job="evenhand", instance="a", model="faces", version="1", attribute="site", group="dock", bound="upper"}
        values: 0.43x100
      - series: evenhand_group_estimated_loss_ratio{job="evenhand", instance="a", model="faces", version="1", attribute="site", group="shop", bound="upper"}
        values: 0.6x100
    alert_rule_test:
      - {eval_time: 4m50s, alertname: GroupDrift, exp_alerts: []}
      - eval_time: 5m
        alertname: GroupDrift
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1", attribute: site, group: dock}
            exp_annotations:
              summary: One group's outputs have changed, and it may have lost accuracy.
              runbook_url: docs/runbooks.md#groupdrift
              description: >-
                Estimated loss, in points of accuracy: 20 (8 to 43). The outputs of faces:1 for
                site=dock have moved from that group's own past. Look at its inputs first.

  - name: A slight change of the outputs
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="OutputDrift", state="firing"}
        values: 1x100
      - series: evenhand_estimated_loss_ratio{job="evenhand", instance="a", model="faces", version="1", bound="estimate"}
        values: 0.02x100
      - series: evenhand_estimated_loss_ratio{job="evenhand", instance="a", model="faces", version="1", bound="lower"}
        values: 0x100
      - series: evenhand_estimated_loss_ratio{job="evenhand", instance="a", model="faces", version="1", bound="upper"}
        values: 0.05x100
    alert_rule_test:
      - {eval_time: 14m50s, alertname: OutputDrift, exp_alerts: []}
      - eval_time: 15m
        alertname: OutputDrift
        exp_alerts:
          - exp_labels: {severity: info, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: The model's outputs have changed, with no harm shown.
              runbook_url: docs/runbooks.md#outputdrift
              description: >-
                Estimated loss, in points of accuracy: 2 (0 to 5). The outputs of faces:1 have
                changed, but no loss over the tolerance has been shown. Labels overrule the
                estimate.

  - name: A drifting class mix
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="ClassMixDrift", state="firing"}
        values: 1x100
      - series: evenhand_class_ratio{job="evenhand", instance="a", model="faces", version="1", class="happy"}
        values: 0.6x200
      - series: evenhand_class_ratio{job="evenhand", instance="a", model="faces", version="1", class="sad"}
        values: 0.4x200
      - series: evenhand_reference_class_ratio{job="evenhand", instance="a", model="faces", version="1", class="happy"}
        values: 0.25x200
      - series: evenhand_reference_class_ratio{job="evenhand", instance="a", model="faces", version="1", class="sad"}
        values: 0.75x200
    alert_rule_test:
      - {eval_time: 14m50s, alertname: ClassMixDrift, exp_alerts: []}
      - eval_time: 15m
        alertname: ClassMixDrift
        exp_alerts:
          - exp_labels: {severity: info, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: The classes' shares have moved.
              runbook_url: docs/runbooks.md#classmixdrift
              description: >-
                The class mix of faces:1 differs from its reference. happy has gained most: 35
                points. The status page gives the cause.

  - name: A group that is failed more often
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="GroupErrorGap", state="firing", attribute="site", group="dock"}
        values: 1x40
      - series: evenhand_group_error_ratio{job="evenhand", instance="a", model="faces", version="1", attribute="site", group="dock", bound="estimate"}
        values: 0.54x40
      - series: evenhand_group_error_ratio{job="evenhand", instance="a", model="faces", version="1", attribute="site", group="dock", bound="upper"}
        values: 0.6x40
      - series: evenhand_group_error_ratio{job="evenhand", instance="a", model="faces", version="1", attribute="site", group="lobby", bound="estimate"}
        values: 0.32x40
      - series: evenhand_group_error_ratio{job="evenhand", instance="a", model="faces", version="1", attribute="site", group="shop", bound="estimate"}
        values: 0.36x40
    alert_rule_test:
      - {eval_time: 4m50s, alertname: GroupErrorGap, exp_alerts: []}
      - eval_time: 5m
        alertname: GroupErrorGap
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1", attribute: site, group: dock}
            exp_annotations:
              summary: The model fails one group more than the rest.
              runbook_url: docs/runbooks.md#grouperrorgap
              description: >-
                faces:1 does worse for site=dock, overall or in one class. Its recent error rate is
                54%, and the median of the other exported groups' is 34%.

  - name: A group that is seldom selected
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="loans", version="1", alert="SelectionRateGap", state="firing", attribute="sex", group="female"}
        values: 1x40
      - series: evenhand_group_selection_ratio{job="evenhand", instance="a", model="loans", version="1", attribute="sex", group="female"}
        values: 0.048x40
      - series: evenhand_group_impact_ratio{job="evenhand", instance="a", model="loans", version="1", attribute="sex", group="female", bound="estimate"}
        values: 0.222x40
    alert_rule_test:
      - {eval_time: 4m50s, alertname: SelectionRateGap, exp_alerts: []}
      - eval_time: 5m
        alertname: SelectionRateGap
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: loans, version: "1", attribute: sex, group: female}
            exp_annotations:
              summary: One group gets the favourable class too seldom.
              runbook_url: docs/runbooks.md#selectionrategap
              description: >-
                loans:1 selects sex=female far less often than the most favoured group. Its recent
                selection rate is 4.8%, an impact ratio of 0.22.

  - name: A group whose selection rate has moved
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="loans", version="1", alert="ClassMixDrift", state="firing", attribute="sex", group="male"}
        values: 1x100
    alert_rule_test:
      - eval_time: 15m
        alertname: ClassMixDrift
        exp_alerts:
          - exp_labels: {severity: info, job: evenhand, model: loans, version: "1", attribute: sex, group: male}
            exp_annotations:
              summary: The classes' shares have moved.
              runbook_url: docs/runbooks.md#classmixdrift
              description: >-
                The selection rate of loans:1 for sex=male has moved from that group's own past.

  - name: A fall in accuracy
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="AccuracyDropped", state="firing"}
        values: 1x40
      - series: evenhand_accuracy_ratio{job="evenhand", instance="a", model="faces", version="1", bound="estimate"}
        values: 0.52x40
      - series: evenhand_accuracy_ratio{job="evenhand", instance="a", model="faces", version="1", bound="lower"}
        values: 0.48x40
      - series: evenhand_reference_accuracy_ratio{job="evenhand", instance="a", model="faces", version="1"}
        values: 0.7x40
    alert_rule_test:
      - {eval_time: 4m50s, alertname: AccuracyDropped, exp_alerts: []}
      - eval_time: 5m
        alertname: AccuracyDropped
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: Labels show that accuracy is too low.
              runbook_url: docs/runbooks.md#accuracydropped
              description: >-
                faces:1 is less accurate than on its reference or its earlier labels, or is close to
                guessing. Recent labels give 52% (reference: 70%).

  - name: A class that is missed
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="ClassRecallLow", state="firing"}
        values: 1x40
      - series: evenhand_recall_ratio{job="evenhand", instance="a", model="faces", version="1", class="sad"}
        values: 0.3x40
      - series: evenhand_recall_ratio{job="evenhand", instance="a", model="faces", version="1", class="fear"}
        values: 0.2x40
      - series: evenhand_reference_recall_ratio{job="evenhand", instance="a", model="faces", version="1", class="sad"}
        values: 0.6x40
      - series: evenhand_reference_recall_ratio{job="evenhand", instance="a", model="faces", version="1", class="fear"}
        values: 0.25x40
    alert_rule_test:
      - {eval_time: 4m50s, alertname: ClassRecallLow, exp_alerts: []}
      - eval_time: 5m
        alertname: ClassRecallLow
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: Labels show that a class is being missed.
              runbook_url: docs/runbooks.md#classrecalllow
              description: >-
                faces:1 misses a class more often than on its reference or its earlier labels. The
                recall of sad is furthest below the reference's: 30 points.

  - name: Unusable inputs everywhere
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="InputsUnusable", state="firing"}
        values: 1x40
      - series: evenhand_unusable_inputs_total{job="evenhand", instance="a", model="faces", version="1"}
        values: 0+20x40
    alert_rule_test:
      - {eval_time: 4m50s, alertname: InputsUnusable, exp_alerts: []}
      - eval_time: 5m
        alertname: InputsUnusable
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: More inputs are blank, silent, faceless or refused.
              runbook_url: docs/runbooks.md#inputsunusable
              description: >-
                faces:1 is sent more unusable inputs than its reference has. They come at 120 a
                minute.

  - name: Unusable inputs from one group
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="InputsUnusable", state="firing", attribute="site", group="dock"}
        values: 1x40
      - series: evenhand_unusable_inputs_total{job="evenhand", instance="a", model="faces", version="1"}
        values: 0+20x40
      - series: evenhand_group_unusable_inputs_total{job="evenhand", instance="a", model="faces", version="1", attribute="site", group="dock"}
        values: 0+5x40
    alert_rule_test:
      - {eval_time: 4m50s, alertname: InputsUnusable, exp_alerts: []}
      - eval_time: 5m
        alertname: InputsUnusable
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1", attribute: site, group: dock}
            exp_annotations:
              summary: More inputs are blank, silent, faceless or refused.
              runbook_url: docs/runbooks.md#inputsunusable
              description: >-
                faces:1 is sent more unusable inputs than its reference has, from site=dock. They
                come at 30 a minute.

  - name: Too little evidence and a replaced version tell nobody
    interval: 10s
    input_series:
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="GroupErrorGap", state="insufficient", attribute="site", group="dock"}
        values: 1x40
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="ModelDegraded", state="stale"}
        values: 1x40
      - series: evenhand_alert_state{job="evenhand", instance="a", model="faces", version="1", alert="ModelDegraded", state="firing"}
        values: 0x40
    alert_rule_test:
      - {eval_time: 6m, alertname: GroupErrorGap, exp_alerts: []}
      - {eval_time: 6m, alertname: ModelDegraded, exp_alerts: []}
