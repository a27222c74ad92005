# For the Prometheus Operator: scrapes the servers and the monitor as the job "evenhand".
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: evenhand
  namespace: evenhand
  labels:
    # kube-prometheus-stack ignores it unless this is the name of its Helm release.
    release: kube-prometheus-stack
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: evenhand}
  podMetricsEndpoints:
    - port: http
      interval: 10s
      authorization:
        credentials: {name: evenhand, key: read-token}
