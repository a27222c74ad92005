# Generated from monitoring/prometheus/rules/. Edit those files, and not this one.
# Apply it once for each Prometheus: the rules cover every namespace that it scrapes.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: evenhand
  namespace: evenhand
  labels:
    release: kube-prometheus-stack
spec:
  groups:
  - name: evenhand-model
    interval: 10s
    rules:
    - record: alert:evenhand_alert_state:firing
      expr: max without (instance, pod, container, node, state) (evenhand_alert_state{state="firing"})
    - alert: PredictionCollapse
      expr: max without (alert) (alert:evenhand_alert_state:firing{alert="PredictionCollapse", group=""}) == 1
      for: 1m
      keep_firing_for: 90s
      labels:
        severity: critical
        scope: version
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: The model's predictions have crowded onto few classes.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ $labels.model }}:{{ $labels.version }} has collapsed, and a changed population does not explain it. {{- range printf "sort_desc(topk(2, class:evenhand_predictions:ratio_rate1m{%s} > 0.05 and on () 60 * sum(class:evenhand_predictions:rate1m{%s}) >= 20))" $of $of | query }} In the last minute {{ .Labels.class }} took {{ humanizePercentage .Value }} {{- range printf "max(evenhand_reference_class_ratio{%sclass=%q})" $of .Labels.class | query }} (reference: {{ humanizePercentage .Value }}){{ end }}. {{- end }}'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#predictioncollapse'
    - alert: PredictionCollapse
      expr: |
        max without (alert) (alert:evenhand_alert_state:firing{alert="PredictionCollapse", group!=""}) == 1
        # A small group is the last to show a recovery, which must not be a second page.
        unless ignoring (attribute, group, alertname, alertstate, severity, scope, deployment_labels)
        max_over_time(ALERTS{alertname="PredictionCollapse", scope="version", alertstate="firing"}[2m])
      for: 80s
      keep_firing_for: 70s
      labels:
        severity: critical
        scope: group
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: One group's predictions have crowded onto few classes.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ $rate := printf "rate(evenhand_group_predictions_total{%sclass!=''''}[1m])" $of -}} {{ $labels.model }}:{{ $labels.version }} has collapsed for {{ $labels.attribute }}={{ $labels.group }}. {{- range printf "sort_desc(topk(2, sum by (class) (%s) / scalar(sum(%s) >= 20 / 60) > 0.05))" $rate $rate | query }} In the last minute {{ .Labels.class }} took {{ humanizePercentage .Value }} there. {{- end }}'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#predictioncollapse'
    - alert: ModelDegraded
      expr: max without (alert) (alert:evenhand_alert_state:firing{alert="ModelDegraded"}) == 1
      for: 5m
      keep_firing_for: 1m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: The model's outputs have changed, and it may have lost accuracy.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ $points := printf "100 * max(evenhand_estimated_loss_ratio{%sbound=" $of -}} {{ range print $points "''estimate''})" | query -}} Estimated loss, in points of accuracy: {{ printf "%.0f" .Value }} {{- range print $points "''lower''})" | query }} ({{ printf "%.0f" .Value }} {{- range print $points "''upper''})" | query }} to {{ printf "%.0f" .Value }}{{ end }}){{ end }}. {{ end -}} The outputs of {{ $labels.model }}:{{ $labels.version }} have changed in a way that no mix of true classes explains. Read the cause on the status page before you roll back.'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#modeldegraded'
    - alert: GroupDrift
      expr: max without (alert) (alert:evenhand_alert_state:firing{alert="GroupDrift"}) == 1
      for: 5m
      keep_firing_for: 1m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: One group's outputs have changed, and it may have lost accuracy.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ $points := printf "100 * max(evenhand_group_estimated_loss_ratio{%sbound=" $of -}} {{ range print $points "''estimate''})" | query -}} Estimated loss, in points of accuracy: {{ printf "%.0f" .Value }} {{- range print $points "''lower''})" | query }} ({{ printf "%.0f" .Value }} {{- range print $points "''upper''})" | query }} to {{ printf "%.0f" .Value }}{{ end }}){{ end }}. {{ end -}} The outputs of {{ $labels.model }}:{{ $labels.version }} for {{ $labels.attribute }}={{ $labels.group }} have moved from that group''s own past. Look at its inputs first.'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#groupdrift'
    - alert: MonitoringIncomplete
      expr: |
        max without (alert) (
          max_over_time(alert:evenhand_alert_state:firing{alert="MonitoringIncomplete"}[5m])
        ) == 1
      for: 10m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Part of the traffic is not watched, so a fault there would be missed.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ if $labels.group -}} {{ $labels.model }}:{{ $labels.version }} hears nothing new from {{ $labels.attribute }}={{ $labels.group }}: it has gone silent, or only repeats one input. {{- else -}} Part of the traffic of {{ $labels.model }}:{{ $labels.version }} is not watched. {{- range printf "sort_desc(sum by (reason) (increase(evenhand_left_out_rows_total{%sreason=~''invalid|late|repeated|unrecorded|failed''}[10m])) >= 1)" $of | query }} Rows left out as {{ .Labels.reason }} in 10 minutes: {{ printf "%.0f" .Value }}. {{- end }} The status page says why. {{- end }}'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#monitoringincomplete'
    - alert: OutputDrift
      expr: max without (alert) (alert:evenhand_alert_state:firing{alert="OutputDrift"}) == 1
      for: 15m
      keep_firing_for: 1m
      labels:
        severity: info
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: The model's outputs have changed, with no harm shown.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ $points := printf "100 * max(evenhand_estimated_loss_ratio{%sbound=" $of -}} {{ range print $points "''estimate''})" | query -}} Estimated loss, in points of accuracy: {{ printf "%.0f" .Value }} {{- range print $points "''lower''})" | query }} ({{ printf "%.0f" .Value }} {{- range print $points "''upper''})" | query }} to {{ printf "%.0f" .Value }}{{ end }}){{ end }}. {{ end -}} The outputs of {{ $labels.model }}:{{ $labels.version }} have changed, but no loss over the tolerance has been shown. Labels overrule the estimate.'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#outputdrift'
    - alert: ClassMixDrift
      expr: max without (alert) (alert:evenhand_alert_state:firing{alert="ClassMixDrift"}) == 1
      for: 15m
      keep_firing_for: 1m
      labels:
        severity: info
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: The classes' shares have moved.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ if $labels.group -}} The selection rate of {{ $labels.model }}:{{ $labels.version }} for {{ $labels.attribute }}={{ $labels.group }} has moved from that group''s own past. {{- else -}} The class mix of {{ $labels.model }}:{{ $labels.version }} differs from its reference. {{- range printf "topk(1, 100 * (max by (class) (evenhand_class_ratio{%s}) - max by (class) (evenhand_reference_class_ratio{%s})))" $of $of | query }} {{ .Labels.class }} has gained most: {{ printf "%.0f" .Value }} points. {{- end }} The status page gives the cause. {{- end }}'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#classmixdrift'
    - alert: GroupErrorGap
      expr: max without (alert) (alert:evenhand_alert_state:firing{alert="GroupErrorGap"}) == 1
      for: 5m
      keep_firing_for: 1m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: The model fails one group more than the rest.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ if ne $name "group" }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end }}{{ end -}} {{ $errors := printf "evenhand_group_error_ratio{%sbound=''estimate''" $of -}} {{ $labels.model }}:{{ $labels.version }} does worse for {{ $labels.attribute }}={{ $labels.group }}, overall or in one class. {{- range printf "max(%s,group=%q})" $errors $labels.group | query }} Its recent error rate is {{ humanizePercentage .Value }} {{- range printf "quantile(0.5, %s,group!=%q})" $errors $labels.group | query }}, and the median of the other exported groups'' is {{ humanizePercentage .Value }}{{ end }}. {{- end }}'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#grouperrorgap'
    - alert: SelectionRateGap
      expr: max without (alert) (alert:evenhand_alert_state:firing{alert="SelectionRateGap"}) == 1
      for: 5m
      keep_firing_for: 1m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: One group gets the favourable class too seldom.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ $labels.model }}:{{ $labels.version }} selects {{ $labels.attribute }}={{ $labels.group }} far less often than the most favoured group. {{- range printf "max(evenhand_group_selection_ratio{%s})" $of | query }} Its recent selection rate is {{ humanizePercentage .Value }} {{- range printf "max(evenhand_group_impact_ratio{%sbound=''estimate''})" $of | query }}, an impact ratio of {{ printf "%.2f" .Value }}{{ end }}. {{- end }}'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#selectionrategap'
    - alert: AccuracyDropped
      expr: max without (alert) (alert:evenhand_alert_state:firing{alert="AccuracyDropped"}) == 1
      for: 5m
      keep_firing_for: 1m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Labels show that accuracy is too low.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ $labels.model }}:{{ $labels.version }} is less accurate than on its reference or its earlier labels, or is close to guessing. {{- range printf "min(evenhand_accuracy_ratio{%sbound=''estimate''})" $of | query }} Recent labels give {{ humanizePercentage .Value }} {{- range printf "max(evenhand_reference_accuracy_ratio{%s})" $of | query }} (reference: {{ humanizePercentage .Value }}){{ end }}. {{- end }}'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#accuracydropped'
    - alert: ClassRecallLow
      expr: max without (alert) (alert:evenhand_alert_state:firing{alert="ClassRecallLow"}) == 1
      for: 5m
      keep_firing_for: 1m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Labels show that a class is being missed.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ $labels.model }}:{{ $labels.version }} misses a class more often than on its reference or its earlier labels. {{- range printf "topk(1, 100 * (max by (class) (evenhand_reference_recall_ratio{%s}) - min by (class) (evenhand_recall_ratio{%s})) > 0)" $of $of | query }} The recall of {{ .Labels.class }} is furthest below the reference''s: {{ printf "%.0f" .Value }} points. {{- end }}'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#classrecalllow'
    - alert: InputsUnusable
      expr: max without (alert) (alert:evenhand_alert_state:firing{alert="InputsUnusable"}) == 1
      for: 5m
      keep_firing_for: 1m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: More inputs are blank, silent, faceless or refused.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ $counter := printf "evenhand_unusable_inputs_total{%s}" $of -}} {{ if $labels.group }}{{ $counter = printf "evenhand_group_unusable_inputs_total{%s}" $of }}{{ end -}} {{ $labels.model }}:{{ $labels.version }} is sent more unusable inputs than its reference has {{- if $labels.group }}, from {{ $labels.attribute }}={{ $labels.group }}{{ end }}. {{- range printf "60 * sum(rate(%s[5m])) > 0" $counter | query }} They come at {{ humanize .Value }} a minute. {{- end }}'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#inputsunusable'
  - name: evenhand-recording
    interval: 10s
    rules:
    - record: class:evenhand_predictions:rate1m
      expr: sum without (instance, pod, container, node) (rate(evenhand_predictions_total[1m]))
    - record: class:evenhand_predictions:ratio_rate1m
      expr: |
        class:evenhand_predictions:rate1m
        / ignoring (class) group_left ()
        (sum without (class) (class:evenhand_predictions:rate1m) > 0)
    - record: model:evenhand_predictions:rate5m
      expr: sum without (instance, pod, container, node, version, class) (rate(evenhand_predictions_total[5m]))
    - record: model:evenhand_labels:rate5m
      expr: sum without (instance, pod, container, node, version, class) (rate(evenhand_labels_total[5m]))
    - record: status:evenhand_http_requests:increase5m
      expr: |
        sum without (instance, pod, container, node) (
          increase(evenhand_http_request_duration_seconds_count{route=~"/predict.*|/events|/feedback"}[5m])
        )
    - record: status:evenhand_http_requests:increase20m
      expr: |
        sum without (instance, pod, container, node) (
          increase(evenhand_http_request_duration_seconds_count{route=~"/predict.*|/events|/feedback"}[20m])
        )
    - record: status:evenhand_http_requests:increase1h
      expr: |
        sum without (instance, pod, container, node) (
          increase(evenhand_http_request_duration_seconds_count{route=~"/predict.*|/events|/feedback"}[1h])
        )
    - record: status:evenhand_http_requests:recent_ratio
      expr: |
        (
          status:evenhand_http_requests:increase5m
          / ignoring (status) group_left ()
          (sum without (status) (status:evenhand_http_requests:increase5m) >= 20)
        or
          status:evenhand_http_requests:increase20m
          / ignoring (status) group_left ()
          (sum without (status) (status:evenhand_http_requests:increase20m) >= 20)
        or
          status:evenhand_http_requests:increase1h
          / ignoring (status) group_left ()
          sum without (status) (status:evenhand_http_requests:increase1h)
          and status:evenhand_http_requests:increase5m
        )
        and round(status:evenhand_http_requests:increase1h) >= 5
        and max_over_time(status:evenhand_http_requests:increase5m[15m]) > 0
    - record: le:evenhand_predict_seconds:increase5m
      expr: |
        sum without (instance, pod, container, node, route, status) (
          increase(evenhand_http_request_duration_seconds_bucket{route="/predict", status="200"}[5m])
        )
    - record: le:evenhand_predict_seconds:increase1h
      expr: |
        sum without (instance, pod, container, node, route, status) (
          increase(evenhand_http_request_duration_seconds_bucket{route="/predict", status="200"}[1h])
        )
    - record: version:evenhand_predict_seconds:p99_rate5m
      expr: histogram_quantile(0.99, le:evenhand_predict_seconds:increase5m)
  - name: evenhand-pauses
    interval: 1m
    rules:
    - record: flow:evenhand_rows:rate5m
      expr: model:evenhand_predictions:rate5m
      labels:
        flow: predictions
    - record: flow:evenhand_rows:rate5m
      expr: model:evenhand_labels:rate5m
      labels:
        flow: labels
    - record: flow:evenhand_rows:active_timestamp_seconds
      expr: |
        time() + 0 * (flow:evenhand_rows:rate5m > 0)
        or (last_over_time(flow:evenhand_rows:active_timestamp_seconds[1d]) and flow:evenhand_rows:rate5m)
        or time() + 0 * flow:evenhand_rows:rate5m
    - record: flow:evenhand_rows:idle_seconds
      expr: time() - flow:evenhand_rows:active_timestamp_seconds
    - record: flow:evenhand_rows:ended_pause_seconds
      expr: max_over_time(flow:evenhand_rows:idle_seconds[10m]) and flow:evenhand_rows:rate5m > 0
    - record: flow:evenhand_rows:active_rate2h
      expr: avg_over_time(flow:evenhand_rows:rate5m[2h]) and flow:evenhand_rows:rate5m > 0
    - record: flow:evenhand_rows:overdue_seconds
      expr: |
        (
          flow:evenhand_rows:idle_seconds
          > 1.5 * max_over_time(flow:evenhand_rows:ended_pause_seconds[8d])
        ) + 300
        > 20 / avg_over_time(flow:evenhand_rows:rate5m[8d])
        > 20 / last_over_time(flow:evenhand_rows:active_rate2h[8d])
  - name: evenhand-service
    interval: 10s
    rules:
    - alert: EvenhandDown
      expr: |
        group without (instance, pod, container, node) (last_over_time(up{job=~"evenhand.*"}[1h]))
        unless
        group without (instance, pod, container, node) (up{job=~"evenhand.*"} == 1)
        or
        group without (instance, pod, container, node, model, version, route, status) (
          last_over_time(evenhand_http_request_duration_seconds_count{route="/predict", status="200"}[1h])
          or
          last_over_time(evenhand_http_request_duration_seconds_count{route="/predict", status="200"}[1d])
          and ignoring (model, version, route, status) up == 0
        )
        unless
        group without (instance, pod, container, node, model, version, route, status) (
          evenhand_http_request_duration_seconds_count{route="/predict", status="200"}
        )
        or
        group without (instance, pod, container, node) (changes(up{job=~"evenhand.*"}[10m]) >= 4)
        and
        max without (instance, pod, container, node) (avg_over_time(up{job=~"evenhand.*"}[10m])) < 0.5
      for: 2m
      labels:
        severity: critical
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: No server answers.
        description: No server of the job {{ $labels.job }} has been scraped for 2 minutes or more.
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhanddown'
    - alert: EvenhandTargetDown
      expr: up{job=~"evenhand.*"} == 0
      for: 5m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: One server or monitor does not answer.
        description: '{{ $labels.instance }} has failed every scrape for 5 minutes or more.'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandtargetdown'
    - alert: EvenhandErrors
      expr: |
        max without (route) (sum without (status) (status:evenhand_http_requests:recent_ratio{status=~"5..", status!="503"})) > 0.01
      for: 6m
      keep_firing_for: 5m
      labels:
        severity: critical
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Requests are failing.
        description: '{{ humanizePercentage $value }} of the recent requests to {{ $labels.model }}:{{ $labels.version }} ended in a server error (limit: 1%).'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhanderrors'
    - alert: EvenhandUnavailable
      expr: max without (route, status) (status:evenhand_http_requests:recent_ratio{status="503"}) > 0.25
      for: 7m
      keep_firing_for: 5m
      labels:
        severity: critical
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: A large part of the requests is turned away with 503.
        description: '{{ humanizePercentage $value }} of the recent requests to {{ $labels.model }}:{{ $labels.version }} got 503 (limit: 25%).'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandunavailable'
    - alert: EvenhandSheddingLoad
      expr: max without (route, status) (status:evenhand_http_requests:recent_ratio{status="503"}) > 0.01
      for: 6m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Requests are turned away with 503.
        description: '{{ humanizePercentage $value }} of the recent requests to {{ $labels.model }}:{{ $labels.version }} were shed (limit: 1%).'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandsheddingload'
    - alert: EvenhandSlow
      expr: |
        (
          version:evenhand_predict_seconds:p99_rate5m
          and ignoring (le) le:evenhand_predict_seconds:increase5m{le="+Inf"} >= 20
        or
          histogram_quantile(0.99, le:evenhand_predict_seconds:increase1h)
        ) > 1
        and max_over_time(version:evenhand_predict_seconds:p99_rate5m[15m]) > 1
        and round(
          le:evenhand_predict_seconds:increase1h{le="+Inf"}
          - ignoring (le) le:evenhand_predict_seconds:increase1h{le="1.0"}
        ) >= 5
        and version:evenhand_predict_seconds:p99_rate5m
      for: 10m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Predictions are slow.
        description: 'One in a hundred predictions of {{ $labels.model }}:{{ $labels.version }} takes over {{ humanizeDuration $value }} (limit: 1s).'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandslow'
    - alert: EvenhandNotRecording
      expr: |
        round(increase(evenhand_unrecorded_predictions_total[1h]))
        and increase(evenhand_unrecorded_predictions_total[1m]) > 0
        or
        round(increase(evenhand_unrecorded_predictions_total[1h])) >= 5
        and increase(evenhand_unrecorded_predictions_total[20m]) > 0
        and evenhand_unrecorded_predictions_total
        unless ignoring (instance, pod, container, node, version) 300 * model:evenhand_predictions:rate5m >= 20
        unless rate(evenhand_unrecorded_predictions_total[1h])
        < ignoring (instance, pod, container, node, version) group_left ()
        0.01 * max without (instance, pod, container, node) (avg_over_time(model:evenhand_predictions:rate5m[1h]))
      for: 2m
      keep_firing_for: 5m
      labels:
        severity: critical
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Predictions are answered but not recorded.
        description: '{{ $labels.instance }} failed to record {{ printf "%.0f" $value }} predictions in the last hour. The monitor does not see them, and they cannot be labelled.'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandnotrecording'
    - alert: EvenhandRedisUnreachable
      expr: |
        max without (model, version) (evenhand_buffered_bytes)
        and
        min without (model, version) (evenhand_redis_up) == 0
      for: 2m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: A replica cannot publish to Redis.
        description: '{{ $labels.instance }} holds {{ humanize1024 $value }}B of events on its own disk, which the monitor has not seen.'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandredisunreachable'
    - alert: EvenhandMonitorDown
      expr: |
        time() - min without (instance, pod, container, node, model, version) (evenhand_monitor_updated_timestamp_seconds) > 60
        or
        0 * group without (instance, pod, container, node, model, version) (evenhand_redis_up)
        unless
        group without (instance, pod, container, node, model, version) (evenhand_monitor_updated_timestamp_seconds)
      for: 2m
      labels:
        severity: critical
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: The monitor is gone, so a collapse would not page.
        description: The monitor of the job {{ $labels.job }} has said nothing for {{ if and (gt $value 0.0) (lt $value 1e9) }}{{ humanizeDuration $value }} {{- else }}2 minutes or more{{ end }}. Predictions go on, unwatched.
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandmonitordown'
    - alert: EvenhandMonitorStalled
      expr: |
        min without (model) (max without (instance, pod, container, node, version) (evenhand_redis_up)) == 0
        or
        max without (instance, pod, container, node, model, version) (evenhand_monitor_lag_seconds) > 300
      for: 2m
      keep_firing_for: 1m
      labels:
        severity: critical
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: The monitor sees no current predictions, so a collapse would not page.
        description: '{{ if eq $value 0.0 }}No replica of the job {{ $labels.job }} can publish to Redis. {{- else }}The monitor of the job {{ $labels.job }} is {{ humanizeDuration $value }} behind, or has been without Redis for that long. {{- end }} Predictions go on, unwatched.'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandmonitorstalled'
    - alert: EvenhandMonitorLagging
      expr: max without (model, version) (evenhand_monitor_lag_seconds) > 30
      for: 5m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: The monitor is behind the traffic.
        description: 'The monitor at {{ $labels.instance }} is {{ humanizeDuration $value }} behind (limit: 30s), and every alert on the model is that late.'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandmonitorlagging'
    - alert: EvenhandMonitorFailing
      expr: sum without (instance, pod, container, node) (increase(evenhand_monitor_failures_total[15m])) > 0
      for: 1m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: The monitor's statistics raised an error.
        description: The statistics of {{ $labels.model }}:{{ $labels.version }} failed {{ printf "%.0f" $value }} times in 15 minutes, so an alert may have been missed.
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandmonitorfailing'
    - alert: EvenhandGroupsHidden
      expr: max without (model, version) (evenhand_group_series_hidden) == 1
      for: 15m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Prometheus scrapes without a token, so no alert on a group can fire.
        description: '{{ $labels.instance }} has withheld its group series for 15 minutes or more.'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandgroupshidden'
  - name: evenhand-flow
    interval: 1m
    rules:
    - alert: EvenhandTrafficStopped
      expr: |
        max without (flow) (
          flow:evenhand_rows:overdue_seconds{flow="predictions"}
          and (
            last_over_time(flow:evenhand_rows:rate5m[6d] offset 2d)
            or count_over_time(flow:evenhand_rows:ended_pause_seconds[2d]) >= 30
            and max_over_time(flow:evenhand_rows:ended_pause_seconds[2d]) <= 1800
          )
        or
          (flow:evenhand_rows:idle_seconds{flow="predictions"} > 0) + 300
          and 900 * min_over_time(flow:evenhand_rows:rate5m[2h] offset 167h) >= 20
        )
        unless max without (instance, pod, container, node, version) (evenhand_model_active) == 0
      for: 10m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Predictions have stopped.
        description: '{{ $labels.model }} has made no prediction for {{ humanizeDuration $value }}, which its traffic of the last week does not explain.'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandtrafficstopped'
    - alert: EvenhandLabelsStopped
      expr: |
        max without (flow) (flow:evenhand_rows:overdue_seconds{flow="labels"}) > 36 * 3600
        and
        max_over_time(model:evenhand_predictions:rate5m[36h]) > 0
        unless max without (instance, pod, container, node, version) (evenhand_model_active) == 0
      for: 10m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Labels have stopped, so error rates are out of date.
        description: '{{ $labels.model }} has had no label for {{ humanizeDuration $value }}, though its predictions go on.'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandlabelsstopped'
    - alert: EvenhandFeedbackRefused
      expr: |
        (
          sum without (instance, pod, container, node, version, outcome) (increase(evenhand_feedback_total{outcome=~"expired|unknown|invalid"}[1h]))
          / (sum without (instance, pod, container, node, version, outcome) (increase(evenhand_feedback_total[1h])) >= 20)
        or
          sum without (instance, pod, container, node, version, outcome) (increase(evenhand_feedback_total{outcome=~"expired|unknown|invalid"}[1d]))
          / (sum without (instance, pod, container, node, version, outcome) (increase(evenhand_feedback_total[1d])) >= 20)
          and sum without (instance, pod, container, node, version, outcome) (round(increase(evenhand_feedback_total{outcome=~"expired|unknown|invalid"}[1d]))) >= 5
        ) > 0.1
      for: 10m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Much of the feedback cannot be used.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} {{ humanizePercentage $value }} of the recent feedback for {{ $labels.model }} was expired, unknown or invalid (limit: 10%). {{- range printf "min(evenhand_label_horizon_seconds{%s})" $of | query }} Predictions can be labelled for {{ humanizeDuration .Value }}. {{- end }}'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandfeedbackrefused'
    - alert: EvenhandLabelsSuspect
      expr: |
        max without (instance, pod, container, node) (evenhand_labels_suspect) == 1
        and
        max without (instance, pod, container, node) (evenhand_model_active) == 1
      for: 10m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Nearly every label contradicts its prediction.
        description: '{{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}} The labels of {{ $labels.model }}:{{ $labels.version }} may be complaints, or belong to other predictions. {{- range printf "min(evenhand_accuracy_ratio{%sbound=''estimate''})" $of | query }} Only {{ humanizePercentage .Value }} of the recent ones agree with the model. {{- end }}'
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandlabelssuspect'
    - record: reason:evenhand_ledger_losses:max
      expr: max without (instance, pod, container, node) (evenhand_ledger_losses_total)
    - alert: EvenhandRecordsLost
      expr: |
        sum without (instance, pod, container, node) (round(increase(evenhand_ledger_losses_total[1h]))) > 0
        or
        reason:evenhand_ledger_losses:max
        - (
          last_over_time(reason:evenhand_ledger_losses:max[7d] offset 1h)
          or min_over_time(reason:evenhand_ledger_losses:max[1h])
        ) > 0
      for: 1m
      labels:
        severity: warning
        deployment_labels: '{{ range $name, $value := $labels }} {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }} {{- $name }}={{ $value }};{{ end }}{{ end }} {{- range $name, $value := $externalLabels }} {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}'
      annotations:
        summary: Stored records were lost.
        description: The ledger of {{ $labels.model }}:{{ $labels.version }} counted {{ printf "%.0f" $value }} losses as {{ $labels.reason }} in the last hour.
        runbook_url: '{{ $externalURL }}/user/runbooks.html#evenhandrecordslost'
