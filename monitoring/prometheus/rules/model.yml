# The monitor weighs the evidence, and turns a state on and off within seconds. These rules add
# duration, so that a burst tells nobody. `max` drops `instance`: a new pod is not a new alert.
groups:
  - name: evenhand-model
    interval: 10s
    rules:
      - alert: PredictionCollapse
        expr: |
          max by (job, model, version) (
            evenhand_alert_state{alert="PredictionCollapse", state="firing", group=""}
          ) == 1
        for: 1m
        # Outlasts a restart, and the alerts below, which are silenced only while this one is on.
        keep_firing_for: 90s
        labels:
          severity: critical
          scope: version
        annotations:
          summary: The model's predictions have crowded onto few classes.
          description: >-
            {{ $of := printf "job=%q,model=%q,version=%q" $labels.job $labels.model $labels.version -}}
            {{ $labels.model }}:{{ $labels.version }} has collapsed, and a changed population
            does not explain it.
            {{- range printf "sort_desc(topk(2, class:evenhand_predictions:ratio_rate1m{%s} > 0.05))" $of | query }}
            In the last minute {{ .Labels.class }} took {{ humanizePercentage .Value }}
            {{- range printf "max(evenhand_reference_class_ratio{%s,class=%q})" $of .Labels.class | query }}
            (reference: {{ humanizePercentage .Value }}){{ end }}.
            {{- end }}
          runbook_url: docs/runbooks.md#predictioncollapse

      - alert: PredictionCollapse
        expr: |
          max by (job, model, version, attribute, group) (
            evenhand_alert_state{alert="PredictionCollapse", state="firing", group!=""}
          ) == 1
          # A small group is the last to show a recovery, which must not be a second page.
          unless on (job, model, version)
          max_over_time(ALERTS{alertname="PredictionCollapse", scope="version", alertstate="firing"}[2m])
        # A group shows a general fault first. The whole version's alert gets time to overtake it.
        for: 80s
        keep_firing_for: 70s
        labels:
          severity: critical
          scope: group
        annotations:
          summary: One group's predictions have crowded onto few classes.
          description: >-
            {{ $of := printf "job=%q,model=%q,version=%q,attribute=%q,group=%q" $labels.job $labels.model $labels.version $labels.attribute $labels.group -}}
            {{ $rate := printf "rate(evenhand_group_predictions_total{%s,class!=''}[1m])" $of -}}
            {{ $labels.model }}:{{ $labels.version }} has collapsed for
            {{ $labels.attribute }}={{ $labels.group }}.
            {{- range printf "sort_desc(topk(2, sum by (class) (%s) / scalar(sum(%s)) > 0.05))" $rate $rate | query }}
            In the last minute {{ .Labels.class }} took {{ humanizePercentage .Value }} there.
            {{- end }}
          runbook_url: docs/runbooks.md#predictioncollapse

      # The rest wait longer than a collapse, which can then silence them before they are sent.
      - alert: ModelDegraded
        expr: |
          max by (job, model, version, attribute, group) (
            evenhand_alert_state{alert="ModelDegraded", state="firing"}
          ) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: The model's outputs fit no mix of true classes.
          description: >-
            {{ $of := printf "job=%q,model=%q,version=%q" $labels.job $labels.model $labels.version -}}
            The inputs of {{ $labels.model }}:{{ $labels.version }}, or the model itself, have changed
            {{- if $labels.group }} for {{ $labels.attribute }}={{ $labels.group }}{{ end }}.
            {{- range printf "sum(abs(max by (class) (evenhand_class_ratio{%s}) - max by (class) (evenhand_reference_class_ratio{%s}))) / 2" $of $of | query }}
            Overall, {{ humanizePercentage .Value }} of recent predictions have moved to another class.
            {{- end }}
          runbook_url: docs/runbooks.md#modeldegraded

      - alert: ClassMixDrift
        expr: |
          max by (job, model, version, attribute, group) (
            evenhand_alert_state{alert="ClassMixDrift", state="firing"}
          ) == 1
        for: 15m
        keep_firing_for: 1m
        labels:
          severity: info
        annotations:
          summary: The classes' shares have moved.
          description: >-
            {{ $of := printf "job=%q,model=%q,version=%q" $labels.job $labels.model $labels.version -}}
            The class mix of {{ $labels.model }}:{{ $labels.version }} differs from its reference.
            {{- range printf "topk(1, 100 * (max by (class) (evenhand_class_ratio{%s}) - max by (class) (evenhand_reference_class_ratio{%s})))" $of $of | query }}
            {{ .Labels.class }} has gained most: {{ printf "%.0f" .Value }} points.
            {{- end }} The status page gives the cause.
          runbook_url: docs/runbooks.md#classmixdrift

      - alert: GroupErrorGap
        expr: |
          max by (job, model, version, attribute, group) (
            evenhand_alert_state{alert="GroupErrorGap", state="firing"}
          ) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: The model fails one group more than the rest.
          description: >-
            {{ $of := printf "job=%q,model=%q,version=%q" $labels.job $labels.model $labels.version -}}
            {{ $errors := printf "evenhand_group_error_ratio{%s,bound='estimate',attribute=%q" $of $labels.attribute -}}
            {{ $labels.model }}:{{ $labels.version }} does worse for
            {{ $labels.attribute }}={{ $labels.group }}, overall or in one class.
            {{- range printf "max(%s,group=%q})" $errors $labels.group | query }}
            Its recent error rate is {{ humanizePercentage .Value }}
            {{- range printf "quantile(0.5, %s,group!=%q})" $errors $labels.group | query }}, and the
            median of the other groups' is {{ humanizePercentage .Value }}{{ end }}.
            {{- end }}
          runbook_url: docs/runbooks.md#grouperrorgap

      - alert: AccuracyDropped
        expr: |
          max by (job, model, version) (
            evenhand_alert_state{alert="AccuracyDropped", state="firing"}
          ) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: Labels show that accuracy has fallen.
          description: >-
            {{ $of := printf "job=%q,model=%q,version=%q" $labels.job $labels.model $labels.version -}}
            {{ $labels.model }}:{{ $labels.version }} is less accurate than on its reference.
            {{- range printf "min(evenhand_accuracy_ratio{%s,bound='estimate'})" $of | query }}
            Recent labels give {{ humanizePercentage .Value }}
            {{- range printf "max(evenhand_reference_accuracy_ratio{%s})" $of | query }}
            (reference: {{ humanizePercentage .Value }}){{ end }}.
            {{- end }}
          runbook_url: docs/runbooks.md#accuracydropped

      - alert: ClassRecallLow
        expr: |
          max by (job, model, version) (
            evenhand_alert_state{alert="ClassRecallLow", state="firing"}
          ) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: Labels show that a class is being missed.
          description: >-
            {{ $of := printf "job=%q,model=%q,version=%q" $labels.job $labels.model $labels.version -}}
            {{ $labels.model }}:{{ $labels.version }} misses a class more often than on its reference.
            {{- range printf "topk(1, 100 * (max by (class) (evenhand_reference_recall_ratio{%s}) - min by (class) (evenhand_recall_ratio{%s})))" $of $of | query }}
            The recall of {{ .Labels.class }} has fallen most: {{ printf "%.0f" .Value }} points.
            {{- end }}
          runbook_url: docs/runbooks.md#classrecalllow

      - alert: InputsUnusable
        expr: |
          max by (job, model, version, attribute, group) (
            evenhand_alert_state{alert="InputsUnusable", state="firing"}
          ) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
        annotations:
          summary: More inputs are blank, silent, faceless or refused.
          description: >-
            {{ $of := printf "job=%q,model=%q,version=%q" $labels.job $labels.model $labels.version -}}
            {{ $counter := printf "evenhand_unusable_inputs_total{%s}" $of -}}
            {{ if $labels.group }}{{ $counter = printf "evenhand_group_unusable_inputs_total{%s,attribute=%q,group=%q}" $of $labels.attribute $labels.group }}{{ end -}}
            {{ $labels.model }}:{{ $labels.version }} is sent more unusable inputs than before
            {{- if $labels.group }} from {{ $labels.attribute }}={{ $labels.group }}{{ end }}.
            {{- range printf "60 * sum(rate(%s[5m]))" $counter | query }}
            They come at {{ humanize .Value }} a minute.
            {{- end }}
          runbook_url: docs/runbooks.md#inputsunusable
