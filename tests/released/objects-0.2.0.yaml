# Release 0.2.0: what was `sent`, what the member `stored`, and, if it differs, what was `read`.
- name: pod-seccomp
  member: '1.16'
  resource: deployments
  by: create
  sent:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
          - {name: web, image: 'web:1'}
  stored:
    kind: Deployment
    apiVersion: apps/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          creationTimestamp: null
          labels: {app: web}
          annotations: {adapted.skewgate.io/seccompProfile: '[{"at":["spec","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"seccomp.security.alpha.kubernetes.io/pod":"runtime/default"}}]',
            seccomp.security.alpha.kubernetes.io/pod: runtime/default}
        spec:
          containers:
          - name: web
            image: web:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
          restartPolicy: Always
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {runAsNonRoot: true}
          schedulerName: default-scheduler
      strategy:
        type: RollingUpdate
        rollingUpdate: {maxUnavailable: 25%, maxSurge: 25%}
      revisionHistoryLimit: 10
      progressDeadlineSeconds: 600
- name: seccomp-containers-first
  member: '1.16'
  resource: deployments
  by: create
  sent:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - name: web
            image: web:1
            securityContext:
              seccompProfile: {type: RuntimeDefault}
          - name: helper
            image: helper:1
            securityContext:
              runAsNonRoot: true
              seccompProfile: {type: Localhost, localhostProfile: profiles/audit.json}
          initContainers:
          - name: setup
            image: setup:1
            securityContext:
              seccompProfile: {type: Localhost, localhostProfile: profiles/audit.json}
          securityContext:
            seccompProfile: {type: RuntimeDefault}
  stored:
    kind: Deployment
    apiVersion: apps/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          creationTimestamp: null
          labels: {app: web}
          annotations: {adapted.skewgate.io/seccompProfile: '[{"at":["spec","containers","web","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/web":"runtime/default"}},{"at":["spec","containers","helper","securityContext"],"value":{"type":"Localhost","localhostProfile":"profiles/audit.json"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/helper":"localhost/profiles/audit.json"}},{"at":["spec","initContainers","setup","securityContext"],"value":{"type":"Localhost","localhostProfile":"profiles/audit.json"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/setup":"localhost/profiles/audit.json"}},{"at":["spec","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"seccomp.security.alpha.kubernetes.io/pod":"runtime/default"}}]',
            container.seccomp.security.alpha.kubernetes.io/helper: localhost/profiles/audit.json, container.seccomp.security.alpha.kubernetes.io/setup: localhost/profiles/audit.json,
            container.seccomp.security.alpha.kubernetes.io/web: runtime/default, seccomp.security.alpha.kubernetes.io/pod: runtime/default}
        spec:
          initContainers:
          - name: setup
            image: setup:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {}
          containers:
          - name: web
            image: web:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {}
          - name: helper
            image: helper:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {runAsNonRoot: true}
          restartPolicy: Always
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
      strategy:
        type: RollingUpdate
        rollingUpdate: {maxUnavailable: 25%, maxSurge: 25%}
      revisionHistoryLimit: 10
      progressDeadlineSeconds: 600
