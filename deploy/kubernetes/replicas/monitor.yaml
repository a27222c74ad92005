apiVersion: v1
kind: Service
metadata:
  name: evenhand-monitor
spec:
  selector: {app.kubernetes.io/name: evenhand, app.kubernetes.io/component: monitor}
  ports:
    - {name: http, port: 3000, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: evenhand-monitor
spec:
  serviceName: evenhand-monitor
  # There is one monitor. While it restarts, predictions wait for it in Redis.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: evenhand, app.kubernetes.io/component: monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: evenhand, app.kubernetes.io/component: monitor}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 1034
        runAsGroup: 1034
        fsGroup: 1034
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          # The servers' image, which holds Evenhand's code under src/.
          image: evenhand
          workingDir: /home/bentoml/bento/src
          command: [python, -m, evenhand, monitor, --host, 0.0.0.0, --port, "3000"]
          ports:
            - {name: http, containerPort: 3000}
          env:
            - {name: EVENHAND_STATE, value: /data/state}
            - {name: EVENHAND_LEDGER_BYTES, value: 12GiB}
            - name: EVENHAND_TOKEN
              valueFrom: {secretKeyRef: {name: evenhand, key: token}}
            - name: EVENHAND_READ_TOKEN
              valueFrom: {secretKeyRef: {name: evenhand, key: read-token}}
            - name: EVENHAND_PREVIOUS_TOKEN
              valueFrom: {secretKeyRef: {name: evenhand, key: previous-token, optional: true}}
            - name: EVENHAND_PREVIOUS_READ_TOKEN
              valueFrom: {secretKeyRef: {name: evenhand, key: previous-read-token, optional: true}}
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: evenhand, key: redis-password}}
            - {name: EVENHAND_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
