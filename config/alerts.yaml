# Prometheus alert rules for skewgate. List this file under rule_files, or put `groups` in the spec
# of a PrometheusRule. Only SkewgateDown depends on the job's name.
groups:
  - name: skewgate
    rules:
      - alert: SkewgateDown
        expr: up{job=~".*skewgate.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer on its admin port."

      - alert: SkewgateNotReady
        expr: skewgate_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready."
          description: Its /readyz says why.

      - alert: SkewgateReloadFailed
        expr: skewgate_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs on its previous configuration."
          description: It would not start again with these files. `skewgate check` shows the fault.

      - alert: SkewgateFileUnusable
        expr: skewgate_stale_files > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps the last good contents of a file that is now bad."
          description: "`skewgate status` names the certificate, key or token."

      - alert: SkewgateCallersRefused
        expr: increase(skewgate_refused_connections_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns connections away."
          description: Raise limits.maxConnections and the limit on open files, or add a replica.

      - alert: SkewgateLogLinesDropped
        expr: increase(skewgate_dropped_log_lines_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops log lines, since stderr is not read fast enough."

  - name: skewgate-members
    rules:
      - alert: SkewgateClusterDown
        expr: max without (server) (skewgate_endpoint_up) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No endpoint of {{ $labels.cluster }} is well."
          description: "`skewgate status` has the error, and `skewgate probe` the entry that works."

      - alert: SkewgateEndpointDown
        expr: >-
          skewgate_endpoint_up == 0
          and ignoring (server) max without (server) (skewgate_endpoint_up) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} is served without {{ $labels.server }}."

      - alert: SkewgateRequestsFailing
        expr: >-
          sum without (verb, code) (rate(skewgate_requests_total{cluster!="", code=~"50[234]"}[5m]))
          / sum without (verb, code) (rate(skewgate_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.cluster }} fail."

      - alert: SkewgateOverloaded
        expr: rate(skewgate_failures_total{cause="overload"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests to {{ $labels.cluster }} are over its limits."

      - alert: SkewgateClusterRejected
        expr: skewgate_rejected_clusters > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of Karmada's clusters are not served."
          description: "`skewgate status` says why."

      - alert: SkewgateKarmadaOutOfSync
        expr: skewgate_karmada_synced == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not hear of changes to Karmada's clusters."

  - name: skewgate-certificates
    rules:
      - alert: SkewgateCertificateExpiring
        expr: skewgate_certificate_info{state="expiring"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} certificate {{ $labels.subject }} {{ $labels.reason }}."
          description: "It comes from {{ $labels.source }}."

      - alert: SkewgateCertificateExpiresToday
        expr: >-
          skewgate_certificate_expiry_timestamp_seconds - time() < 86400
          and ignoring (state, reason) skewgate_certificate_info{state="expiring"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subject }} expires in {{ $value | humanizeDuration }}."
          description: "It comes from {{ $labels.source }}."

      # Bundles of CAs often keep one that has expired, so those are left to the alerts above.
      - alert: SkewgateCertificateUnusable
        expr: >-
          skewgate_certificate_info{state=~"expired|notYetValid|unusable|rejected", role!~".*CA"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.role }} certificate of {{ $labels.source }} cannot be used."
          description: "{{ $labels.reason }}"
