groups:
  - name: evenhand-service
    interval: 10s
    rules:
      # The second half sees servers that left service discovery, or whose monitor is still up.
      - alert: EvenhandDown
        expr: |
          max by (job) (up{job=~"evenhand.*"}) == 0
          or
          group by (job) (
            last_over_time(evenhand_http_request_duration_seconds_count{route="/predict", status="200"}[1h])
          )
          unless
          group by (job) (evenhand_http_request_duration_seconds_count{route="/predict", status="200"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No server answers.
          description: No server of the job {{ $labels.job }} has been scraped for 2 minutes or more.
          runbook_url: docs/runbooks.md#evenhanddown

      - alert: EvenhandTargetDown
        expr: up{job=~"evenhand.*"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: One server or monitor does not answer.
          description: "{{ $labels.instance }} has failed every scrape for 5 minutes or more."
          runbook_url: docs/runbooks.md#evenhandtargetdown

      - alert: EvenhandErrors
        expr: |
          sum without (status) (status:evenhand_http_requests:ratio_rate5m{status=~"5..", status!="503"}) > 0.01
        for: 6m  # longer than the rate's window, which one failure on a quiet server would fill
        labels:
          severity: critical
        annotations:
          summary: Requests are failing.
          description: >-
            {{ humanizePercentage $value }} of the requests to {{ $labels.model }}:{{ $labels.version }}
            ended in a server error in the last 5 minutes (limit: 1%).
          runbook_url: docs/runbooks.md#evenhanderrors

      - alert: EvenhandSheddingLoad
        expr: sum without (status) (status:evenhand_http_requests:ratio_rate5m{status="503"}) > 0.01
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: Requests are turned away with 503.
          description: >-
            {{ humanizePercentage $value }} of the requests to {{ $labels.model }}:{{ $labels.version }}
            were shed in the last 5 minutes (limit: 1%).
          runbook_url: docs/runbooks.md#evenhandsheddingload

      - alert: EvenhandSlow
        expr: version:evenhand_predict_seconds:p99_rate5m > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Predictions are slow.
          description: >-
            One in a hundred predictions of {{ $labels.model }}:{{ $labels.version }} takes over
            {{ humanizeDuration $value }} (limit: 1s).
          runbook_url: docs/runbooks.md#evenhandslow

      - alert: EvenhandNotRecording
        expr: |
          sum by (job, instance, model, version) (rate(evenhand_unrecorded_predictions_total[1m])) > 0
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: Predictions are answered but not recorded.
          description: >-
            {{ $labels.instance }} fails to record {{ humanize $value }} predictions a second.
            The monitor does not see them, and they cannot be labelled.
          runbook_url: docs/runbooks.md#evenhandnotrecording

      - alert: EvenhandRedisUnreachable
        expr: |
          max by (job, instance) (evenhand_buffered_bytes)
          and
          min by (job, instance) (evenhand_redis_up) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A replica cannot publish to Redis.
          description: >-
            {{ $labels.instance }} holds {{ humanize1024 $value }}B of events on its own disk,
            which the monitor has not seen.
          runbook_url: docs/runbooks.md#evenhandredisunreachable

      # The second half sees replicas with no monitor beside them in their job.
      - alert: EvenhandMonitorDown
        expr: |
          time() - min by (job) (evenhand_monitor_updated_timestamp_seconds) > 60
          or
          0 * group by (job) (evenhand_redis_up)
          unless
          group by (job) (evenhand_monitor_updated_timestamp_seconds)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The monitor is gone, so a collapse would not page.
          description: >-
            The monitor of the job {{ $labels.job }} has said nothing for
            {{ if and (gt $value 0.0) (lt $value 1e9) }}{{ humanizeDuration $value }}
            {{- else }}2 minutes or more{{ end }}. Predictions go on, unwatched.
          runbook_url: docs/runbooks.md#evenhandmonitordown

      - alert: EvenhandMonitorLagging
        expr: max by (job, instance) (evenhand_monitor_lag_seconds) > 30
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The monitor is behind the traffic.
          description: >-
            The monitor at {{ $labels.instance }} is {{ humanizeDuration $value }} behind (limit: 30s),
            and every alert on the model is that late.
          runbook_url: docs/runbooks.md#evenhandmonitorlagging

      - alert: EvenhandMonitorFailing
        expr: sum by (job, model, version) (increase(evenhand_monitor_failures_total[15m])) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The monitor's statistics raised an error.
          description: >-
            The statistics of {{ $labels.model }}:{{ $labels.version }} failed
            {{ printf "%.0f" $value }} times in 15 minutes, so an alert may have been missed.
          runbook_url: docs/runbooks.md#evenhandmonitorfailing

      - alert: EvenhandGroupsHidden
        expr: max by (job, instance) (evenhand_group_series_hidden) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Prometheus scrapes without a token, so no alert on a group can fire.
          description: "{{ $labels.instance }} has withheld its group series for 15 minutes or more."
          runbook_url: docs/runbooks.md#evenhandgroupshidden

  # These look back over hours and days. They are by model, since a rollout stops one version.
  - name: evenhand-flow
    interval: 1m
    rules:
      # Silence counts only where the usual rate would have brought 20 predictions in 15 minutes.
      - alert: EvenhandTrafficStopped
        expr: |
          60 * avg_over_time(model:evenhand_predictions:rate5m[6h]) > 20 / 15
          and
          model:evenhand_predictions:rate5m == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Predictions have stopped.
          description: >-
            {{ $labels.model }} has made no prediction for 15 minutes or more, against
            {{ printf "%.0f" $value }} a minute over the last 6 hours.
          runbook_url: docs/runbooks.md#evenhandtrafficstopped

      # A day and a half, so that labels which come once a day may be late.
      - alert: EvenhandLabelsStopped
        expr: |
          86400 * avg_over_time(model:evenhand_labels:rate5m[7d]) > 20
          and
          max_over_time(model:evenhand_labels:rate5m[36h]) == 0
          and
          max_over_time(model:evenhand_predictions:rate5m[6h]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Labels have stopped, so error rates are out of date.
          description: >-
            {{ $labels.model }} has had no label for 36 hours or more, against
            {{ printf "%.0f" $value }} a day over the last week.
          runbook_url: docs/runbooks.md#evenhandlabelsstopped

      - alert: EvenhandFeedbackRefused
        expr: |
          sum by (job, model) (increase(evenhand_feedback_total{outcome=~"expired|unknown|invalid"}[1h]))
          / (sum by (job, model) (increase(evenhand_feedback_total[1h])) >= 20)
          > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Much of the feedback cannot be used.
          description: >-
            {{ humanizePercentage $value }} of the last hour's feedback for {{ $labels.model }} was
            expired, unknown or invalid (limit: 10%).
            {{- range printf "min(evenhand_label_horizon_seconds{job=%q,model=%q})" $labels.job $labels.model | query }}
            Predictions can be labelled for {{ humanizeDuration .Value }}.
            {{- end }}
          runbook_url: docs/runbooks.md#evenhandfeedbackrefused

      - alert: EvenhandLabelsSuspect
        expr: |
          max by (job, model, version) (evenhand_labels_suspect) == 1
          and
          max by (job, model, version) (evenhand_model_active) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Nearly every label contradicts its prediction.
          description: >-
            The labels of {{ $labels.model }}:{{ $labels.version }} may be complaints, or belong to
            other predictions.
            {{- range printf "min(evenhand_accuracy_ratio{job=%q,model=%q,version=%q,bound='estimate'})" $labels.job $labels.model $labels.version | query }}
            Only {{ humanizePercentage .Value }} of the recent ones agree with the model.
            {{- end }}
          runbook_url: docs/runbooks.md#evenhandlabelssuspect
