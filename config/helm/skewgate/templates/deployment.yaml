apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "skewgate.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicaCount }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  # Time for a new pod to enter the Service everywhere before an old one goes.
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "skewgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "skewgate.labels" . | fromYaml) .Values.podLabels | include "skewgate.strings" | nindent 8 }}
      annotations:
        skewgate/restart-checksum: {{ include "skewgate.restartChecksum" . | quote }}
        {{- with .Values.podAnnotations }}
        {{- include "skewgate.strings" . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.graceSeconds 5 }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: skewgate
          image: {{ include "skewgate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/skewgate/config/skewgate.yaml]
          ports:
            {{- range $name, $listener := .Values.listeners }}
            - name: {{ $name | quote }}
              containerPort: {{ $listener.port }}
            {{- end }}
            - name: admin
              containerPort: {{ .Values.adminPort }}
          startupProbe:
            httpGet: {path: /livez, port: admin}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
          # Lenient, since a restart cuts every watch and exec of a pod that may only be busy.
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/skewgate/config, readOnly: true}
            - {name: ca, mountPath: /etc/skewgate/ca, readOnly: true}
            {{- if .Values.karmada.enabled }}
            - {name: karmada, mountPath: /etc/skewgate/karmada, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "skewgate.name" . }}
        - name: ca
          secret:
            secretName: {{ .Values.ca.secretName | quote }}
        {{- if .Values.karmada.enabled }}
        - name: karmada
          secret:
            secretName: {{ .Values.karmada.secretName | quote }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "skewgate.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- include "skewgate.strings" . | nindent 8 }}
      {{- end }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
