# Written through release 0.1.0: as the member `stored` them, and as that release `read` them.
- member: '1.16'
  resource: ingresses
  stored:
    kind: Ingress
    apiVersion: networking.k8s.io/v1beta1
    metadata:
      name: shop
      annotations: {carried.skewgate.io/spec.rules: '{"shop.example#1":{"http":{"paths":{"/cart#1":{"pathType":["Prefix"]}}}}}',
        kubernetes.io/ingress.class: nginx, moved.skewgate.io/spec.ingressClassName: the annotation kubernetes.io/ingress.class}
    spec:
      backend: {serviceName: web, servicePort: 80}
      rules:
      - host: shop.example
        http:
          paths:
          - path: /cart
            backend: {serviceName: cart, servicePort: http}
  read:
    kind: Ingress
    apiVersion: networking.k8s.io/v1
    metadata: {name: shop}
    spec:
      rules:
      - host: shop.example
        http:
          paths:
          - path: /cart
            backend:
              service:
                name: cart
                port: {name: http}
            pathType: Prefix
      ingressClassName: nginx
      defaultBackend:
        service:
          name: web
          port: {number: 80}
- member: '1.16'
  resource: cronjobs
  stored:
    kind: CronJob
    apiVersion: batch/v1beta1
    metadata:
      name: report
      annotations: {carried.skewgate.io/spec.jobTemplate: '{"spec":{"podReplacementPolicy":["Failed"]}}',
        carried.skewgate.io/spec.timeZone: '["Europe/Berlin"]'}
    spec:
      schedule: 0 3 * * *
      concurrencyPolicy: Allow
      suspend: false
      jobTemplate:
        metadata: {creationTimestamp: null}
        spec:
          template:
            metadata: {creationTimestamp: null}
            spec:
              containers:
              - name: main
                image: report:1
                resources: {}
                terminationMessagePath: /dev/termination-log
                terminationMessagePolicy: File
                imagePullPolicy: IfNotPresent
              restartPolicy: Never
              terminationGracePeriodSeconds: 30
              dnsPolicy: ClusterFirst
              securityContext: {}
              schedulerName: default-scheduler
      successfulJobsHistoryLimit: 3
      failedJobsHistoryLimit: 1
  read:
    kind: CronJob
    apiVersion: batch/v1
    metadata: {name: report}
    spec:
      schedule: 0 3 * * *
      concurrencyPolicy: Allow
      suspend: false
      jobTemplate:
        metadata: {creationTimestamp: null}
        spec:
          template:
            metadata: {creationTimestamp: null}
            spec:
              containers:
              - name: main
                image: report:1
                resources: {}
                terminationMessagePath: /dev/termination-log
                terminationMessagePolicy: File
                imagePullPolicy: IfNotPresent
              restartPolicy: Never
              terminationGracePeriodSeconds: 30
              dnsPolicy: ClusterFirst
              securityContext: {}
              schedulerName: default-scheduler
          podReplacementPolicy: Failed
      successfulJobsHistoryLimit: 3
      failedJobsHistoryLimit: 1
      timeZone: Europe/Berlin
- member: '1.16'
  resource: poddisruptionbudgets
  stored:
    kind: PodDisruptionBudget
    apiVersion: policy/v1beta1
    metadata:
      name: web
      annotations: {carried.skewgate.io/spec.unhealthyPodEvictionPolicy: '["AlwaysAllow"]'}
    spec:
      minAvailable: 1
      selector:
        matchLabels: {app: web}
  read:
    kind: PodDisruptionBudget
    apiVersion: policy/v1
    metadata: {name: web}
    spec:
      minAvailable: 1
      selector:
        matchLabels: {app: web}
      unhealthyPodEvictionPolicy: AlwaysAllow
- member: '1.16'
  resource: horizontalpodautoscalers
  stored:
    kind: HorizontalPodAutoscaler
    apiVersion: autoscaling/v2beta2
    metadata:
      name: web
      annotations: {carried.skewgate.io/spec.behavior: '[{"scaleDown":{"stabilizationWindowSeconds":120}}]'}
    spec:
      scaleTargetRef: {kind: Deployment, name: web, apiVersion: apps/v1}
      minReplicas: 1
      maxReplicas: 5
      metrics:
      - type: Resource
        resource:
          name: cpu
          target: {type: Utilization, averageUtilization: 60}
  read:
    kind: HorizontalPodAutoscaler
    apiVersion: autoscaling/v2
    metadata: {name: web}
    spec:
      scaleTargetRef: {kind: Deployment, name: web, apiVersion: apps/v1}
      minReplicas: 1
      maxReplicas: 5
      metrics:
      - type: Resource
        resource:
          name: cpu
          target: {type: Utilization, averageUtilization: 60}
      behavior:
        scaleDown: {stabilizationWindowSeconds: 120}
- member: '1.34'
  resource: ingresses
  stored:
    kind: Ingress
    apiVersion: networking.k8s.io/v1
    metadata:
      name: untyped
      annotations: {moved.skewgate.io/spec.rules: ImplementationSpecific stands for no pathType}
    spec:
      ingressClassName: nginx
      defaultBackend:
        service:
          name: web
          port: {number: 80}
      rules:
      - host: shop.example
        http:
          paths:
          - path: /cart
            pathType: ImplementationSpecific
            backend:
              service:
                name: cart
                port: {name: http}
  read:
    kind: Ingress
    apiVersion: networking.k8s.io/v1beta1
    metadata: {name: untyped}
    spec:
      ingressClassName: nginx
      rules:
      - host: shop.example
        http:
          paths:
          - path: /cart
            backend: {serviceName: cart, servicePort: http}
      backend: {serviceName: web, servicePort: 80}
