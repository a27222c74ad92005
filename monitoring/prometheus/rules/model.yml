# The monitor weighs the evidence, and turns a state on and off within seconds. These rules add
# duration, so that a burst tells nobody.
groups:
  - name: evenhand-model
    interval: 10s
    rules:
      # A new pod is not a new alert. It is in this group so that the alerts see it without delay.
      - record: alert:evenhand_alert_state:firing
        expr: max without (instance, pod, container, node, state) (evenhand_alert_state{state="firing"})

      - alert: PredictionCollapse
        expr: max without (alert) (alert:evenhand_alert_state:firing{alert="PredictionCollapse", group=""}) == 1
        for: 1m
        # Outlasts a restart, and the alerts below, which are silenced only while this one is on.
        keep_firing_for: 90s
        labels:
          severity: critical
          scope: version
          # The deployment's own labels as one, since Alertmanager cannot group or inhibit `without`.
          deployment_labels: &deployment_labels >-
            {{ range $name, $value := $labels }}
            {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }}
            {{- $name }}={{ $value }};{{ end }}{{ end }}
            {{- range $name, $value := $externalLabels }}
            {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}
        annotations:
          summary: The model's predictions have crowded onto few classes.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ $labels.model }}:{{ $labels.version }} has collapsed, and a changed population
            does not explain it.
            {{- range printf "sort_desc(topk(2, class:evenhand_predictions:ratio_rate1m{%s} > 0.05 and on () 60 * sum(class:evenhand_predictions:rate1m{%s}) >= 20))" $of $of | query }}
            In the last minute {{ .Labels.class }} took {{ humanizePercentage .Value }}
            {{- range printf "max(evenhand_reference_class_ratio{%sclass=%q})" $of .Labels.class | query }}
            (reference: {{ humanizePercentage .Value }}){{ end }}.
            {{- end }}
          runbook_url: docs/runbooks.md#predictioncollapse

      - alert: PredictionCollapse
        expr: |
          max without (alert) (alert:evenhand_alert_state:firing{alert="PredictionCollapse", group!=""}) == 1
          # A small group is the last to show a recovery, which must not be a second page.
          unless ignoring (attribute, group, alertname, alertstate, severity, scope, deployment_labels)
          max_over_time(ALERTS{alertname="PredictionCollapse", scope="version", alertstate="firing"}[2m])
        # A group shows a general fault first. The whole version's alert gets time to overtake it.
        for: 80s
        keep_firing_for: 70s
        labels:
          severity: critical
          scope: group
          deployment_labels: *deployment_labels
        annotations:
          summary: One group's predictions have crowded onto few classes.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ $rate := printf "rate(evenhand_group_predictions_total{%sclass!=''}[1m])" $of -}}
            {{ $labels.model }}:{{ $labels.version }} has collapsed for
            {{ $labels.attribute }}={{ $labels.group }}.
            {{- range printf "sort_desc(topk(2, sum by (class) (%s) / scalar(sum(%s) >= 20 / 60) > 0.05))" $rate $rate | query }}
            In the last minute {{ .Labels.class }} took {{ humanizePercentage .Value }} there.
            {{- end }}
          runbook_url: docs/runbooks.md#predictioncollapse

      # The rest wait longer than a collapse, which can then silence them before they are sent.
      - alert: ModelDegraded
        expr: max without (alert) (alert:evenhand_alert_state:firing{alert="ModelDegraded"}) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: The model's outputs have changed, and it may have lost accuracy.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ $points := printf "100 * max(evenhand_estimated_loss_ratio{%sbound=" $of -}}
            {{ range print $points "'estimate'})" | query -}}
            Estimated loss, in points of accuracy: {{ printf "%.0f" .Value }}
            {{- range print $points "'lower'})" | query }} ({{ printf "%.0f" .Value }}
            {{- range print $points "'upper'})" | query }} to {{ printf "%.0f" .Value }}{{ end }}){{ end }}.
            {{ end -}}
            The outputs of {{ $labels.model }}:{{ $labels.version }} have changed in a way that no
            mix of true classes explains. Read the cause on the status page before you roll back.
          runbook_url: docs/runbooks.md#modeldegraded

      - alert: GroupDrift
        expr: max without (alert) (alert:evenhand_alert_state:firing{alert="GroupDrift"}) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: One group's outputs have changed, and it may have lost accuracy.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ $points := printf "100 * max(evenhand_group_estimated_loss_ratio{%sbound=" $of -}}
            {{ range print $points "'estimate'})" | query -}}
            Estimated loss, in points of accuracy: {{ printf "%.0f" .Value }}
            {{- range print $points "'lower'})" | query }} ({{ printf "%.0f" .Value }}
            {{- range print $points "'upper'})" | query }} to {{ printf "%.0f" .Value }}{{ end }}){{ end }}.
            {{ end -}}
            The outputs of {{ $labels.model }}:{{ $labels.version }} for
            {{ $labels.attribute }}={{ $labels.group }} have moved from that group's own past. Look at
            its inputs first.
          runbook_url: docs/runbooks.md#groupdrift

      # Uploads that are refused and accepted by turns switch the state on and off, so each spell
      # is stretched by 5 minutes. A single one must then last 5 minutes to outlast `for`.
      - alert: MonitoringIncomplete
        expr: |
          max without (alert) (
            max_over_time(alert:evenhand_alert_state:firing{alert="MonitoringIncomplete"}[5m])
          ) == 1
        for: 10m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: Part of the traffic is not watched, so a fault there would be missed.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ if $labels.group -}}
            {{ $labels.model }}:{{ $labels.version }} hears nothing new from
            {{ $labels.attribute }}={{ $labels.group }}: it has gone silent, or only repeats one input.
            {{- else -}}
            Part of the traffic of {{ $labels.model }}:{{ $labels.version }} is not watched.
            {{- range printf "sort_desc(sum by (reason) (increase(evenhand_left_out_rows_total{%sreason=~'invalid|late|repeated|unrecorded|failed'}[10m])) >= 1)" $of | query }}
            Rows left out as {{ .Labels.reason }} in 10 minutes: {{ printf "%.0f" .Value }}.
            {{- end }} The status page says why.
            {{- end }}
          runbook_url: docs/runbooks.md#monitoringincomplete

      - alert: OutputDrift
        expr: max without (alert) (alert:evenhand_alert_state:firing{alert="OutputDrift"}) == 1
        for: 15m
        keep_firing_for: 1m
        labels:
          severity: info
          deployment_labels: *deployment_labels
        annotations:
          summary: The model's outputs have changed, with no harm shown.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ $points := printf "100 * max(evenhand_estimated_loss_ratio{%sbound=" $of -}}
            {{ range print $points "'estimate'})" | query -}}
            Estimated loss, in points of accuracy: {{ printf "%.0f" .Value }}
            {{- range print $points "'lower'})" | query }} ({{ printf "%.0f" .Value }}
            {{- range print $points "'upper'})" | query }} to {{ printf "%.0f" .Value }}{{ end }}){{ end }}.
            {{ end -}}
            The outputs of {{ $labels.model }}:{{ $labels.version }} have changed, but no loss over
            the tolerance has been shown. Labels overrule the estimate.
          runbook_url: docs/runbooks.md#outputdrift

      - alert: ClassMixDrift
        expr: max without (alert) (alert:evenhand_alert_state:firing{alert="ClassMixDrift"}) == 1
        for: 15m
        keep_firing_for: 1m
        labels:
          severity: info
          deployment_labels: *deployment_labels
        annotations:
          summary: The classes' shares have moved.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ if $labels.group -}}
            The selection rate of {{ $labels.model }}:{{ $labels.version }} for
            {{ $labels.attribute }}={{ $labels.group }} has moved from that group's own past.
            {{- else -}}
            The class mix of {{ $labels.model }}:{{ $labels.version }} differs from its reference.
            {{- range printf "topk(1, 100 * (max by (class) (evenhand_class_ratio{%s}) - max by (class) (evenhand_reference_class_ratio{%s})))" $of $of | query }}
            {{ .Labels.class }} has gained most: {{ printf "%.0f" .Value }} points.
            {{- end }} The status page gives the cause.
            {{- end }}
          runbook_url: docs/runbooks.md#classmixdrift

      - alert: GroupErrorGap
        expr: max without (alert) (alert:evenhand_alert_state:firing{alert="GroupErrorGap"}) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: The model fails one group more than the rest.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ if ne $name "group" }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end }}{{ end -}}
            {{ $errors := printf "evenhand_group_error_ratio{%sbound='estimate'" $of -}}
            {{ $labels.model }}:{{ $labels.version }} does worse for
            {{ $labels.attribute }}={{ $labels.group }}, overall or in one class.
            {{- range printf "max(%s,group=%q})" $errors $labels.group | query }}
            Its recent error rate is {{ humanizePercentage .Value }}
            {{- range printf "quantile(0.5, %s,group!=%q})" $errors $labels.group | query }}, and the
            median of the other exported groups' is {{ humanizePercentage .Value }}{{ end }}.
            {{- end }}
          runbook_url: docs/runbooks.md#grouperrorgap

      - alert: SelectionRateGap
        expr: max without (alert) (alert:evenhand_alert_state:firing{alert="SelectionRateGap"}) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: One group gets the favourable class too seldom.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ $labels.model }}:{{ $labels.version }} selects
            {{ $labels.attribute }}={{ $labels.group }} far less often than the most favoured group.
            {{- range printf "max(evenhand_group_selection_ratio{%s})" $of | query }}
            Its recent selection rate is {{ humanizePercentage .Value }}
            {{- range printf "max(evenhand_group_impact_ratio{%sbound='estimate'})" $of | query }}, an
            impact ratio of {{ printf "%.2f" .Value }}{{ end }}.
            {{- end }}
          runbook_url: docs/runbooks.md#selectionrategap

      - alert: AccuracyDropped
        expr: max without (alert) (alert:evenhand_alert_state:firing{alert="AccuracyDropped"}) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: Labels show that accuracy is too low.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ $labels.model }}:{{ $labels.version }} is less accurate than on its reference or its
            earlier labels, or is close to guessing.
            {{- range printf "min(evenhand_accuracy_ratio{%sbound='estimate'})" $of | query }}
            Recent labels give {{ humanizePercentage .Value }}
            {{- range printf "max(evenhand_reference_accuracy_ratio{%s})" $of | query }}
            (reference: {{ humanizePercentage .Value }}){{ end }}.
            {{- end }}
          runbook_url: docs/runbooks.md#accuracydropped

      - alert: ClassRecallLow
        expr: max without (alert) (alert:evenhand_alert_state:firing{alert="ClassRecallLow"}) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: Labels show that a class is being missed.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ $labels.model }}:{{ $labels.version }} misses a class more often than on its
            reference or its earlier labels.
            {{- range printf "topk(1, 100 * (max by (class) (evenhand_reference_recall_ratio{%s}) - min by (class) (evenhand_recall_ratio{%s})) > 0)" $of $of | query }}
            The recall of {{ .Labels.class }} is furthest below the reference's: {{ printf "%.0f" .Value }} points.
            {{- end }}
          runbook_url: docs/runbooks.md#classrecalllow

      - alert: InputsUnusable
        expr: max without (alert) (alert:evenhand_alert_state:firing{alert="InputsUnusable"}) == 1
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: More inputs are blank, silent, faceless or refused.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ $counter := printf "evenhand_unusable_inputs_total{%s}" $of -}}
            {{ if $labels.group }}{{ $counter = printf "evenhand_group_unusable_inputs_total{%s}" $of }}{{ end -}}
            {{ $labels.model }}:{{ $labels.version }} is sent more unusable inputs than its reference has
            {{- if $labels.group }}, from {{ $labels.attribute }}={{ $labels.group }}{{ end }}.
            {{- range printf "60 * sum(rate(%s[5m])) > 0" $counter | query }}
            They come at {{ humanize .Value }} a minute.
            {{- end }}
          runbook_url: docs/runbooks.md#inputsunusable