- name: seccomp-init-containers-first
  member: '1.18'
  resource: deployments
  by: create
  sent:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          securityContext:
            seccompProfile: {type: RuntimeDefault}
          initContainers:
          - name: setup
            image: setup:1
            securityContext:
              seccompProfile: {type: Localhost, localhostProfile: profiles/audit.json}
          containers:
          - name: web
            image: web:1
            securityContext:
              seccompProfile: {type: RuntimeDefault}
          - name: helper
            image: helper:1
            securityContext:
              runAsNonRoot: true
              seccompProfile: {type: Localhost, localhostProfile: profiles/audit.json}
  stored:
    kind: Deployment
    apiVersion: apps/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          creationTimestamp: null
          labels: {app: web}
          annotations: {adapted.skewgate.io/seccompProfile: '[{"at":["spec","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"seccomp.security.alpha.kubernetes.io/pod":"runtime/default"}},{"at":["spec","initContainers","setup","securityContext"],"value":{"type":"Localhost","localhostProfile":"profiles/audit.json"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/setup":"localhost/profiles/audit.json"}},{"at":["spec","containers","web","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/web":"runtime/default"}},{"at":["spec","containers","helper","securityContext"],"value":{"type":"Localhost","localhostProfile":"profiles/audit.json"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/helper":"localhost/profiles/audit.json"}}]',
            container.seccomp.security.alpha.kubernetes.io/helper: localhost/profiles/audit.json, container.seccomp.security.alpha.kubernetes.io/setup: localhost/profiles/audit.json,
            container.seccomp.security.alpha.kubernetes.io/web: runtime/default, seccomp.security.alpha.kubernetes.io/pod: runtime/default}
        spec:
          initContainers:
          - name: setup
            image: setup:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {}
          containers:
          - name: web
            image: web:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {}
          - name: helper
            image: helper:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {runAsNonRoot: true}
          restartPolicy: Always
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
      strategy:
        type: RollingUpdate
        rollingUpdate: {maxUnavailable: 25%, maxSurge: 25%}
      revisionHistoryLimit: 10
      progressDeadlineSeconds: 600
- name: seccomp-applied
  member: '1.18'
  resource: deployments
  by: apply
  sent:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - name: web
            image: web:1
            securityContext:
              seccompProfile: {type: RuntimeDefault}
          - name: helper
            image: helper:1
            securityContext:
              runAsNonRoot: true
              seccompProfile: {type: Localhost, localhostProfile: profiles/audit.json}
          initContainers:
          - name: setup
            image: setup:1
            securityContext:
              seccompProfile: {type: Localhost, localhostProfile: profiles/audit.json}
          securityContext:
            seccompProfile: {type: RuntimeDefault}
  stored:
    kind: Deployment
    apiVersion: apps/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      managedFields:
      - manager: released
        operation: Apply
        apiVersion: apps/v1
        time: '2026-12-29T23:39:46Z'
        fieldsType: FieldsV1
        fieldsV1:
          f:metadata:
            f:labels:
              f:stage: {}
              f:tier: {}
          f:spec:
            f:selector:
              f:matchLabels:
                f:app: {}
            f:template:
              f:metadata:
                f:annotations:
                  f:adapted.skewgate.io/seccompProfile: {}
                  f:container.seccomp.security.alpha.kubernetes.io/helper: {}
                  f:container.seccomp.security.alpha.kubernetes.io/setup: {}
                  f:container.seccomp.security.alpha.kubernetes.io/web: {}
                  f:seccomp.security.alpha.kubernetes.io/pod: {}
                f:labels:
                  f:app: {}
              f:spec:
                f:containers:
                  k:{"name":"helper"}:
                    .: {}
                    f:image: {}
                    f:name: {}
                    f:securityContext:
                      f:runAsNonRoot: {}
                  k:{"name":"web"}:
                    .: {}
                    f:image: {}
                    f:name: {}
                f:initContainers:
                  k:{"name":"setup"}:
                    .: {}
                    f:image: {}
                    f:name: {}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          creationTimestamp: null
          labels: {app: web}
          annotations: {adapted.skewgate.io/seccompProfile: '[{"at":["spec","containers","web","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/web":"runtime/default"}},{"at":["spec","containers","helper","securityContext"],"value":{"type":"Localhost","localhostProfile":"profiles/audit.json"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/helper":"localhost/profiles/audit.json"}},{"at":["spec","initContainers","setup","securityContext"],"value":{"type":"Localhost","localhostProfile":"profiles/audit.json"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/setup":"localhost/profiles/audit.json"}},{"at":["spec","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"seccomp.security.alpha.kubernetes.io/pod":"runtime/default"}}]',
            container.seccomp.security.alpha.kubernetes.io/helper: localhost/profiles/audit.json, container.seccomp.security.alpha.kubernetes.io/setup: localhost/profiles/audit.json,
            container.seccomp.security.alpha.kubernetes.io/web: runtime/default, seccomp.security.alpha.kubernetes.io/pod: runtime/default}
        spec:
          initContainers:
          - name: setup
            image: setup:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {}
          containers:
          - name: web
            image: web:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {}
          - name: helper
            image: helper:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {runAsNonRoot: true}
          restartPolicy: Always
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
      strategy:
        type: RollingUpdate
        rollingUpdate: {maxUnavailable: 25%, maxSurge: 25%}
      revisionHistoryLimit: 10
      progressDeadlineSeconds: 600
