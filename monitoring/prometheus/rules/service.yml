groups:
  - name: evenhand-service
    interval: 10s
    rules:
      # It also sees targets that left service discovery, servers whose monitor is still up, and
      # servers that keep crashing.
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
          # The deployment's own labels as one, since Alertmanager cannot group or inhibit `without`.
          deployment_labels: &deployment_labels >-
            {{ range $name, $value := $labels }}
            {{- if not (match "^(instance|pod|container|node|job|model|version|attribute|group|reason|__name__)$" $name) }}
            {{- $name }}={{ $value }};{{ end }}{{ end }}
            {{- range $name, $value := $externalLabels }}
            {{- if not (match "replica" $name) }}{{ $name }}={{ $value }};{{ end }}{{ end }}
        annotations:
          summary: No server answers.
          description: No server of the job {{ $labels.job }} has been scraped for 2 minutes or more.
          runbook_url: docs/runbooks.md#evenhanddown

      - alert: EvenhandTargetDown
        expr: up{job=~"evenhand.*"} == 0
        for: 5m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: One server or monitor does not answer.
          description: "{{ $labels.instance }} has failed every scrape for 5 minutes or more."
          runbook_url: docs/runbooks.md#evenhandtargetdown

      - alert: EvenhandErrors
        expr: |
          max without (route) (sum without (status) (status:evenhand_http_requests:recent_ratio{status=~"5..", status!="503"})) > 0.01
        for: 6m  # longer than the short window, which a burst would fill
        keep_firing_for: 5m
        labels:
          severity: critical
          deployment_labels: *deployment_labels
        annotations:
          summary: Requests are failing.
          description: >-
            {{ humanizePercentage $value }} of the recent requests to
            {{ $labels.model }}:{{ $labels.version }} ended in a server error (limit: 1%).
          runbook_url: docs/runbooks.md#evenhanderrors

      - alert: EvenhandUnavailable
        expr: max without (route, status) (status:evenhand_http_requests:recent_ratio{status="503"}) > 0.25
        for: 7m  # a burst can outweigh the short window for as long as it is in it
        keep_firing_for: 5m
        labels:
          severity: critical
          deployment_labels: *deployment_labels
        annotations:
          summary: A large part of the requests is turned away with 503.
          description: >-
            {{ humanizePercentage $value }} of the recent requests to
            {{ $labels.model }}:{{ $labels.version }} got 503 (limit: 25%).
          runbook_url: docs/runbooks.md#evenhandunavailable

      - alert: EvenhandSheddingLoad
        expr: max without (route, status) (status:evenhand_http_requests:recent_ratio{status="503"}) > 0.01
        for: 6m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: Requests are turned away with 503.
          description: >-
            {{ humanizePercentage $value }} of the recent requests to
            {{ $labels.model }}:{{ $labels.version }} were shed (limit: 1%).
          runbook_url: docs/runbooks.md#evenhandsheddingload

      # The windows and the evidence are those of `recent_ratio`.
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
          deployment_labels: *deployment_labels
        annotations:
          summary: Predictions are slow.
          description: >-
            One in a hundred predictions of {{ $labels.model }}:{{ $labels.version }} takes over
            {{ humanizeDuration $value }} (limit: 1s).
          runbook_url: docs/runbooks.md#evenhandslow

      # The second half is for sparse traffic and short batches: 5 or more in the hour, unless
      # recording has visibly resumed, or they are under 1% of those that were recorded.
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
          deployment_labels: *deployment_labels
        annotations:
          summary: Predictions are answered but not recorded.
          description: >-
            {{ $labels.instance }} failed to record {{ printf "%.0f" $value }} predictions in the last hour.
            The monitor does not see them, and they cannot be labelled.
          runbook_url: docs/runbooks.md#evenhandnotrecording

      - alert: EvenhandRedisUnreachable
        expr: |
          max without (model, version) (evenhand_buffered_bytes)
          and
          min without (model, version) (evenhand_redis_up) == 0
        for: 2m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: A replica cannot publish to Redis.
          description: >-
            {{ $labels.instance }} holds {{ humanize1024 $value }}B of events on its own disk,
            which the monitor has not seen.
          runbook_url: docs/runbooks.md#evenhandredisunreachable

      # The second half sees replicas with no monitor beside them in their job.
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
          deployment_labels: *deployment_labels
        annotations:
          summary: The monitor is gone, so a collapse would not page.
          description: >-
            The monitor of the job {{ $labels.job }} has said nothing for
            {{ if and (gt $value 0.0) (lt $value 1e9) }}{{ humanizeDuration $value }}
            {{- else }}2 minutes or more{{ end }}. Predictions go on, unwatched.
          runbook_url: docs/runbooks.md#evenhandmonitordown

      # No replica of a model can publish, or the monitor is cut off from Redis or far behind.
      - alert: EvenhandMonitorStalled
        expr: |
          min without (model) (max without (instance, pod, container, node, version) (evenhand_redis_up)) == 0
          or
          max without (instance, pod, container, node, model, version) (evenhand_monitor_lag_seconds) > 300
        for: 2m
        keep_firing_for: 1m  # from Redis's return to the monitor's first read of the backlog
        labels:
          severity: critical
          deployment_labels: *deployment_labels
        annotations:
          summary: The monitor sees no current predictions, so a collapse would not page.
          description: >-
            {{ if eq $value 0.0 }}No replica of the job {{ $labels.job }} can publish to Redis.
            {{- else }}The monitor of the job {{ $labels.job }} is {{ humanizeDuration $value }}
            behind, or has been without Redis for that long.
            {{- end }} Predictions go on, unwatched.
          runbook_url: docs/runbooks.md#evenhandmonitorstalled

      - alert: EvenhandMonitorLagging
        expr: max without (model, version) (evenhand_monitor_lag_seconds) > 30
        for: 5m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: The monitor is behind the traffic.
          description: >-
            The monitor at {{ $labels.instance }} is {{ humanizeDuration $value }} behind (limit: 30s),
            and every alert on the model is that late.
          runbook_url: docs/runbooks.md#evenhandmonitorlagging

      - alert: EvenhandMonitorFailing
        expr: sum without (instance, pod, container, node) (increase(evenhand_monitor_failures_total[15m])) > 0
        for: 1m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: The monitor's statistics raised an error.
          description: >-
            The statistics of {{ $labels.model }}:{{ $labels.version }} failed
            {{ printf "%.0f" $value }} times in 15 minutes, so an alert may have been missed.
          runbook_url: docs/runbooks.md#evenhandmonitorfailing

      - alert: EvenhandGroupsHidden
        expr: max without (model, version) (evenhand_group_series_hidden) == 1
        for: 15m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: Prometheus scrapes without a token, so no alert on a group can fire.
          description: "{{ $labels.instance }} has withheld its group series for 15 minutes or more."
          runbook_url: docs/runbooks.md#evenhandgroupshidden

  # These look back over hours and days. They are by model, since a rollout stops one version.
  - name: evenhand-flow
    interval: 1m
    rules:
      # Until there are two days to learn from, only traffic that has been steady is judged. The
      # last part sees a stop in hours that were busy a week ago, however long the nights are.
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
          deployment_labels: *deployment_labels
        annotations:
          summary: Predictions have stopped.
          description: >-
            {{ $labels.model }} has made no prediction for {{ humanizeDuration $value }}, which its
            traffic of the last week does not explain.
          runbook_url: docs/runbooks.md#evenhandtrafficstopped

      # At least a day and a half, so that labels which come once a day may be late.
      - alert: EvenhandLabelsStopped
        expr: |
          max without (flow) (flow:evenhand_rows:overdue_seconds{flow="labels"}) > 36 * 3600
          and
          max_over_time(model:evenhand_predictions:rate5m[36h]) > 0
          unless max without (instance, pod, container, node, version) (evenhand_model_active) == 0
        for: 10m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: Labels have stopped, so error rates are out of date.
          description: >-
            {{ $labels.model }} has had no label for {{ humanizeDuration $value }}, though its
            predictions go on.
          runbook_url: docs/runbooks.md#evenhandlabelsstopped

      # Of the last hour or, if that had under 20 items, of the last day.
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
          deployment_labels: *deployment_labels
        annotations:
          summary: Much of the feedback cannot be used.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            {{ humanizePercentage $value }} of the recent feedback for {{ $labels.model }} was
            expired, unknown or invalid (limit: 10%).
            {{- range printf "min(evenhand_label_horizon_seconds{%s})" $of | query }}
            Predictions can be labelled for {{ humanizeDuration .Value }}.
            {{- end }}
          runbook_url: docs/runbooks.md#evenhandfeedbackrefused

      - alert: EvenhandLabelsSuspect
        expr: |
          max without (instance, pod, container, node) (evenhand_labels_suspect) == 1
          and
          max without (instance, pod, container, node) (evenhand_model_active) == 1
        for: 10m
        labels:
          severity: warning
          deployment_labels: *deployment_labels
        annotations:
          summary: Nearly every label contradicts its prediction.
          description: >-
            {{ $of := "" }}{{ range $name, $value := $labels }}{{ $of = printf "%s%s=%q," $of $name $value }}{{ end -}}
            The labels of {{ $labels.model }}:{{ $labels.version }} may be complaints, or belong to
            other predictions.
            {{- range printf "min(evenhand_accuracy_ratio{%sbound='estimate'})" $of | query }}
            Only {{ humanizePercentage .Value }} of the recent ones agree with the model.
            {{- end }}
          runbook_url: docs/runbooks.md#evenhandlabelssuspect

      - record: reason:evenhand_ledger_losses:max
        expr: max without (instance, pod, container, node) (evenhand_ledger_losses_total)

      # Damage is often found at a start. A new pod's counter then begins above zero, which
      # `increase` cannot see, so the second half compares it with its predecessor's.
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
          deployment_labels: *deployment_labels
        annotations:
          summary: Stored records were lost.
          description: >-
            The ledger of {{ $labels.model }}:{{ $labels.version }} counted
            {{ printf "%.0f" $value }} losses as {{ $labels.reason }} in the last hour.
          runbook_url: docs/runbooks.md#evenhandrecordslost
