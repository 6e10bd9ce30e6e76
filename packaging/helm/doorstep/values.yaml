# See docs/operating/kubernetes.md, and config/kubernetes/values.yaml for an example.

image:
  # Where you pushed the image that the Containerfile builds.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Each has a `name`, and any of the keys of `defaults`.
connectors: []

# What every connector starts from. Maps merge, a list replaces a list, and null removes a key.
defaults:
  # The connector's TOML config, as YAML. A key that ends in _file may be {secret: NAME, key: KEY}
  # or {configMap: NAME, key: KEY}, which the chart mounts.
  config: {}
  # 0 stops it. More than 1 needs config.cluster.
  replicas: 1
  # The state's volume, for a connector without config.cluster.
  storage:
    size: 5Gi
    # Default: the cluster's default class.
    className: ""
    # ReadWriteOncePod needs a CSI driver. Without one, use ReadWriteOnce.
    accessMode: ReadWriteOncePod
    # A claim of your own, in place of the three above.
    existingClaim: ""
  # The limit of the temporary disk that a connector with config.cluster has instead.
  scratchSize: 5Gi
  # Variables by reference, such as DOORSTEP_DOOR__HEADERS: {secretKeyRef: {name: orders, key: headers}}
  env: {}

  # The rest are as in a pod's spec.
  resources:
    requests: { cpu: 50m, memory: 128Mi }
  podSecurityContext:
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
  volumes: []
  volumeMounts: []
  serviceAccountName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  # Those that your Prometheus selects by.
  labels: {}