- name: seccomp-job
  member: '1.16'
  resource: jobs
  by: create
  sent:
    apiVersion: batch/v1
    kind: Job
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      manualSelector: true
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - name: web
            image: web:1
            securityContext:
              seccompProfile: {type: RuntimeDefault}
          - name: helper
            image: helper:1
            securityContext:
              runAsNonRoot: true
              seccompProfile: {type: Localhost, localhostProfile: profiles/audit.json}
          initContainers:
          - name: setup
            image: setup:1
            securityContext:
              seccompProfile: {type: Localhost, localhostProfile: profiles/audit.json}
          restartPolicy: Never
  stored:
    kind: Job
    apiVersion: batch/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    spec:
      parallelism: 1
      completions: 1
      backoffLimit: 6
      selector:
        matchLabels: {app: web}
      manualSelector: true
      template:
        metadata:
          creationTimestamp: null
          labels: {app: web}
          annotations: {adapted.skewgate.io/seccompProfile: '[{"at":["spec","containers","web","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/web":"runtime/default"}},{"at":["spec","containers","helper","securityContext"],"value":{"type":"Localhost","localhostProfile":"profiles/audit.json"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/helper":"localhost/profiles/audit.json"}},{"at":["spec","initContainers","setup","securityContext"],"value":{"type":"Localhost","localhostProfile":"profiles/audit.json"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/setup":"localhost/profiles/audit.json"}}]',
            container.seccomp.security.alpha.kubernetes.io/helper: localhost/profiles/audit.json, container.seccomp.security.alpha.kubernetes.io/setup: localhost/profiles/audit.json,
            container.seccomp.security.alpha.kubernetes.io/web: runtime/default}
        spec:
          initContainers:
          - name: setup
            image: setup:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {}
          containers:
          - name: web
            image: web:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {}
          - name: helper
            image: helper:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {runAsNonRoot: true}
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
- name: seccomp-pod
  member: '1.16'
  resource: pods
  by: create
  sent:
    apiVersion: v1
    kind: Pod
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      containers:
      - name: web
        image: web:1
        securityContext:
          seccompProfile: {type: RuntimeDefault}
      - name: helper
        image: helper:1
        securityContext:
          runAsNonRoot: true
          seccompProfile: {type: Localhost, localhostProfile: profiles/audit.json}
      initContainers:
      - name: setup
        image: setup:1
        securityContext:
          seccompProfile: {type: Localhost, localhostProfile: profiles/audit.json}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
  stored:
    kind: Pod
    apiVersion: v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {adapted.skewgate.io/seccompProfile: '[{"at":["spec","containers","web","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/web":"runtime/default"}},{"at":["spec","containers","helper","securityContext"],"value":{"type":"Localhost","localhostProfile":"profiles/audit.json"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/helper":"localhost/profiles/audit.json"}},{"at":["spec","initContainers","setup","securityContext"],"value":{"type":"Localhost","localhostProfile":"profiles/audit.json"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/setup":"localhost/profiles/audit.json"}},{"at":["spec","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"seccomp.security.alpha.kubernetes.io/pod":"runtime/default"}}]',
        container.seccomp.security.alpha.kubernetes.io/helper: localhost/profiles/audit.json, container.seccomp.security.alpha.kubernetes.io/setup: localhost/profiles/audit.json,
        container.seccomp.security.alpha.kubernetes.io/web: runtime/default, seccomp.security.alpha.kubernetes.io/pod: runtime/default}
    spec:
      initContainers:
      - name: setup
        image: setup:1
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: IfNotPresent
        securityContext: {}
      containers:
      - name: web
        image: web:1
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: IfNotPresent
        securityContext: {}
      - name: helper
        image: helper:1
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: IfNotPresent
        securityContext: {runAsNonRoot: true}
      restartPolicy: Always
      terminationGracePeriodSeconds: 30
      dnsPolicy: ClusterFirst
      securityContext: {}
      schedulerName: default-scheduler
      tolerations:
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
      priority: 0
      enableServiceLinks: true
