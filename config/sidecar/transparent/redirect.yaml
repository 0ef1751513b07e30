apiVersion: apps/v1
kind: Deployment
metadata:
  name: karmada-aggregated-apiserver
spec:
  template:
    spec:
      initContainers:
        - name: skewgate-redirect
          image: skewgate
          command: [sh, /etc/skewgate/config/redirect.sh]
          env:
            - {name: GATEWAY_UID, value: "10443"}
            - {name: GATEWAY_PORT, value: "15443"}
            # DNS, etcd and karmada-apiserver, which must not depend on the gateway.
            - {name: SKIP_PORTS, value: "53,2379,5443"}
            # The same by address or CIDR, for one that shares its port with members.
            - {name: SKIP_ADDRESSES, value: ""}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: skewgate-config, mountPath: /etc/skewgate/config, readOnly: true}
