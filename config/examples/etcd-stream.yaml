# yaml-language-server: $schema=../schema.json
# An API server that offers TLS 1.2 at most, before an etcd that takes only TLS 1.3. Start it with
#   --etcd-servers=https://127.0.0.1:23790 --etcd-cafile=/var/lib/skewgate/ca.crt
stateDir: /var/lib/skewgate
listeners:
  - address: 127.0.0.1:23790
    mode: stream
    cluster: etcd
    tls:
      minVersion: "1.2"
      clientCAFile: etcd-ca.crt
clusters:
  - name: etcd
    server: [https://192.0.2.31:2379, https://192.0.2.32:2379, https://192.0.2.33:2379]
    tls:
      minVersion: "1.3"
      caFile: etcd-ca.crt
    auth:
      mode: lend
      certFile: etcd-client.crt
      keyFile: etcd-client.key
      allowedNames: [kube-apiserver-etcd-client]
