image:
  # Build the Dockerfile, push it, and name it here.
  repository: skewgate
  # Default: the chart's appVersion. A digest wins over a tag. Quote a tag such as 1.0 or 007.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# At least 2: Karmada reaches an enrolled member only through the gateway.
replicaCount: 2

# Every replica issues its serving certificates from this one CA.
ca:
  # A Secret with tls.crt, which may be a bundle, and tls.key.
  secretName: skewgate-ca
  certManager:
    # Have cert-manager write that Secret.
    enabled: false
    # Default: a self-signed Issuer that the chart makes.
    issuerRef: {}
    duration: 87600h
    renewBefore: 8760h

karmada:
  # Take clusters from Karmada's Cluster objects, besides those in config.clusters.
  enabled: true
  # A Secret with a kubeconfig for karmada-apiserver, and its key in there.
  secretName: skewgate-karmada
  key: kubeconfig
  context: ""
  # A folder of the members' CAs, from extraVolumes, so that no Secret need be readable.
  caDirectory: ""
  # A pod is not ready until it has read the Clusters, so a rollout never swaps in empty ones.
  waitForSync: true
  # Run `skewgate karmada reconcile`, which keeps the Clusters labelled skewgate/enroll enrolled.
  # It has its own pod and credential, so that the gateway's pods can change nothing in Karmada.
  reconciler:
    enabled: false
    # A Secret with a kubeconfig for Karmada's ServiceAccount skewgate-reconciler.
    secretName: skewgate-reconciler
    key: kubeconfig
    context: ""
    # The gateway as Karmada reaches it. Default: this chart's Service.
    gatewayURLs: []
    resources:
      requests:
        cpu: 20m
        memory: 128Mi
      limits:
        memory: 512Mi

# By port name. `mode`, `cluster`, `tls` and `proxyProtocol` are as in the config file. The Service's
# names are added to tls.hosts.
listeners:
  https:
    port: 8443
    mode: reverse

# The rest of the config file, such as workers, log, limits, clusterDefaults and clusters.
config: {}

shutdown:
  # A stopping pod accepts connections this long, until it has left the Service everywhere.
  delaySeconds: 5
  # Requests, logs and tunnels then have this long to finish.
  graceSeconds: 25

service:
  type: ClusterIP
  annotations: {}
clusterDomain: cluster.local

# The admin port has no authentication, so it is never on the Service above.
adminPort: 9090

networkPolicy:
  enabled: true
  # Peers that may use the listeners. Default: the pods of this namespace.
  callers:
    - podSelector: {}
  # Peers that may use the admin port. The kubelet's probes need no entry.
  monitors: []
  # Egress rules. With none, egress is open. List DNS, karmada-apiserver and every member.
  egress: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# When enabled, this owns the replica count and replicaCount is not used.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

# For one worker. It has no CPU limit, since throttling would stall every stream at once.
# Buffers and caches may fill half of the memory limit, unless config.limits.memoryBytes says
# otherwise. The request covers that and the process itself, so that a busy pod is not evicted.
resources:
  requests:
    cpu: 500m
    memory: 768Mi
  limits:
    memory: 1Gi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10443
  runAsGroup: 10443
  seccompProfile:
    type: RuntimeDefault

# For files that the config names, such as members' CAs.
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Default: spread over nodes and zones where possible.
topologySpreadConstraints: []
