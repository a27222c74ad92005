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
  # However many groups or servers an alert concerns, it is one notification.
  group_by: [alertname, job, model, version]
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
    equal: [job, model, version]
  - source_matchers: [alertname="PredictionCollapse", group=""]
    target_matchers:
      - &lesser alertname=~"ModelDegraded|GroupDrift|OutputDrift|ClassMixDrift|GroupErrorGap|SelectionRateGap|AccuracyDropped|ClassRecallLow|InputsUnusable"
    equal: [job, model, version]

  # A collapse in one group explains that group's alerts and the overall ones, but not another's.
  - source_matchers: [alertname="PredictionCollapse", group!=""]
    target_matchers: [*lesser]
    equal: [job, model, version, attribute, group]
  - source_matchers: [alertname="PredictionCollapse", group!=""]
    target_matchers: [*lesser, group=""]
    equal: [job, model, version]

  # Without a server or a monitor the counters stand still, whatever the traffic does.
  - source_matchers: [alertname=~"EvenhandDown|EvenhandMonitorDown"]
    target_matchers:
      - alertname=~"EvenhandTrafficStopped|EvenhandLabelsStopped|EvenhandMonitorLagging"
    equal: [job]
  - source_matchers: [alertname="EvenhandDown"]
    target_matchers: [alertname=~"EvenhandTargetDown|EvenhandMonitorDown"]
    equal: [job]
  - source_matchers: [alertname="EvenhandTrafficStopped"]
    target_matchers: [alertname="EvenhandLabelsStopped"]
    equal: [job, model]
