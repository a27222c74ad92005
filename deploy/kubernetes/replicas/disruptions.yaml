apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: evenhand
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: evenhand, app.kubernetes.io/component: server}
