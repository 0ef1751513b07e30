# Karmada's controllers follow spec.proxyURL too, from their own pods, so it cannot be loopback.
apiVersion: v1
kind: Service
metadata:
  name: skewgate-connect
spec:
  selector:
    skewgate/sidecar: connect
  ports:
    - {name: connect, port: 15443}
