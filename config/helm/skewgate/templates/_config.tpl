{{/* The config file: .Values.config, and the sections that must agree with the manifests. */}}
{{- define "skewgate.config" -}}
{{- $config := deepCopy .Values.config }}
{{- $owners := dict "listeners" "listeners" "admin" "adminPort" "shutdown" "shutdown" "karmada" "karmada" "stateDir" "ca" }}
{{- range $section, $value := $owners }}
  {{- if hasKey $config $section }}
    {{- fail (printf "config.%s is the chart's to write; use the value %s instead" $section $value) }}
  {{- end }}
{{- end }}
{{- if omit ($config.ca | default dict) "certificateLifetime" }}
  {{- fail "config.ca takes only certificateLifetime; give the CA with the value ca.secretName" }}
{{- end }}

{{- $name := include "skewgate.name" . }}
{{- $scoped := print $name "." .Release.Namespace }}
{{- $hosts := list (print $scoped ".svc") (print $scoped ".svc." .Values.clusterDomain) $scoped $name }}
{{- $listeners := list }}
{{- range .Values.listeners }}
  {{- $listener := set (omit (deepCopy .) "port") "address" (printf ":%d" (int .port)) }}
  {{- $tls := $listener.tls | default dict }}
  {{- if not (or (eq (.mode | default "") "connect") $tls.certFile $tls.certificates) }}
    {{- $own := kindIs "string" $tls.hosts | ternary (list $tls.hosts) ($tls.hosts | default list) }}
    {{- $_ := set $listener "tls" (set $tls "hosts" (concat $hosts $own)) }}
  {{- end }}
  {{- $listeners = append $listeners $listener }}
{{- end }}
{{- $_ := set $config "listeners" $listeners }}

{{- $_ = set $config "admin" (dict "address" (printf ":%d" (int .Values.adminPort))) }}
{{- $_ = set $config "shutdown" (dict "delay" .Values.shutdown.delaySeconds "grace" .Values.shutdown.graceSeconds) }}
{{- $ca := dict "certFile" "/etc/skewgate/ca/tls.crt" "keyFile" "/etc/skewgate/ca/tls.key" }}
{{- $_ = set $config "ca" (merge $ca ($config.ca | default dict)) }}
{{- if .Values.karmada.enabled }}
  {{- $karmada := dict "kubeconfig" (print "/etc/skewgate/karmada/" .Values.karmada.key) }}
  {{- range $key, $value := pick .Values.karmada "context" "caDirectory" "waitForSync" }}
    {{- if $value }}{{ $_ = set $karmada $key $value }}{{ end }}
  {{- end }}
  {{- $_ = set $config "karmada" $karmada }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* Of the settings that need a restart. The gateway reloads the others, and keeps its streams. */}}
{{- define "skewgate.restartChecksum" -}}
{{- $config := include "skewgate.config" . | fromYaml }}
{{- $fixed := list (pick $config "admin" "workers" "karmada") (dig "limits" "discoveryCacheBytes" "" $config) }}
{{- range $config.listeners }}{{ $fixed = append $fixed .address }}{{ end }}
{{- toJson $fixed | sha256sum }}
{{- end }}
