# Sums over scrape targets. Only one target exports each prediction, so none is counted twice.
groups:
  - name: evenhand-recording
    interval: 10s
    rules:
      - record: class:evenhand_predictions:rate1m
        expr: sum by (job, model, version, class) (rate(evenhand_predictions_total[1m]))

      - record: class:evenhand_predictions:ratio_rate1m
        expr: |
          class:evenhand_predictions:rate1m
          / ignoring (class) group_left ()
          (sum without (class) (class:evenhand_predictions:rate1m) > 0)

      - record: model:evenhand_predictions:rate5m
        expr: sum by (job, model) (rate(evenhand_predictions_total[5m]))

      - record: model:evenhand_labels:rate5m
        expr: sum by (job, model) (rate(evenhand_labels_total[5m]))

      # Probes, scrapes and unknown paths are left out, so that they dilute no ratio.
      - record: status:evenhand_http_requests:rate5m
        expr: |
          sum by (job, model, version, status) (
            rate(evenhand_http_request_duration_seconds_count{route=~"/predict.*|/events|/feedback"}[5m])
          )

      - record: status:evenhand_http_requests:ratio_rate5m
        expr: |
          status:evenhand_http_requests:rate5m
          / ignoring (status) group_left ()
          (sum without (status) (status:evenhand_http_requests:rate5m) > 0)

      - record: version:evenhand_predict_seconds:p99_rate5m
        expr: |
          histogram_quantile(0.99, sum by (job, model, version, le) (
            rate(evenhand_http_request_duration_seconds_bucket{route="/predict", status="200"}[5m])
          ))
