# Release 0.2.0: what `karmada enroll` left in each mode.
standalone:
  cluster:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata:
      annotations: {route.skewgate/since: '2026-12-29T23:39:52Z', route.skewgate/url: '${gateway_url}',
        skewgate/endpoint: '${member_url}', skewgate/mode: standalone, skewgate/proxy-url: ''}
      name: ${name}
    spec:
      apiEndpoint: ${gateway_url}/clusters/${name}/
      secretRef: {name: '${name}', namespace: karmada-cluster}
      syncMode: Push
  secret:
    metadata:
      name: ${name}
      annotations: {skewgate/added-cas: '${gateway_ca_sha256}', skewgate/ca-added-at: '2026-12-29T23:39:52Z'}
    stringData: {caBundle: '${member_ca}

        ${gateway_ca}', token: the-members-admin-token}
connect:
  cluster:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata:
      annotations: {route.skewgate/since: '2026-12-29T23:39:55Z', route.skewgate/url: '${proxy_url}',
        skewgate/mode: connect, skewgate/proxy-url: ''}
      name: ${name}
    spec:
      apiEndpoint: ${member_url}
      proxyURL: ${proxy_url}
      secretRef: {name: '${name}', namespace: karmada-cluster}
      syncMode: Push
  secret:
    metadata:
      name: ${name}
      annotations: {skewgate/added-cas: '${gateway_ca_sha256}', skewgate/ca-added-at: '2026-12-29T23:39:55Z'}
    stringData: {caBundle: '${member_ca}

        ${gateway_ca}', token: the-members-admin-token}
transparent:
  cluster:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata:
      annotations: {skewgate/mode: transparent}
      name: ${name}
    spec:
      apiEndpoint: ${member_url}
      secretRef: {name: '${name}', namespace: karmada-cluster}
      syncMode: Push
  secret:
    metadata:
      name: ${name}
      annotations: {skewgate/added-cas: '${gateway_ca_sha256}', skewgate/ca-added-at: '2026-12-29T23:39:58Z'}
    stringData: {caBundle: '${member_ca}

        ${gateway_ca}', token: the-members-admin-token}
