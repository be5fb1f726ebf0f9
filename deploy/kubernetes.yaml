# Two workers and a router. Set the image and the config, create the Secrets, and apply:
#   kubectl create secret generic stream-drift-kafka --from-literal=KAFKA_PASSWORD=...
#   kubectl create secret generic stream-drift-routes --from-literal=SLACK_WEBHOOK_URL=...
apiVersion: v1
kind: ConfigMap
metadata: {name: stream-drift}
data:
  drift.yaml: |
    kafka:
      bootstrap.servers: kafka.example.com:9093
      security.protocol: SASL_SSL
      sasl.mechanism: SCRAM-SHA-512
      sasl.username: stream-drift
      sasl.password: ${KAFKA_PASSWORD}
    http: 0.0.0.0:9464
    state_dir: /var/lib/stream-drift/state
    monitors:
      - name: payment-fraud
        task: binary
        predictions:
          topic: predictions
          time: ts
          features: {amount: numeric, channel: categorical}
        outcomes: {topic: outcomes, time: ts, horizon: 2d}
    routes:
      - {type: alertmanager, urls: ["http://alertmanager-0.alertmanager:9093", "http://alertmanager-1.alertmanager:9093"]}
      - type: slack
        url: ${SLACK_WEBHOOK_URL}
---
# The port has no authentication. Put your own in front of it before you expose the report.
apiVersion: v1
kind: Service
metadata: {name: stream-drift}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: stream-drift, app.kubernetes.io/component: worker}
  ports: [{name: http, port: 9464, targetPort: http}]
---
# The volume is only a cache, but it keeps the id with which a restarted worker ends its old transaction at once.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: stream-drift}
spec:
  replicas: 2
  serviceName: stream-drift
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: stream-drift, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-drift, app.kubernetes.io/component: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: registry.example.com/stream-drift:0.1.0
          args: [run, --config, /etc/stream-drift/drift.yaml]
          envFrom: [{secretRef: {name: stream-drift-kafka}}]
          ports: [{name: http, containerPort: 9464}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 30, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 10, timeoutSeconds: 10}
          resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 2Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/stream-drift, readOnly: true}
            - {name: state, mountPath: /var/lib/stream-drift}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: stream-drift}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: stream-drift-router}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: stream-drift, app.kubernetes.io/component: router}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-drift, app.kubernetes.io/component: router}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9465"}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: router
          image: registry.example.com/stream-drift:0.1.0
          args: [route, --config, /etc/stream-drift/drift.yaml, --http, "0.0.0.0:9465"]
          envFrom: [{secretRef: {name: stream-drift-kafka}}, {secretRef: {name: stream-drift-routes}}]
          ports: [{name: http, containerPort: 9465}]
          livenessProbe: {httpGet: {path: /metrics, port: http}, periodSeconds: 30, timeoutSeconds: 10}
          resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 512Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: config, mountPath: /etc/stream-drift, readOnly: true}]
      volumes: [{name: config, configMap: {name: stream-drift}}]
