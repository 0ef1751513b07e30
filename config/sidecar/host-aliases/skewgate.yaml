listeners:
  # An alias changes only the address: add a listener for each port that members use.
  - address: "127.0.0.1:6443"
    mode: transparent
    tls:
      alpn: [http/1.1, h2]  # Karmada makes a connection for each request
admin: {address: "127.0.0.1:15090"}
ca: {certFile: /etc/skewgate/ca/tls.crt, keyFile: /etc/skewgate/ca/tls.key}
karmada: {kubeconfig: /etc/skewgate/karmada/kubeconfig}
shutdown: {grace: 5s}  # the apiserver has stopped by then