- name: apparmor
  member: '1.18'
  resource: statefulsets
  by: create
  sent:
    apiVersion: apps/v1
    kind: StatefulSet
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      selector:
        matchLabels: {app: web}
      serviceName: web
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - name: web
            image: web:1
            securityContext:
              appArmorProfile: {type: Localhost, localhostProfile: k8s-web}
          - {name: helper, image: 'helper:1'}
          initContainers:
          - {name: setup, image: 'setup:1'}
          securityContext:
            appArmorProfile: {type: RuntimeDefault}
  stored:
    kind: StatefulSet
    apiVersion: apps/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          creationTimestamp: null
          labels: {app: web}
          annotations: {adapted.skewgate.io/appArmorProfile: '[{"at":["spec","containers","web","securityContext"],"value":{"type":"Localhost","localhostProfile":"k8s-web"},"annotations":{"container.apparmor.security.beta.kubernetes.io/web":"localhost/k8s-web"}},{"at":["spec","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"container.apparmor.security.beta.kubernetes.io/setup":"runtime/default","container.apparmor.security.beta.kubernetes.io/helper":"runtime/default"}}]',
            container.apparmor.security.beta.kubernetes.io/helper: runtime/default, container.apparmor.security.beta.kubernetes.io/setup: runtime/default,
            container.apparmor.security.beta.kubernetes.io/web: localhost/k8s-web}
        spec:
          initContainers:
          - name: setup
            image: setup:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
          containers:
          - name: web
            image: web:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {}
          - name: helper
            image: helper:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
          restartPolicy: Always
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
      serviceName: web
      podManagementPolicy: OrderedReady
      updateStrategy:
        type: RollingUpdate
        rollingUpdate: {partition: 0}
      revisionHistoryLimit: 10
- name: grpc
  member: '1.18'
  resource: deployments
  by: create
  sent:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - name: web
            image: web:1
            livenessProbe:
              grpc: {port: 9000, service: health}
            readinessProbe:
              grpc: {port: 9001}
  stored:
    kind: Deployment
    apiVersion: apps/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          creationTimestamp: null
          labels: {app: web}
          annotations: {adapted.skewgate.io/grpc: '[{"at":["spec","containers","web","livenessProbe"],"value":{"port":9000,"service":"health"}},{"at":["spec","containers","web","readinessProbe"],"value":{"port":9001}}]'}
        spec:
          containers:
          - name: web
            image: web:1
            resources: {}
            livenessProbe:
              tcpSocket: {port: 9000}
              timeoutSeconds: 1
              periodSeconds: 10
              successThreshold: 1
              failureThreshold: 3
            readinessProbe:
              tcpSocket: {port: 9001}
              timeoutSeconds: 1
              periodSeconds: 10
              successThreshold: 1
              failureThreshold: 3
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
          restartPolicy: Always
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
      strategy:
        type: RollingUpdate
        rollingUpdate: {maxUnavailable: 25%, maxSurge: 25%}
      revisionHistoryLimit: 10
      progressDeadlineSeconds: 600
- name: sleep
  member: '1.16'
  resource: deployments
  by: create
  sent:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - name: web
            image: web:1
            lifecycle:
              preStop:
                sleep: {seconds: 5}
  stored:
    kind: Deployment
    apiVersion: apps/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    spec:
      replicas: 1
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          creationTimestamp: null
          labels: {app: web}
          annotations: {adapted.skewgate.io/sleep: '[{"at":["spec","containers","web","lifecycle","preStop"],"value":{"seconds":5}}]'}
        spec:
          containers:
          - name: web
            image: web:1
            resources: {}
            lifecycle:
              preStop:
                exec:
                  command: [sleep, '5']
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
          restartPolicy: Always
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
      strategy:
        type: RollingUpdate
        rollingUpdate: {maxUnavailable: 25%, maxSurge: 25%}
      revisionHistoryLimit: 10
      progressDeadlineSeconds: 600
