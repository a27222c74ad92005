# Several servers that publish to Redis, and one monitor. docs/deploying.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evenhand
resources:
  - ../base
  - disruptions.yaml
  - monitor.yaml
  - redis.yaml
images:
  - {name: evenhand, newName: registry.example.com/evenhand, newTag: your-version}
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: evenhand
      spec:
        replicas: 3
        strategy:
          rollingUpdate: {maxUnavailable: 0}
        template:
          spec:
            containers:
              - name: evenhand
                env:
                  - name: REDIS_PASSWORD
                    valueFrom: {secretKeyRef: {name: evenhand, key: redis-password}}
                  - {name: EVENHAND_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
