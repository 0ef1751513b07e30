stateDir: /var/lib/skewgate
listeners: [{address: "127.0.0.1:15443"}]
admin: {address: "127.0.0.1:15090"}
shutdown: {delay: 5s, grace: 5s}  # both containers get SIGTERM together, and the agent ends first
clusters:
  # The agent's own token passes through, so the gateway uses no credential.
  - name: local
    server: https://kubernetes.default.svc
    tls: {caFile: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt}
