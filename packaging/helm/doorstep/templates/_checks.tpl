{{/* The rules that values.schema.json cannot state, or not with a remedy. No message quotes a setting's value. */}}

{{- define "doorstep.checkRelease" -}}
  {{- if not .Values.image.repository -}}
    {{- fail "image.repository is missing. Build the Containerfile, push the image to your registry, and name it there." -}}
  {{- end -}}
  {{- if not .Values.connectors -}}
    {{- fail "connectors is empty. List at least one, with a name and a config." -}}
  {{- end -}}
{{- end -}}

{{/* Takes the connector, with its defaults, and `seen`: a dict of what earlier connectors use. */}}
{{- define "doorstep.checkConnector" -}}
  {{- $it := .connector -}}
  {{- $config := $it.config | default dict -}}
  {{- $claim := and (not $it.isClustered) ($it.storage.existingClaim | default $it.fullName) -}}
  {{- $fault := "" -}}
  {{- if hasKey .seen (print "name " $it.name) -}}
    {{- $fault = "two connectors have this name. Give each its own." -}}
  {{- else if not (regexMatch "^[a-z][a-z0-9-]{0,62}$" $it.fullName) -}}
    {{- $fault = printf "%s cannot name a Service. Choose names for the release and the connector that begin with a letter, have no dot, and come to 63 characters at most." $it.fullName -}}
  {{- else if not ($config.source).type -}}
    {{- $fault = "config.source.type is missing. Set one, such as file or stomp." -}}
  {{- else if and $it.isClustered (not $config.cluster.url_file) -}}
    {{- $fault = "config.cluster.url_file is missing. Write {secret: NAME, key: KEY}, for a Secret with the PostgreSQL URL." -}}
  {{- else if and $it.isClustered $config.cluster.replica -}}
    {{- $fault = "config.cluster.replica would give all pods one label. Remove it: each goes by its pod's name." -}}
  {{- else if and $it.isClustered $it.storage.existingClaim -}}
    {{- $fault = "with config.cluster the state is in PostgreSQL, and storage.existingClaim would go unused. Remove one of the two." -}}
  {{- else if and (gt (int $it.replicas) 1) (not $it.isClustered) -}}
    {{- $fault = "several replicas cannot share a volume's state. Set replicas to 1, or add config.cluster." -}}
  {{- else if and $claim (hasKey .seen (print "claim " $claim)) -}}
    {{- $fault = printf "another connector keeps its state on the claim %s. Give each its own." $claim -}}
  {{- end -}}
  {{- range list "state_dir" "http" "extends" -}}
    {{- if get $config . -}}
      {{- $fault = printf "config.%s cannot be set: the chart chooses the state's folder and the port, and `defaults.config` holds shared settings. Remove it." . -}}
    {{- end -}}
  {{- end -}}
  {{- range $name, $_ := $it.env -}}
    {{- if regexMatch "^(STATE_DIRECTORY|DOORSTEP_(STATE_DIR|(HTTP|CLUSTER)(__.*)?))$" (upper $name) -}}
      {{- $fault = printf "env.%s would override the state or the port that the chart chooses. Remove it." $name -}}
    {{- end -}}
  {{- end -}}
  {{- range $it.volumes -}}
    {{- if hasPrefix "doorstep-" .name -}}
      {{- $fault = printf "the volume %s has a name like the chart's own. Choose one that does not begin with doorstep-." .name -}}
    {{- end -}}
  {{- end -}}
  {{- if $fault -}}
    {{- fail (printf "connector %s: %s" $it.name $fault) -}}
  {{- end -}}
  {{- $_ := set .seen (print "name " $it.name) true -}}
  {{- $_ := set .seen (print "claim " $claim) true -}}
{{- end -}}

{{/* One value of a config. It takes what "doorstep.toml" does. */}}
{{- define "doorstep.checkValue" -}}
  {{- $secrets := list "client_secret" "connection" "current_secret" "passcode" "passphrase" "password" "previous_secret" "proxy" "redis" "secret_access_key" "token" -}}
  {{- $key := last .path -}}
  {{- $setting := join "." .path -}}
  {{- $fault := "" -}}
  {{- if or (has $key $secrets) (eq $setting "cluster.url") -}}
    {{- $fault = printf "is a secret, which a ConfigMap would show. Put it in a Secret, and write %s_file: {secret: NAME, key: KEY}." $key -}}
  {{- else if regexMatch "(?i)headers\\.[^.]*(authorization|cookie|api-?key|token|secret)$" $setting -}}
    {{- $fault = "is a secret, which a ConfigMap would show. Put the headers in a Secret as JSON, and name that under env." -}}
  {{- else if and (kindIs "string" .value) (regexMatch "://[^/?#@\\s]*:[^/?#@\\s]*@" .value) -}}
    {{- $fault = "has a URL with a password, which a ConfigMap would show. Put it in a Secret, and refer to that: {secret: NAME, key: KEY}." -}}
  {{- else if kindIs "invalid" .value -}}
    {{- $fault = "has an empty item. Remove it, or put it in quotes." -}}
  {{- else if and (kindIs "float64" .value) (or (ge .value 9007199254740992.0) (le .value -9007199254740992.0)) -}}
    {{- $fault = "is a number so large that Helm loses its last digits. Put it in quotes." -}}
  {{- end -}}
  {{- if $fault -}}
    {{- fail (printf "connector %s: config.%s %s" .who $setting $fault) -}}
  {{- end -}}
{{- end -}}
