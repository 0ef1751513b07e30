{{/* Short enough that "-admin" still fits in a Service's name. */}}
{{- define "skewgate.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (print .Release.Name "-" .Chart.Name) -}}
{{- $name | trunc 57 | trimSuffix "-" -}}
{{- end }}

{{- define "skewgate.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "skewgate.labels" -}}
{{ include "skewgate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "skewgate.metadata" -}}
name: {{ include "skewgate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "skewgate.labels" . | nindent 2 }}
{{- end }}

{{/* A string or a whole number. Helm reads numbers as floats, and prints a long one as 2e+07. */}}
{{- define "skewgate.scalar" -}}
{{- if kindIs "float64" . }}{{ int64 . }}{{ else if not (kindIs "invalid" .) }}{{ . }}{{ end -}}
{{- end }}

{{/* Labels, annotations or a node selector, whose values must be strings: `date: 20261229`. */}}
{{- define "skewgate.strings" -}}
{{- $strings := dict }}
{{- range $key, $value := . }}
  {{- $_ := set $strings $key (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}
{{- toYaml $strings }}
{{- end }}

{{- define "skewgate.image" -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ .Values.image.repository }}:{{ include "skewgate.scalar" .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{- define "skewgate.reconciles" -}}
{{- if and .Values.karmada.enabled (dig "reconciler" "enabled" false .Values.karmada) }}true{{ end -}}
{{- end }}

{{/* A name of its own keeps the reconciler out of the gateway's Service and disruption budget. */}}
{{- define "skewgate.reconcilerSelector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}-reconciler
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