- name: max-surge
  member: '1.18'
  resource: daemonsets
  by: create
  sent:
    apiVersion: apps/v1
    kind: DaemonSet
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      selector:
        matchLabels: {app: web}
      updateStrategy:
        type: RollingUpdate
        rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - {name: web, image: 'web:1'}
  stored:
    kind: DaemonSet
    apiVersion: apps/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {adapted.skewgate.io/maxSurge: '[{"at":["spec","updateStrategy","rollingUpdate"],"value":1}]',
        deprecated.daemonset.template.generation: '1'}
    spec:
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          creationTimestamp: null
          labels: {app: web}
        spec:
          containers:
          - name: web
            image: web:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
          restartPolicy: Always
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
      updateStrategy:
        type: RollingUpdate
        rollingUpdate: {maxUnavailable: 1}
      revisionHistoryLimit: 10
- name: end-port
  member: '1.16'
  resource: networkpolicies
  by: create
  sent:
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      podSelector: {}
      ingress:
      - ports:
        - {protocol: TCP, port: 8000, endPort: 8002}
        - {protocol: TCP, port: 443}
        - {protocol: UDP, port: 53, endPort: 54}
  stored:
    kind: NetworkPolicy
    apiVersion: networking.k8s.io/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {adapted.skewgate.io/endPort: '[{"at":["spec","ingress",0,"ports",0],"value":8002},{"at":["spec","ingress",0,"ports",2],"value":54}]'}
    spec:
      podSelector: {}
      ingress:
      - ports:
        - {protocol: TCP, port: 8000}
        - {protocol: TCP, port: 8001}
        - {protocol: TCP, port: 8002}
        - {protocol: TCP, port: 443}
        - {protocol: UDP, port: 53}
        - {protocol: UDP, port: 54}
      policyTypes: [Ingress]
- name: allow-lossy
  member: '1.16'
  resource: jobs
  by: create
  sent:
    apiVersion: batch/v1
    kind: Job
    metadata:
      name: web
      labels: {tier: front, stage: trial}
      annotations: {skewgate/allow-lossy: suspend}
    spec:
      suspend: true
      manualSelector: true
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - {name: web, image: 'web:1'}
          restartPolicy: Never
  stored:
    kind: Job
    apiVersion: batch/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {skewgate/allow-lossy: suspend}
    spec:
      parallelism: 1
      completions: 1
      backoffLimit: 6
      selector:
        matchLabels: {app: web}
      manualSelector: true
      template:
        metadata:
          creationTimestamp: null
          labels: {app: web}
        spec:
          containers:
          - name: web
            image: web:1
            resources: {}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
- name: cron-job
  member: '1.16'
  resource: cronjobs
  by: create
  sent:
    apiVersion: batch/v1
    kind: CronJob
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      schedule: 0 3 * * *
      timeZone: Europe/Berlin
      jobTemplate:
        spec:
          podReplacementPolicy: Failed
          template:
            metadata:
              labels: {app: web}
            spec:
              containers:
              - name: web
                image: web:1
                securityContext:
                  seccompProfile: {type: RuntimeDefault}
              restartPolicy: Never
              securityContext:
                seccompProfile: {type: RuntimeDefault}
  stored:
    kind: CronJob
    apiVersion: batch/v1beta1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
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
            metadata:
              creationTimestamp: null
              labels: {app: web}
              annotations: {adapted.skewgate.io/seccompProfile: '[{"at":["spec","containers","web","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/web":"runtime/default"}},{"at":["spec","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"seccomp.security.alpha.kubernetes.io/pod":"runtime/default"}}]',
                container.seccomp.security.alpha.kubernetes.io/web: runtime/default, seccomp.security.alpha.kubernetes.io/pod: runtime/default}
            spec:
              containers:
              - name: web
                image: web:1
                resources: {}
                terminationMessagePath: /dev/termination-log
                terminationMessagePolicy: File
                imagePullPolicy: IfNotPresent
                securityContext: {}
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
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    spec:
      schedule: 0 3 * * *
      concurrencyPolicy: Allow
      suspend: false
      jobTemplate:
        metadata: {creationTimestamp: null}
        spec:
          template:
            metadata:
              creationTimestamp: null
              labels: {app: web}
            spec:
              containers:
              - name: web
                image: web:1
                resources: {}
                terminationMessagePath: /dev/termination-log
                terminationMessagePolicy: File
                imagePullPolicy: IfNotPresent
                securityContext:
                  seccompProfile: {type: RuntimeDefault}
              restartPolicy: Never
              terminationGracePeriodSeconds: 30
              dnsPolicy: ClusterFirst
              securityContext:
                seccompProfile: {type: RuntimeDefault}
              schedulerName: default-scheduler
          podReplacementPolicy: Failed
      successfulJobsHistoryLimit: 3
      failedJobsHistoryLimit: 1
      timeZone: Europe/Berlin
