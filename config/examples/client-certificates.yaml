# yaml-language-server: $schema=../schema.json
# A caller's client certificate ends at the gateway, so the member needs another credential.
# Callers with a token still pass through, and callers with neither get nothing of ours.
listeners:
  - address: 127.0.0.1:8443
    tls:
      clientCAFile: callers-ca.crt
clusters:
  # The member judges each caller by its own name and groups. The token may only impersonate.
  - name: shared
    server: https://192.0.2.10:6443
    tls:
      caFile: shared-ca.crt
    auth:
      mode: impersonate
      tokenFile: impersonator.token

  # The member sees the gateway's certificate, so only one caller may borrow it.
  - name: legacy
    server: https://192.0.2.20:6443
    tls:
      caFile: legacy-ca.crt
    auth:
      mode: lend
      certFile: legacy-admin.crt
      keyFile: legacy-admin.key
      allowedNames: [deployer]
