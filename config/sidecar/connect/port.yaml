apiVersion: apps/v1
kind: Deployment
metadata:
  name: karmada-aggregated-apiserver
spec:
  template:
    metadata:
      labels:
        skewgate/sidecar: connect
    spec:
      initContainers:
        - name: skewgate
          ports:
            - {name: connect, containerPort: 15443}
