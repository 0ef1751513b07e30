apiVersion: apps/v1
kind: Deployment
metadata:
  name: karmada-aggregated-apiserver
  labels:
    skewgate/sidecar: "true"
spec:
  template:
    spec:
      initContainers:
        - name: skewgate
          image: skewgate
          args: [serve, --config, /etc/skewgate/config/skewgate.yaml]
          # A native sidecar: it starts before the apiserver and stops after it.
          restartPolicy: Always
          # The admin port has no authentication and stays on loopback, so the probes run inside.
          # /readyz does not wait for a list of Clusters, which this very pod is to serve.
          startupProbe:
            exec:
              command:
                - python
                - -c
                - from urllib.request import urlopen; urlopen("http://127.0.0.1:15090/readyz")
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec:
              command:
                - python
                - -c
                - from urllib.request import urlopen; urlopen("http://127.0.0.1:15090/livez")
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10443
            runAsGroup: 10443
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: skewgate-config, mountPath: /etc/skewgate/config, readOnly: true}
            - {name: skewgate-ca, mountPath: /etc/skewgate/ca, readOnly: true}
            - {name: skewgate-karmada, mountPath: /etc/skewgate/karmada, readOnly: true}
      volumes:
        - name: skewgate-config
          configMap: {name: skewgate-sidecar}
        - name: skewgate-ca
          secret: {secretName: skewgate-ca}
        - name: skewgate-karmada
          secret: {secretName: skewgate-karmada}
