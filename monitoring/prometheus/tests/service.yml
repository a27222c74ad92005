rule_files: [../rules/*.yml]
evaluation_interval: 10s
group_eval_order: [evenhand-recording, evenhand-pauses, evenhand-model, evenhand-service, evenhand-flow]

tests:
  - name: The only server is down
    interval: 10s
    input_series:
      - series: up{job="evenhand", instance="a"}
        values: 1x5 0x40
    alert_rule_test:
      - {eval_time: 2m50s, alertname: EvenhandDown, exp_alerts: []}
      - eval_time: 3m
        alertname: EvenhandDown
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: No server answers.
              runbook_url: docs/runbooks.md#evenhanddown
              description: >-
                No server of the job evenhand has been scraped for 2 minutes or more.

  - name: The replicas are gone and their monitor is up
    interval: 10s
    input_series:
      - series: up{job="evenhand", instance="monitor"}
        values: 1x40
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="200"}
        values: 0+1x5 stale
    alert_rule_test:
      - {eval_time: 2m50s, alertname: EvenhandDown, exp_alerts: []}
      - eval_time: 3m
        alertname: EvenhandDown
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: No server answers.
              runbook_url: docs/runbooks.md#evenhanddown
              description: >-
                No server of the job evenhand has been scraped for 2 minutes or more.

  - name: A monitor that has no servers leaves service discovery
    interval: 10s
    input_series:
      - series: up{job="evenhand", instance="monitor"}
        values: 1x5 stale
    alert_rule_test:
      - {eval_time: 2m50s, alertname: EvenhandDown, exp_alerts: []}
      - eval_time: 3m
        alertname: EvenhandDown
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: No server answers.
              runbook_url: docs/runbooks.md#evenhanddown
              description: >-
                No server of the job evenhand has been scraped for 2 minutes or more.

  - name: One server of two is down
    interval: 10s
    input_series:
      - series: up{job="evenhand", instance="a"}
        values: 0x40
      - series: up{job="evenhand", instance="b"}
        values: 1x40
      - series: up{job="node", instance="a"}
        values: 0x40
    alert_rule_test:
      - {eval_time: 4m50s, alertname: EvenhandTargetDown, exp_alerts: []}
      - eval_time: 5m
        alertname: EvenhandTargetDown
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, instance: a}
            exp_annotations:
              summary: One server or monitor does not answer.
              runbook_url: docs/runbooks.md#evenhandtargetdown
              description: >-
                a has failed every scrape for 5 minutes or more.
      - {eval_time: 5m, alertname: EvenhandDown, exp_alerts: []}

  - name: Server errors, which probes do not dilute
    interval: 10s
    input_series:
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="200"}
        values: 0+90x60
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="400"}
        values: 0+5x60
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="500"}
        values: 0+5x60
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/readyz", status="200"}
        values: 0+9000x60
    alert_rule_test:
      - {eval_time: 6m, alertname: EvenhandErrors, exp_alerts: []}
      - eval_time: 6m10s
        alertname: EvenhandErrors
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: Requests are failing.
              runbook_url: docs/runbooks.md#evenhanderrors
              description: >-
                5% of the recent requests to faces:1 ended in a server error (limit: 1%).
      - {eval_time: 6m10s, alertname: EvenhandSheddingLoad, exp_alerts: []}

  - name: One error on a quiet server does not page
    interval: 10s
    input_series:
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="200"}
        values: 0x60
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="500"}
        values: 0x5 1x60
    alert_rule_test:
      - {eval_time: 5m40s, alertname: EvenhandErrors, exp_alerts: []}
      - {eval_time: 7m, alertname: EvenhandErrors, exp_alerts: []}

  - name: Shed load is not an error
    interval: 10s
    input_series:
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="200"}
        values: 0+80x60
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="503"}
        values: 0+20x60
    alert_rule_test:
      - {eval_time: 6m, alertname: EvenhandSheddingLoad, exp_alerts: []}
      - eval_time: 6m10s
        alertname: EvenhandSheddingLoad
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: Requests are turned away with 503.
              runbook_url: docs/runbooks.md#evenhandsheddingload
              description: >-
                20% of the recent requests to faces:1 were shed (limit: 1%).
      - {eval_time: 6m10s, alertname: EvenhandErrors, exp_alerts: []}
      - {eval_time: 6m10s, alertname: EvenhandUnavailable, exp_alerts: []}

  - name: Every request is shed
    interval: 10s
    input_series:
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="200"}
        values: 0x50
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="503"}
        values: 0+100x50
    alert_rule_test:
      - {eval_time: 7m, alertname: EvenhandUnavailable, exp_alerts: []}
      - eval_time: 7m10s
        alertname: EvenhandUnavailable
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: A large part of the requests is turned away with 503.
              runbook_url: docs/runbooks.md#evenhandunavailable
              description: "100% of the recent requests to faces:1 got 503 (limit: 25%)."

  - name: Slow predictions
    interval: 10s
    input_series:
      - series: evenhand_http_request_duration_seconds_bucket{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="200", le="1.0"}
        values: 0+98x70
      - series: evenhand_http_request_duration_seconds_bucket{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="200", le="2.5"}
        values: 0+100x70
      - series: evenhand_http_request_duration_seconds_bucket{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="200", le="+Inf"}
        values: 0+100x70
    alert_rule_test:
      - {eval_time: 10m20s, alertname: EvenhandSlow, exp_alerts: []}
      - eval_time: 10m30s
        alertname: EvenhandSlow
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: Predictions are slow.
              runbook_url: docs/runbooks.md#evenhandslow
              description: >-
                One in a hundred predictions of faces:1 takes over 1.75s (limit: 1s).

  - name: A full disk
    interval: 10s
    input_series:
      - series: evenhand_unrecorded_predictions_total{job="evenhand", instance="a", model="faces", version="1"}
        values: 0+500x40
    alert_rule_test:
      - {eval_time: 2m, alertname: EvenhandNotRecording, exp_alerts: []}
      - eval_time: 2m10s
        alertname: EvenhandNotRecording
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand, model: faces, version: "1", instance: a}
            exp_annotations:
              summary: Predictions are answered but not recorded.
              runbook_url: docs/runbooks.md#evenhandnotrecording
              description: >-
                a failed to record 6500 predictions in the last hour. The monitor does not see them,
                and they cannot be labelled.

  - name: Series from before a label became an instance label do not break the rule
    interval: 10s
    input_series:
      - series: evenhand_unrecorded_predictions_total{job="evenhand", instance="a", model="faces", version="1"}
        values: 0x5 0+500x20
      - series: model:evenhand_predictions:rate5m{job="evenhand", instance="a", model="faces"}
        values: 50 stale
      - series: model:evenhand_predictions:rate5m{job="evenhand", instance="b", model="faces"}
        values: 50 stale
    alert_rule_test:
      - {eval_time: 3m, alertname: EvenhandNotRecording, exp_alerts: []}

  - name: Redis is away
    interval: 10s
    input_series:
      - series: evenhand_redis_up{job="evenhand", instance="a", model="faces", version="1"}
        values: 0x40
      - series: evenhand_buffered_bytes{job="evenhand", instance="a", model="faces", version="1"}
        values: 3145728x40
    alert_rule_test:
      - {eval_time: 1m50s, alertname: EvenhandRedisUnreachable, exp_alerts: []}
      - eval_time: 2m
        alertname: EvenhandRedisUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, instance: a}
            exp_annotations:
              summary: A replica cannot publish to Redis.
              runbook_url: docs/runbooks.md#evenhandredisunreachable
              description: >-
                a holds 3MiB of events on its own disk, which the monitor has not seen.

  - name: One replica without Redis does not page, but the last one does
    interval: 10s
    input_series:
      - series: evenhand_redis_up{job="evenhand", instance="a", model="faces", version="1"}
        values: 0x40
      - series: evenhand_redis_up{job="evenhand", instance="b", model="faces", version="2"}
        values: 1x17 0x22
    alert_rule_test:
      - {eval_time: 4m50s, alertname: EvenhandMonitorStalled, exp_alerts: []}
      - eval_time: 5m
        alertname: EvenhandMonitorStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: The monitor sees no current predictions, so a collapse would not page.
              runbook_url: docs/runbooks.md#evenhandmonitorstalled
              description: >-
                No replica of the job evenhand can publish to Redis. Predictions go on, unwatched.

  - name: Only the monitor is cut off from Redis
    interval: 10s
    input_series:
      - series: evenhand_redis_up{job="evenhand", instance="a", model="faces", version="1"}
        values: 1x50
      - series: evenhand_monitor_lag_seconds{job="evenhand", instance="monitor", model="faces", version="1"}
        values: 0+10x50
    alert_rule_test:
      - {eval_time: 7m, alertname: EvenhandMonitorStalled, exp_alerts: []}
      - eval_time: 7m10s
        alertname: EvenhandMonitorStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: The monitor sees no current predictions, so a collapse would not page.
              runbook_url: docs/runbooks.md#evenhandmonitorstalled
              description: >-
                The monitor of the job evenhand is 7m 10s behind, or has been without Redis for that
                long. Predictions go on, unwatched.

  - name: The monitor has stopped
    interval: 10s
    input_series:
      - series: evenhand_monitor_updated_timestamp_seconds{job="evenhand", instance="a", model="faces", version="1"}
        values: 0+10x5 60x40
    alert_rule_test:
      - {eval_time: 4m, alertname: EvenhandMonitorDown, exp_alerts: []}
      - eval_time: 4m10s
        alertname: EvenhandMonitorDown
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: The monitor is gone, so a collapse would not page.
              runbook_url: docs/runbooks.md#evenhandmonitordown
              description: >-
                The monitor of the job evenhand has said nothing for 3m 10s. Predictions go on,
                unwatched.

  - name: Replicas lose their monitor
    interval: 10s
    input_series:
      - series: evenhand_redis_up{job="evenhand", instance="a", model="faces", version="1"}
        values: 1x40
      - series: evenhand_monitor_updated_timestamp_seconds{job="evenhand", instance="monitor", model="faces", version="1"}
        values: 0+10x17 stale
    alert_rule_test:
      - {eval_time: 4m50s, alertname: EvenhandMonitorDown, exp_alerts: []}
      - eval_time: 5m
        alertname: EvenhandMonitorDown
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: The monitor is gone, so a collapse would not page.
              runbook_url: docs/runbooks.md#evenhandmonitordown
              description: >-
                The monitor of the job evenhand has said nothing for 2 minutes or more. Predictions
                go on, unwatched.

  - name: The monitor lags
    interval: 10s
    input_series:
      - series: evenhand_monitor_lag_seconds{job="evenhand", instance="a", model="faces", version="1"}
        values: 30x5 45x40
    alert_rule_test:
      - {eval_time: 5m50s, alertname: EvenhandMonitorLagging, exp_alerts: []}
      - eval_time: 6m
        alertname: EvenhandMonitorLagging
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, instance: a}
            exp_annotations:
              summary: The monitor is behind the traffic.
              runbook_url: docs/runbooks.md#evenhandmonitorlagging
              description: >-
                The monitor at a is 45s behind (limit: 30s), and every alert on the model is that
                late.

  - name: The statistics fail
    interval: 10s
    input_series:
      - series: evenhand_monitor_failures_total{job="evenhand", instance="a", model="faces", version="1"}
        values: 0x95 3x40
    alert_rule_test:
      - {eval_time: 16m50s, alertname: EvenhandMonitorFailing, exp_alerts: []}
      - eval_time: 17m
        alertname: EvenhandMonitorFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, model: faces, version: "1"}
            exp_annotations:
              summary: The monitor's statistics raised an error.
              runbook_url: docs/runbooks.md#evenhandmonitorfailing
              description: >-
                The statistics of faces:1 failed 3 times in 15 minutes, so an alert may have been
                missed.

  - name: A scrape without the token
    interval: 10s
    input_series:
      - series: evenhand_group_series_hidden{job="evenhand", instance="a", model="faces", version="1"}
        values: 1x100
    alert_rule_test:
      - {eval_time: 14m50s, alertname: EvenhandGroupsHidden, exp_alerts: []}
      - eval_time: 15m
        alertname: EvenhandGroupsHidden
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, instance: a}
            exp_annotations:
              summary: Prometheus scrapes without a token, so no alert on a group can fire.
              runbook_url: docs/runbooks.md#evenhandgroupshidden
              description: >-
                a has withheld its group series for 15 minutes or more.

  - name: Servers stay down beside a monitor that is up
    interval: 1m
    input_series:
      - {series: 'up{job="evenhand", instance="a"}', values: 1x10 0x70}
      - {series: 'up{job="evenhand", instance="monitor"}', values: 1x80}
      - series: evenhand_http_request_duration_seconds_count{job="evenhand", instance="a", model="faces", version="1", route="/predict", status="200"}
        values: 0+100x10 stale
    alert_rule_test:
      - eval_time: 75m
        alertname: EvenhandDown
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: No server answers.
              runbook_url: docs/runbooks.md#evenhanddown
              description: No server of the job evenhand has been scraped for 2 minutes or more.

  - name: A server keeps crashing
    interval: 20s
    input_series:
      - {series: 'up{job="evenhand", instance="a"}', values: 1x5 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1}
    alert_rule_test:
      - eval_time: 15m
        alertname: EvenhandDown
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: No server answers.
              runbook_url: docs/runbooks.md#evenhanddown
              description: No server of the job evenhand has been scraped for 2 minutes or more.
