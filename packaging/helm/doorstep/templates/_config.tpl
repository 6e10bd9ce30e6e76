{{/*
A connector's config as TOML, a dotted key on each line. Helm's toToml would write 8 as 8.0.

Each of these templates takes:
  value  what to write
  path   the keys that lead to it
  who    the connector's name, for errors
  files  a dict, to which it adds the files to mount
*/}}
{{- define "doorstep.toml" -}}
  {{- range $key, $value := .value -}}
    {{- $at := dict "value" $value "path" (append $.path $key) "who" $.who "files" $.files -}}
    {{- if and (kindIs "map" $value) $value (not (include "doorstep.isReference" $at)) -}}
      {{- include "doorstep.toml" $at | default (printf "%s = {}\n" (include "doorstep.tomlKey" $at.path)) -}}
    {{- else if not (kindIs "invalid" $value) -}}
      {{- printf "%s = %s\n" (include "doorstep.tomlKey" $at.path) (include "doorstep.tomlValue" $at) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- define "doorstep.tomlValue" -}}
  {{- include "doorstep.checkValue" . -}}
  {{- $parts := list -}}
  {{- if include "doorstep.isReference" . -}}
    {{- include "doorstep.mountedFile" . | quote -}}
  {{- else if kindIs "map" .value -}}
    {{- range $key, $value := .value -}}
      {{- if not (kindIs "invalid" $value) -}}
        {{- $at := dict "value" $value "path" (append $.path $key) "who" $.who "files" $.files -}}
        {{- $parts = append $parts (printf "%s = %s" (include "doorstep.tomlKey" (list $key)) (include "doorstep.tomlValue" $at)) -}}
      {{- end -}}
    {{- end -}}
    {{- printf "{%s}" (join ", " $parts) -}}
  {{- else if kindIs "slice" .value -}}
    {{- range .value -}}
      {{- $parts = append $parts (include "doorstep.tomlValue" (dict "value" . "path" $.path "who" $.who "files" $.files)) -}}
    {{- end -}}
    {{- printf "[%s]" (join ", " $parts) -}}
  {{- else -}}
    {{- include "doorstep.tomlScalar" .value -}}
  {{- end -}}
{{- end -}}

{{- define "doorstep.tomlKey" -}}
  {{- $keys := list -}}
  {{- range . -}}
    {{- $keys = append $keys (ternary . (include "doorstep.tomlScalar" .) (regexMatch "^[A-Za-z0-9_-]+$" .)) -}}
  {{- end -}}
  {{- join "." $keys -}}
{{- end -}}

{{/* JSON's scalars are TOML's too, but JSON leaves in some control characters that TOML or YAML refuses. */}}
{{- define "doorstep.tomlScalar" -}}
  {{- $json := mustToJson . | replace "\x7f" "\\u007f" -}}
  {{- range regexFindAll "[\u0080-\u009f\ufeff\ufffe\uffff]" $json -1 -}}
    {{- $json = replace . (printf "%+q" . | trimAll "\"") $json -}}
  {{- end -}}
  {{- $json -}}
{{- end -}}

{{- define "doorstep.isReference" -}}
  {{- if and (kindIs "map" .value) (hasSuffix "_file" (last .path)) }}true{{ end -}}
{{- end -}}

{{/* The path at which the pod finds a key of a Secret or ConfigMap. */}}
{{- define "doorstep.mountedFile" -}}
  {{- $kind := ternary "secret" "configMap" (not (empty .value.secret)) -}}
  {{- $name := get .value $kind -}}
  {{- $isValid := and (kindIs "string" $name) (kindIs "string" .value.key) (eq 2 (len (compact (values .value)))) -}}
  {{- if not (and $isValid (regexMatch "^[a-z0-9][a-z0-9.-]*/\\.?[\\w-][\\w.-]*$" (printf "%s/%s" $name .value.key))) -}}
    {{- fail (printf "connector %s: config.%s names no key of a Secret or ConfigMap. Write {secret: NAME, key: KEY} or {configMap: NAME, key: KEY}, with both as text." .who (join "." .path)) -}}
  {{- end -}}
  {{- $path := printf "%s/%s/%s" $kind $name .value.key -}}
  {{- $_ := set .files $path (dict $kind (dict "name" $name "items" (list (dict "key" .value.key "path" $path)))) -}}
  /run/doorstep/{{ $path }}
{{- end -}}
