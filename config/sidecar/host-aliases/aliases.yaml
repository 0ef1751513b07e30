apiVersion: apps/v1
kind: Deployment
metadata:
  name: karmada-aggregated-apiserver
spec:
  template:
    spec:
      hostAliases:
        - ip: 127.0.0.1
          hostnames: [member.example]  # the host of each member's spec.apiEndpoint
      initContainers:
        - name: skewgate
          volumeMounts:
            # Aliases go to every container that has no /etc/hosts of its own, and with them the
            # gateway would take itself for the member.
            - {name: skewgate-config, mountPath: /etc/hosts, subPath: hosts, readOnly: true}
