# yaml-language-server: $schema=../schema.json
# A fleet of mixed ages. Each old member gets only the allowance that it needs.
stateDir: /var/lib/skewgate
workers: auto
listeners:
  - address: ":8443"
    tls:
      hosts: [skewgate.karmada-system.svc]
clusterDefaults:
  tls:
    caFile: fleet-ca.crt
clusters:
  # Three API servers, with failover between them.
  - name: current
    server:
      - https://192.0.2.11:6443
      - https://192.0.2.12:6443
      - https://192.0.2.13:6443
    tls:
      minVersion: "1.3"

  # Kubernetes 1.16 stops at TLS 1.2, and has only the beta Ingress and CronJob.
  - name: legacy
    server: https://192.0.2.20:6443
    tls:
      maxVersion: "1.2"
    translate:
      enabled: true

  # A CA with a 1024-bit key, and a certificate with no SAN, behind a proxy.
  - name: factory
    server: https://198.51.100.7:6443
    proxyURL: http://proxy.example:3128
    tls:
      caFile: factory-ca.crt
      serverName: kube-apiserver
      securityLevel: 1
      allowCommonName: true
