{{- if .Values.serviceMonitor.enabled }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.monitors) }}
{{- fail "the NetworkPolicy would keep Prometheus out; list it in networkPolicy.monitors" }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "skewgate.name" . }}-admin
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "skewgate.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  clusterIP: None
  selector:
    {{- include "skewgate.selector" . | nindent 4 }}
  ports:
    - name: admin
      port: {{ .Values.adminPort }}
      targetPort: admin
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "skewgate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "skewgate.labels" . | fromYaml) .Values.serviceMonitor.labels | include "skewgate.strings" | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "skewgate.selector" . | nindent 6 }}
      app.kubernetes.io/component: admin
  endpoints:
    - port: admin
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval | quote }}
{{- end }}
