{{- if include "skewgate.reconciles" . }}
{{- $reconciler := .Values.karmada.reconciler }}
{{- $name := print (include "skewgate.name" . | trunc 52 | trimSuffix "-") "-reconciler" }}
{{- $labels := merge (include "skewgate.reconcilerSelector" . | fromYaml) (include "skewgate.labels" . | fromYaml) }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels }}
{{- $urls := $reconciler.gatewayURLs }}
{{- if not $urls }}
  {{- $host := print (include "skewgate.name" .) "." .Release.Namespace ".svc" }}
  {{- range .Values.listeners }}
    {{- $scheme := get (dict "reverse" "https" "connect" "http") (.mode | default "reverse") }}
    {{- if $scheme }}{{ $urls = append $urls (printf "%s://%s:%d" $scheme $host (int .port)) }}{{ end }}
  {{- end }}
{{- end }}
# It has no rights in this cluster. Those in Karmada come with the kubeconfig.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  # One at a time: during a rotation two might see different CAs, and undo each other's work.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "skewgate.reconcilerSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (deepCopy $labels) .Values.podLabels | include "skewgate.strings" | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "skewgate.strings" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: reconciler
          image: {{ include "skewgate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - karmada
            - reconcile
            - {{ print "--kubeconfig=/etc/skewgate/karmada/" $reconciler.key | quote }}
            {{- with $reconciler.context }}
            - {{ print "--context=" . | quote }}
            {{- end }}
            - --ca-file=/etc/skewgate/ca/tls.crt
            {{- range $urls }}
            - {{ print "--gateway-url=" . | quote }}
            {{- end }}
          resources:
            {{- toYaml $reconciler.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: ca, mountPath: /etc/skewgate/ca, readOnly: true}
            - {name: karmada, mountPath: /etc/skewgate/karmada, readOnly: true}
      volumes:
        - name: ca
          secret:
            secretName: {{ .Values.ca.secretName | quote }}
            items: [{key: tls.crt, path: tls.crt}]  # never the key
        - name: karmada
          secret:
            secretName: {{ $reconciler.secretName | quote }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- include "skewgate.strings" . | nindent 8 }}
      {{- end }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
