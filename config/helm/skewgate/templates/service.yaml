apiVersion: v1
kind: Service
metadata:
  {{- include "skewgate.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- include "skewgate.strings" . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "skewgate.selector" . | nindent 4 }}
  ports:
    {{- range $name, $listener := .Values.listeners }}
    - name: {{ $name | quote }}
      port: {{ $listener.port }}
      targetPort: {{ $name | quote }}
    {{- end }}
