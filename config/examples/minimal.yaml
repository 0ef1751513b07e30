# yaml-language-server: $schema=../schema.json
# One member, served at https://127.0.0.1:8443/clusters/legacy/. Callers bring their own tokens.
clusters:
  - name: legacy
    server: https://192.0.2.10:6443
    tls:
      caFile: legacy-ca.crt
