# A connector beside an application that writes files. Needs Kubernetes 1.29 or later, and a secret:
#   kubectl create secret generic reports --from-file=token=reports.token

apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reports
spec:
  # Holds the state and the outbox: in an emptyDir, unsent files would go with the pod.
  accessModes: [ReadWriteOncePod]
  resources:
    requests: { storage: 5Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: reports }
  template:
    metadata:
      labels: { app: reports }
    spec:
      # The group that lets the connector read and delete the application's files.
      securityContext: { fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: application
          image: busybox:1.37
          command: [sh, -c, "while sleep 60; do date > /outbox/.draft; mv /outbox/.draft /outbox/$(date +%s).txt; done"]
          volumeMounts:
            - { name: data, subPath: outbox, mountPath: /outbox }
      initContainers:
        - name: doorstep
          image: doorstep:0.2.0
          restartPolicy: Always # A sidecar: it starts before the application and stops after it.
          env:
            - { name: DOORSTEP_NAME, value: reports }
            - { name: DOORSTEP_SOURCE__TYPE, value: file }
            - { name: DOORSTEP_SOURCE__PATH, value: /outbox }
            - { name: DOORSTEP_SOURCE__IDENTITY_ROOT, value: /reports }
            - { name: DOORSTEP_SOURCE__AFTER, value: delete }
            - { name: DOORSTEP_DOOR__URL, value: "https://platform.example.com" }
            - { name: DOORSTEP_DOOR__FLOW, value: reports }
            - { name: DOORSTEP_DOOR__TOKEN_FILE, value: /run/secrets/doorstep/token }
            - { name: DOORSTEP_HTTP__LISTEN, value: "0.0.0.0:9464" }
          ports:
            - { name: metrics, containerPort: 9464 }
          # No readiness probe: a door that is down would take the application out of service.
          livenessProbe:
            httpGet: { path: /healthz, port: 9464 }
            timeoutSeconds: 5
            failureThreshold: 6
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
            - { name: secrets, mountPath: /run/secrets/doorstep, readOnly: true }
            - { name: data, subPath: outbox, mountPath: /outbox }
            - { name: data, subPath: state, mountPath: /var/lib/doorstep }
      volumes:
        - name: secrets
          secret: { secretName: reports }
        - name: data
          persistentVolumeClaim: { claimName: reports }