- name: ingress-v1
  member: '1.16'
  resource: ingresses
  by: create
  sent:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      ingressClassName: nginx
      rules:
      - host: shop.example
        http:
          paths:
          - path: /cart
            pathType: Prefix
            backend:
              service:
                name: cart
                port: {name: http}
  stored:
    kind: Ingress
    apiVersion: networking.k8s.io/v1beta1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {carried.skewgate.io/spec.rules: '{"shop.example#1":{"http":{"paths":{"/cart#1":{"pathType":["Prefix"]}}}}}',
        kubernetes.io/ingress.class: nginx, moved.skewgate.io/spec.ingressClassName: the annotation kubernetes.io/ingress.class}
    spec:
      rules:
      - host: shop.example
        http:
          paths:
          - path: /cart
            backend: {serviceName: cart, servicePort: http}
  read:
    kind: Ingress
    apiVersion: networking.k8s.io/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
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
- name: ingress-v1beta1
  member: '1.34'
  resource: ingresses
  by: create
  sent:
    apiVersion: networking.k8s.io/v1beta1
    kind: Ingress
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      rules:
      - host: shop.example
        http:
          paths:
          - path: /cart
            backend: {serviceName: cart, servicePort: 80}
  stored:
    kind: Ingress
    apiVersion: networking.k8s.io/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {moved.skewgate.io/spec.rules: ImplementationSpecific stands for no pathType}
    spec:
      rules:
      - host: shop.example
        http:
          paths:
          - path: /cart
            pathType: ImplementationSpecific
            backend:
              service:
                name: cart
                port: {number: 80}
  read:
    kind: Ingress
    apiVersion: networking.k8s.io/v1beta1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    spec:
      rules:
      - host: shop.example
        http:
          paths:
          - path: /cart
            backend: {serviceName: cart, servicePort: 80}
- name: disruption-budget
  member: '1.18'
  resource: poddisruptionbudgets
  by: create
  sent:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      minAvailable: 1
      selector:
        matchLabels: {app: web}
      unhealthyPodEvictionPolicy: AlwaysAllow
  stored:
    kind: PodDisruptionBudget
    apiVersion: policy/v1beta1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {carried.skewgate.io/spec.unhealthyPodEvictionPolicy: '["AlwaysAllow"]'}
    spec:
      minAvailable: 1
      selector:
        matchLabels: {app: web}
  read:
    kind: PodDisruptionBudget
    apiVersion: policy/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    spec:
      minAvailable: 1
      selector:
        matchLabels: {app: web}
      unhealthyPodEvictionPolicy: AlwaysAllow
