{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "skewgate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "skewgate.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - from:
        {{- required "networkPolicy.callers needs a peer" .Values.networkPolicy.callers | toYaml | nindent 8 }}
        {{- if include "skewgate.reconciles" . }}
        - podSelector:
            matchLabels:
              {{- include "skewgate.reconcilerSelector" . | nindent 14 }}
        {{- end }}
      ports:
        {{- range .Values.listeners }}
        - port: {{ .port }}
        {{- end }}
    {{- /* A rule with no peers would admit everybody. */}}
    {{- with .Values.networkPolicy.monitors }}
    - from:
        {{- toYaml . | nindent 8 }}
      ports:
        - port: {{ $.Values.adminPort }}
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
