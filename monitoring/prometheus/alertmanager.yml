# Critical alerts page, warnings make a ticket, and information stays in Alertmanager's list.
# The receivers are empty: nobody is told anything until you fill them in.
receivers:
  - name: page
    # webhook_configs:
    #   - url: https://pager.example.com/hook
  - name: ticket
    # webhook_configs:
    #   - url: https://tickets.example.com/hook
  - name: nobody

route:
  receiver: ticket
  # However many groups or servers an alert concerns, it is one notification for each deployment.
  # The rules put all of a deployment's labels, whatever their names, into `deployment_labels`.
  group_by: [alertname, job, cluster, namespace, deployment_labels, model, version]
  group_wait: 1m
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: [severity="critical"]
      receiver: page
      group_wait: 10s
      group_interval: 1m
      repeat_interval: 4h
    - matchers: [severity="info"]
      receiver: nobody

inhibit_rules:
  # A collapse of a whole version is also a collapse in its groups, and the cause of the rest.
  # It does not explain MonitoringIncomplete, which nothing inhibits.
  - source_matchers: [alertname="PredictionCollapse", group=""]
    target_matchers: [alertname="PredictionCollapse", group!=""]
    equal: [job, cluster, namespace, deployment_labels, model, version]
  - source_matchers: [alertname="PredictionCollapse", group=""]
    target_matchers:
      - &lesser alertname=~"ModelDegraded|GroupDrift|OutputDrift|ClassMixDrift|GroupErrorGap|SelectionRateGap|AccuracyDropped|ClassRecallLow|InputsUnusable"
    equal: [job, cluster, namespace, deployment_labels, model, version]

  # A collapse in one group explains that group's alerts and the overall ones, but not another's.
  - source_matchers: [alertname="PredictionCollapse", group!=""]
    target_matchers: [*lesser]
    equal: [job, cluster, namespace, deployment_labels, model, version, attribute, group]
  - source_matchers: [alertname="PredictionCollapse", group!=""]
    target_matchers: [*lesser, group=""]
    equal: [job, cluster, namespace, deployment_labels, model, version]

  # Without a server or a monitor the counters stand still, whatever the traffic does.
  - source_matchers: [alertname=~"EvenhandDown|EvenhandMonitorDown|EvenhandMonitorStalled"]
    target_matchers:
      - alertname=~"EvenhandTrafficStopped|EvenhandLabelsStopped|EvenhandMonitorLagging"
    equal: [job, cluster, namespace, deployment_labels]
  - source_matchers: [alertname="EvenhandDown"]
    target_matchers: [alertname=~"EvenhandTargetDown|EvenhandMonitorDown"]
    equal: [job, cluster, namespace, deployment_labels]
  - source_matchers: [alertname=~"EvenhandDown|EvenhandMonitorDown"]
    target_matchers: [alertname="EvenhandMonitorStalled"]
    equal: [job, cluster, namespace, deployment_labels]
  - source_matchers: [alertname="EvenhandMonitorStalled"]
    target_matchers: [alertname="EvenhandRedisUnreachable"]
    equal: [job, cluster, namespace, deployment_labels]
  - source_matchers: [alertname="EvenhandUnavailable"]
    target_matchers: [alertname="EvenhandSheddingLoad"]
    equal: [job, cluster, namespace, deployment_labels, model, version]
  - source_matchers: [alertname=~"EvenhandUnavailable|EvenhandErrors|EvenhandNotRecording"]
    target_matchers: [alertname="EvenhandTrafficStopped"]
    equal: [job, cluster, namespace, deployment_labels, model]
  - source_matchers: [alertname="EvenhandTrafficStopped"]
    target_matchers: [alertname="EvenhandLabelsStopped"]
    equal: [job, cluster, namespace, deployment_labels, model]
