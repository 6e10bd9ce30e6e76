{{- include "doorstep.checkRelease" . -}}
{{- $seen := dict -}}
{{- range .Values.connectors }}
  {{- $it := mustMergeOverwrite (deepCopy $.Values.defaults) (deepCopy .) }}
  {{- $_ := set $it "fullName" (printf "%s-%s" $.Release.Name .name) }}
  {{- $_ := set $it "isClustered" (kindIs "map" ($it.config).cluster) }}
  {{- include "doorstep.checkConnector" (dict "connector" $it "seen" $seen) }}

  {{- $selector := dict "app.kubernetes.io/name" "doorstep" "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" .name }}
  {{- $labels := merge (dict "app.kubernetes.io/managed-by" $.Release.Service) $selector }}
  {{- $metadata := dict "name" $it.fullName "namespace" $.Release.Namespace "labels" $labels }}
  {{- $files := dict }}
  {{- $toml := include "doorstep.toml" (dict "value" $it.config "path" list "who" .name "files" $files) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  {{ .name }}.toml: | {{- trim $toml | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: {{ int $it.replicas }}
  # A volume has room for one pod, and a cluster for one config. So the old pods end first.
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- mergeOverwrite dict ($it.podLabels | default dict) $labels | toYaml | nindent 8 }}
      annotations: {{- mergeOverwrite dict ($it.podAnnotations | default dict) (dict "checksum/config" (sha256sum $toml)) | toYaml | nindent 8 }}
    spec: {{- include "doorstep.pod" (dict "connector" $it "files" $files "selector" $selector "root" $) | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector: {{- toYaml $selector | nindent 4 }}
  # A pod is unready while its sink is down, and must still get webhooks then.
  publishNotReadyAddresses: true
  ports:
    - { name: http, port: 9464, targetPort: http }
  {{- if not (or $it.isClustered $it.storage.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- toYaml $metadata | nindent 2 }}
  annotations:
    # It may hold the only copy of a parked message.
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ $it.storage.accessMode }}]
    {{- with $it.storage.className }}
  storageClassName: {{ toJson . }}
    {{- end }}
  resources:
    requests: { storage: {{ toJson $it.storage.size }} }
  {{- end }}
  {{- if gt (int $it.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  # Otherwise a sink that is down, which makes every pod unready, would block the draining of nodes.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  {{- end }}
{{- end }}
