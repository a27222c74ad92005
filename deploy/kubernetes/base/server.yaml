apiVersion: v1
kind: Service
metadata:
  name: evenhand
spec:
  selector: {app.kubernetes.io/name: evenhand, app.kubernetes.io/component: server}
  ports:
    - {name: http, port: 3000, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: evenhand
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: evenhand, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: evenhand, app.kubernetes.io/component: server}
    spec:
      # A Service called evenhand would otherwise fill the environment with EVENHAND_… variables.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      securityContext:
        # The user `bentoml` of every image that BentoML builds.
        runAsUser: 1034
        runAsGroup: 1034
        fsGroup: 1034
        # Else every start would open the ledger's files to the group.
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: evenhand
          image: evenhand
          args: [serve, --timeout-graceful-shutdown, "20"]
          ports:
            - {name: http, containerPort: 3000}
          env:
            - {name: BENTOML_DO_NOT_TRACK, value: "true"}
            - {name: EVENHAND_STATE, value: /data/state}
            - {name: EVENHAND_WORKERS, value: "2"}
            - name: EVENHAND_TOKEN
              valueFrom: {secretKeyRef: {name: evenhand, key: token}}
            - name: EVENHAND_READ_TOKEN
              valueFrom: {secretKeyRef: {name: evenhand, key: read-token}}
            - name: EVENHAND_PREVIOUS_TOKEN
              valueFrom: {secretKeyRef: {name: evenhand, key: previous-token, optional: true}}
            - name: EVENHAND_PREVIOUS_READ_TOKEN
              valueFrom: {secretKeyRef: {name: evenhand, key: previous-read-token, optional: true}}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 2Gi}
          # A worker answers nothing, not even /livez, until its model is loaded.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive for a moment after a pod is told to stop.
            preStop: {exec: {command: [sleep, "5"]}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, emptyDir: {}}