- name: autoscaler
  member: '1.16'
  resource: horizontalpodautoscalers
  by: create
  sent:
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
      maxReplicas: 5
      behavior:
        scaleDown: {stabilizationWindowSeconds: 60}
  stored:
    kind: HorizontalPodAutoscaler
    apiVersion: autoscaling/v2beta2
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {carried.skewgate.io/spec.behavior: '[{"scaleDown":{"stabilizationWindowSeconds":60}}]'}
    spec:
      scaleTargetRef: {kind: Deployment, name: web, apiVersion: apps/v1}
      minReplicas: 1
      maxReplicas: 5
      metrics:
      - type: Resource
        resource:
          name: cpu
          target: {type: Utilization, averageUtilization: 80}
  read:
    kind: HorizontalPodAutoscaler
    apiVersion: autoscaling/v2
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    spec:
      scaleTargetRef: {kind: Deployment, name: web, apiVersion: apps/v1}
      minReplicas: 1
      maxReplicas: 5
      metrics:
      - type: Resource
        resource:
          name: cpu
          target: {type: Utilization, averageUtilization: 80}
      behavior:
        scaleDown: {stabilizationWindowSeconds: 60}
- name: endpoint-slice-v1
  member: '1.18'
  resource: endpointslices
  by: create
  sent:
    apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    addressType: IPv4
    endpoints:
    - addresses: [192.0.2.1]
      nodeName: node-1
      zone: a
    ports:
    - {name: http, port: 80, protocol: TCP}
  stored:
    kind: EndpointSlice
    apiVersion: discovery.k8s.io/v1beta1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {moved.skewgate.io/endpoints: topology}
    addressType: IPv4
    endpoints:
    - addresses: [192.0.2.1]
      conditions: {}
      topology: {kubernetes.io/hostname: node-1, topology.kubernetes.io/zone: a}
    ports:
    - {name: http, protocol: TCP, port: 80}
  read:
    kind: EndpointSlice
    apiVersion: discovery.k8s.io/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    addressType: IPv4
    endpoints:
    - addresses: [192.0.2.1]
      conditions: {}
      nodeName: node-1
      zone: a
    ports:
    - {name: http, protocol: TCP, port: 80}
- name: endpoint-slice-v1beta1
  member: '1.34'
  resource: endpointslices
  by: create
  sent:
    apiVersion: discovery.k8s.io/v1beta1
    kind: EndpointSlice
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    addressType: IPv4
    endpoints:
    - addresses: [192.0.2.1]
      topology: {kubernetes.io/hostname: node-1, example.com/rack: r1}
    ports:
    - {name: http, port: 80, protocol: TCP}
  stored:
    kind: EndpointSlice
    apiVersion: discovery.k8s.io/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {carried.skewgate.io/endpoints: '{"192.0.2.1#1":{"deprecatedTopology":[{"example.com/rack":"r1"}]}}',
        moved.skewgate.io/endpoints: nodeName}
    addressType: IPv4
    endpoints:
    - addresses: [192.0.2.1]
      conditions: {}
      nodeName: node-1
    ports:
    - {name: http, protocol: TCP, port: 80}
  read:
    kind: EndpointSlice
    apiVersion: discovery.k8s.io/v1beta1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
    addressType: IPv4
    endpoints:
    - addresses: [192.0.2.1]
      conditions: {}
      topology: {example.com/rack: r1, kubernetes.io/hostname: node-1}
    ports:
    - {name: http, protocol: TCP, port: 80}
- name: definition-v1beta1
  member: '1.34'
  resource: customresourcedefinitions
  by: create
  sent:
    apiVersion: apiextensions.k8s.io/v1beta1
    kind: CustomResourceDefinition
    metadata:
      name: widgets.released.k8s.io
      labels: {tier: front, stage: trial}
    spec:
      group: released.k8s.io
      version: v1
      names: {plural: widgets, kind: Widget}
  stored:
    kind: CustomResourceDefinition
    apiVersion: apiextensions.k8s.io/v1
    metadata:
      name: widgets.released.k8s.io
      labels: {stage: trial, tier: front}
      annotations: {api-approved.kubernetes.io: 'unapproved, written as apiextensions.k8s.io/v1beta1',
        moved.skewgate.io/spec.group: needs the annotation api-approved.kubernetes.io, moved.skewgate.io/spec.preserveUnknownFields: x-kubernetes-preserve-unknown-fields
          throughout the schema}
    spec:
      group: released.k8s.io
      names: {plural: widgets, singular: widget, kind: Widget, listKind: WidgetList}
      scope: Namespaced
      versions:
      - name: v1
        served: true
        storage: true
        schema:
          openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
      conversion: {strategy: None}
  read:
    kind: CustomResourceDefinition
    apiVersion: apiextensions.k8s.io/v1beta1
    metadata:
      name: widgets.released.k8s.io
      labels: {stage: trial, tier: front}
    spec:
      group: released.k8s.io
      names: {plural: widgets, singular: widget, kind: Widget, listKind: WidgetList}
      scope: Namespaced
      versions:
      - {name: v1, served: true, storage: true}
      conversion: {strategy: None}
      preserveUnknownFields: true
      version: v1
