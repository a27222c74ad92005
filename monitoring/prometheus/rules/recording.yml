# Sums over scrape targets. Only one target exports each prediction, so none is counted twice.
#
# Every rule file aggregates `without` the labels that differ between the targets of one deployment.
# So all others, such as `namespace` and `cluster`, stay on the alerts and keep deployments apart.
# `evenhand ops --instance-label NAME` adds a label to those that are dropped.
groups:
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

      # Probes, scrapes and unknown paths are left out, and routes are kept apart, so that
      # nothing dilutes a ratio.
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

      # Each status's share of the last 5 minutes, 20 minutes or hour: the first with 20
      # requests. A status counts once it has come 5 times in the hour, and until 20 minutes after its
      # last time, so that neither one failure nor an old one is taken for an outage.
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

  # Learns how long predictions and labels usually pause, so that a night, a weekend or the gap
  # between two batches is not taken for a stop.
  - name: evenhand-pauses
    interval: 1m
    rules:
      - record: flow:evenhand_rows:rate5m
        expr: model:evenhand_predictions:rate5m
        labels: {flow: predictions}

      - record: flow:evenhand_rows:rate5m
        expr: model:evenhand_labels:rate5m
        labels: {flow: labels}

      # Now if rows are coming; else as it was before; else now, for a series that is new.
      - record: flow:evenhand_rows:active_timestamp_seconds
        expr: |
          time() + 0 * (flow:evenhand_rows:rate5m > 0)
          or (last_over_time(flow:evenhand_rows:active_timestamp_seconds[1d]) and flow:evenhand_rows:rate5m)
          or time() + 0 * flow:evenhand_rows:rate5m

      - record: flow:evenhand_rows:idle_seconds
        expr: time() - flow:evenhand_rows:active_timestamp_seconds

      # It has a sample for each minute in which rows come: the length of the pause before, or 0.
      - record: flow:evenhand_rows:ended_pause_seconds
        expr: max_over_time(flow:evenhand_rows:idle_seconds[10m]) and flow:evenhand_rows:rate5m > 0

      - record: flow:evenhand_rows:active_rate2h
        expr: avg_over_time(flow:evenhand_rows:rate5m[2h]) and flow:evenhand_rows:rate5m > 0

      # The length of a pause that is half as long again as any other of the last 8 days, and in
      # which 20 rows were to be expected: both at those days' rate, and at the rate just before
      # it, which is low on a quiet night. A rate reaches zero 5 minutes into a pause.
      - record: flow:evenhand_rows:overdue_seconds
        expr: |
          (
            flow:evenhand_rows:idle_seconds
            > 1.5 * max_over_time(flow:evenhand_rows:ended_pause_seconds[8d])
          ) + 300
          > 20 / avg_over_time(flow:evenhand_rows:rate5m[8d])
          > 20 / last_over_time(flow:evenhand_rows:active_rate2h[8d])
