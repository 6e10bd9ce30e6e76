{{- if .Values.serviceMonitor.enabled }}
{{- $selector := dict "app.kubernetes.io/name" "doorstep" "app.kubernetes.io/instance" .Release.Name }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ toJson .Release.Name }}
  namespace: {{ toJson .Release.Namespace }}
  labels: {{- mergeOverwrite dict $selector (.Values.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  # Gives job="doorstep", which the alert rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  endpoints:
    - { port: http, path: /metrics, interval: {{ toJson .Values.serviceMonitor.interval }} }
{{- end }}