- name: emulated-apply
  member: '1.15'
  resource: deployments
  by: apply
  sent:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    spec:
      selector:
        matchLabels: {app: web}
      replicas: 2
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - name: web
            image: web:1
            ports:
            - {containerPort: 80}
            resources:
              limits: {cpu: 0.5}
            securityContext:
              seccompProfile: {type: RuntimeDefault}
  stored:
    kind: Deployment
    apiVersion: apps/v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {applied.skewgate.io/4281d8b57cf3: '{".metadata.labels.stage":"814446f3443d",".metadata.labels.tier":"0f26fb408480",".spec.replicas":"d4735e3a265e",".spec.selector.matchLabels.app":"bde1489624c3",".spec.template.metadata.annotations.adapted.skewgate.io/seccompProfile":"953f08fe3597",".spec.template.metadata.annotations.container.seccomp.security.alpha.kubernetes.io/web":"2c0df5692bd8",".spec.template.metadata.labels.app":"bde1489624c3",".spec.template.spec.containers[name=\"web\"].image":"530f969e426a",".spec.template.spec.containers[name=\"web\"].name":"bde1489624c3",".spec.template.spec.containers[name=\"web\"].ports[containerPort=80].containerPort":"48449a14a4ff",".spec.template.spec.containers[name=\"web\"].ports[containerPort=80].protocol":"fdc3ab5692b8",".spec.template.spec.containers[name=\"web\"].resources.limits.cpu":"bdab4774e490"}'}
    spec:
      replicas: 2
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          creationTimestamp: null
          labels: {app: web}
          annotations: {adapted.skewgate.io/seccompProfile: '[{"at":["spec","containers","web","securityContext"],"value":{"type":"RuntimeDefault"},"annotations":{"container.seccomp.security.alpha.kubernetes.io/web":"runtime/default"}}]',
            container.seccomp.security.alpha.kubernetes.io/web: runtime/default}
        spec:
          containers:
          - name: web
            image: web:1
            ports:
            - {containerPort: 80, protocol: TCP}
            resources:
              limits: {cpu: 500m}
            terminationMessagePath: /dev/termination-log
            terminationMessagePolicy: File
            imagePullPolicy: IfNotPresent
            securityContext: {}
          restartPolicy: Always
          terminationGracePeriodSeconds: 30
          dnsPolicy: ClusterFirst
          securityContext: {}
          schedulerName: default-scheduler
      strategy:
        type: RollingUpdate
        rollingUpdate: {maxUnavailable: 25%, maxSurge: 25%}
      revisionHistoryLimit: 10
      progressDeadlineSeconds: 600
- name: emulated-apply-secret
  member: '1.15'
  resource: secrets
  by: apply
  sent:
    apiVersion: v1
    kind: Secret
    metadata:
      name: web
      labels: {tier: front, stage: trial}
    data: {user: YWRtaW4=, pin: MTIzNA==}
  stored:
    kind: Secret
    apiVersion: v1
    metadata:
      name: web
      labels: {stage: trial, tier: front}
      annotations: {applied.skewgate.io/4281d8b57cf3: '{".data.pin":"421b22546fda",".data.user":"83c69a468010",".metadata.labels.stage":"814446f3443d",".metadata.labels.tier":"0f26fb408480"}'}
    data: {pin: MTIzNA==, user: YWRtaW4=}
    type: Opaque
