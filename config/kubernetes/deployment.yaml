# A connector in a pod of its own. It reads a share that others write, and its ledger remembers what was sent.
# It needs the claim "documents-share" and a secret:
#   kubectl create secret generic documents --from-file=token=documents.token

apiVersion: v1
kind: ConfigMap
metadata:
  name: documents
data:
  documents.toml: |
    [source]
    type = "file"
    path = "/inbox"
    identity_root = "/documents"

    [door]
    url = "https://platform.example.com"
    flow = "documents"
    token_file = "/run/secrets/doorstep/token"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: documents-state
spec:
  # Recreate covers only a rollout. This also keeps a new pod from starting beside an evicted one.
  accessModes: [ReadWriteOncePod]
  resources:
    requests: { storage: 1Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: documents
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: documents }
  template:
    metadata:
      labels: { app: documents }
    spec:
      automountServiceAccountToken: false
      securityContext: { fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: doorstep
          image: doorstep:0.2.0
          args: [run, /etc/doorstep/documents.toml]
          env:
            - { name: DOORSTEP_HTTP__LISTEN, value: "0.0.0.0:9464" }
          ports:
            - { name: metrics, containerPort: 9464 }
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: { cpu: 50m, memory: 128Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: config, mountPath: /etc/doorstep, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/doorstep, readOnly: true }
            - { name: inbox, mountPath: /inbox, readOnly: true }
            - { name: state, mountPath: /var/lib/doorstep }
      volumes:
        - name: config
          configMap: { name: documents }
        - name: secrets
          secret: { secretName: documents }
        - name: inbox
          persistentVolumeClaim: { claimName: documents-share, readOnly: true }
        - name: state
          persistentVolumeClaim: { claimName: documents-state }
