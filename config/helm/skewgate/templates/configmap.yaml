apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "skewgate.metadata" . | nindent 2 }}
data:
  skewgate.yaml: |
    {{- include "skewgate.config" . | nindent 4 }}
