# Only fields that Kubernetes 1.16 has: no native sidecar, startupProbe or seccompProfile.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: karmada-agent
  labels:
    skewgate/sidecar: "true"
spec:
  template:
    metadata:
      annotations:
        kubectl.kubernetes.io/default-container: karmada-agent
    spec:
      initContainers:
        # Each pod has a CA of its own, which only its agent trusts.
        - name: skewgate-ca
          image: skewgate
          args: [ca, show, --state-dir, /var/lib/skewgate]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10443
            runAsGroup: 10443
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: skewgate-state, mountPath: /var/lib/skewgate}
      containers:
        # It comes first, as the kubelet starts the next container once postStart has returned.
        - name: skewgate
          image: skewgate
          args: [serve, --config, /etc/skewgate/config/skewgate.yaml]
          lifecycle:
            postStart:
              exec:
                command:
                  - sh
                  - -c
                  - |
                    for _ in $(seq 60); do
                      python -c 'from urllib.request import urlopen; urlopen("http://127.0.0.1:15090/readyz", timeout=5)' 2>/dev/null && exit
                      sleep 1
                    done
                    exit 1
          livenessProbe:
            exec:
              command:
                - python
                - -c
                - from urllib.request import urlopen; urlopen("http://127.0.0.1:15090/livez", timeout=9)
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
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: skewgate-config, mountPath: /etc/skewgate/config, readOnly: true}
            - {name: skewgate-state, mountPath: /var/lib/skewgate}
        - name: karmada-agent
          env:
            - {name: KUBECONFIG, value: /etc/skewgate/config/kubeconfig}
          volumeMounts:
            - {name: skewgate-config, mountPath: /etc/skewgate/config, readOnly: true}
            - {name: skewgate-state, mountPath: /etc/skewgate/ca.crt, subPath: ca.crt, readOnly: true}
      volumes:
        - name: skewgate-config
          configMap: {name: skewgate-agent}
        - name: skewgate-state
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
