{{- $certManager := .Values.ca.certManager }}
{{- if $certManager.enabled }}
{{- if not $certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "skewgate.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "skewgate.metadata" . | nindent 2 }}
spec:
  isCA: true
  commonName: skewgate CA
  secretName: {{ .Values.ca.secretName | quote }}
  duration: {{ $certManager.duration | quote }}
  renewBefore: {{ $certManager.renewBefore | quote }}
  privateKey:
    algorithm: ECDSA
    size: 256
    # With a new key, a renewal would break the trust that Karmada holds for every member.
    rotationPolicy: Never
  issuerRef:
    {{- $certManager.issuerRef | default (dict "kind" "Issuer" "name" (include "skewgate.name" .)) | toYaml | nindent 4 }}
{{- end }}
