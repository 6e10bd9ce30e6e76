{{/* A pod's spec. Takes the connector, the files that its config refers to, its selector, and the root context. */}}
{{- define "doorstep.pod" -}}
{{- $it := .connector -}}
{{- $image := .root.Values.image -}}
automountServiceAccountToken: false
# A Service named doorstep-… would set variables that look like settings.
enableServiceLinks: false
# A stop waits up to 10 s for requests in flight, and then closes the source and the state.
terminationGracePeriodSeconds: 30
{{- $hardened := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
securityContext: {{- mergeOverwrite $hardened ($it.podSecurityContext | default dict) | toYaml | nindent 2 }}
{{- range $key := list "serviceAccountName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $it $key }}
{{ dict $key . | toYaml }}
  {{- end }}
{{- end }}
{{- with $image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ toJson . }}
  {{- end }}
{{- end }}
{{- if $it.isClustered }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- toYaml .selector | nindent 8 }}
{{- end }}
containers:
  - name: doorstep
    image: {{ printf "%s:%s" $image.repository ($image.tag | default .root.Chart.AppVersion) | toJson }}
    imagePullPolicy: {{ $image.pullPolicy }}
    args: [run, /etc/doorstep/{{ $it.name }}.toml]
    env:
      - { name: DOORSTEP_HTTP__LISTEN, value: "0.0.0.0:9464" }
      {{- range $name, $source := $it.env }}
        {{- if $source }}
      - { name: {{ toJson $name }}, valueFrom: {{ toJson $source }} }
        {{- end }}
      {{- end }}
    ports:
      - { name: http, containerPort: 9464 }
    # The port opens once the state has been verified, which takes a while for a large one.
    startupProbe:
      httpGet: { path: /healthz, port: http }
      periodSeconds: 2
      timeoutSeconds: 2
      failureThreshold: 300
    livenessProbe:
      httpGet: { path: /healthz, port: http }
      timeoutSeconds: 5
      failureThreshold: 6
    readinessProbe:
      httpGet: { path: /readyz, port: http }
      timeoutSeconds: 5
    terminationMessagePolicy: FallbackToLogsOnError
    resources: {{- toYaml $it.resources | nindent 6 }}
    securityContext:
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: { drop: [ALL] }
    volumeMounts:
      - { name: doorstep-config, mountPath: /etc/doorstep, readOnly: true }
      - { name: doorstep-state, mountPath: /var/lib/doorstep }
      {{- if .files }}
      - { name: doorstep-files, mountPath: /run/doorstep, readOnly: true }
      {{- end }}
      {{- with $it.volumeMounts }}{{ toYaml . | nindent 6 }}{{ end }}
volumes:
  - name: doorstep-config
    configMap: { name: {{ $it.fullName }} }
  - name: doorstep-state
    {{- if $it.isClustered }}
    emptyDir: { sizeLimit: {{ toJson $it.scratchSize }} }
    {{- else }}
    persistentVolumeClaim: { claimName: {{ $it.storage.existingClaim | default $it.fullName | toJson }} }
    {{- end }}
  {{- if .files }}
  - name: doorstep-files
    projected:
      defaultMode: 288 # 0440
      sources:
        {{- range .files }}
        - {{ toJson . }}
        {{- end }}
  {{- end }}
  {{- with $it.volumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end -}}
