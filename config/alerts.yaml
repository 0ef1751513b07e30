# Prometheus alert rules for skewgate. List this file under rule_files, or put `groups` in the spec
# of a PrometheusRule. Only SkewgateDown depends on the job's name.
groups:
  - name: skewgate
    rules:
      - alert: SkewgateDown
        # A pod that is gone leaves no series behind, so `== 0` alone would be silent.
        expr: >-
          up{job=~".*skewgate.*"} == 0
          or (absent(up{job=~".*skewgate.*"}) and on () absent(skewgate_build_info))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ with $labels.instance }}{{ . }} does not answer on its admin port.{{ else -}}
            No skewgate is running, or none is scraped.{{ end }}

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
        # increase() misses a burst that comes before the first scrape of a series.
        expr: >-
          increase(skewgate_refused_connections_total[5m]) > 0
          or (skewgate_refused_connections_total > 0
              unless last_over_time(skewgate_refused_connections_total[1h] offset 5m))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses connections."
          description: Raise limits.maxConnections and the limit on open files, or add a replica.

      - alert: SkewgateLogLinesDropped
        expr: >-
          increase(skewgate_dropped_log_lines_total[10m]) > 0
          or (skewgate_dropped_log_lines_total > 0
              unless last_over_time(skewgate_dropped_log_lines_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops log lines, since stderr is not read fast enough."

      # Dropping cached data is routine, so only the steps that a caller notices count.
      - alert: SkewgateMemoryShedding
        expr: >-
          increase(skewgate_memory_shed_total{step=~"ended|refused"}[10m]) > 0
          or (skewgate_memory_shed_total{step=~"ended|refused"} > 0
              unless last_over_time(skewgate_memory_shed_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} is short of memory, and has {{ $labels.step }} requests to
            {{ $labels.cluster }}.
          description: Find the caller that stalls, or raise the memory limit and limits.memoryBytes.

  - name: skewgate-members
    rules:
      - alert: SkewgateClusterDown
        expr: max without (server) (skewgate_endpoint_up) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No endpoint of {{ $labels.cluster }} is healthy."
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
          summary: "{{ $value }} clusters cannot be served."
          description: "`skewgate status` says why."

      - alert: SkewgateKarmadaOutOfSync
        expr: skewgate_karmada_synced == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not following changes to Karmada's clusters."

      - alert: SkewgateKarmadaProblem
        expr: max by (job, cluster, code) (skewgate_karmada_problems) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.cluster "The gateway" }} has the problem {{ $labels.code }}.'
          description: "`skewgate status` and `skewgate karmada doctor` print the fix."

      - alert: SkewgateAuditFindings
        expr: >-
          max by (job, cluster, finding)
            (skewgate_audit_findings{finding=~"stale|refusedWorks|strandedReplicas|unread"}) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The audit of {{ $labels.cluster }} counts {{ $labels.finding }}: {{ $value }}."
          description: "`skewgate audit` names each object and its fix."

      - alert: SkewgateWritesLoseFields
        expr: >-
          increase(skewgate_write_verdicts_total{verdict=~"lossy|refused"}[30m]) > 0
          or (skewgate_write_verdicts_total{verdict=~"lossy|refused"} > 0
              unless last_over_time(skewgate_write_verdicts_total[1h] offset 30m))
        labels: {severity: info}
        annotations:
          summary: "Writes to {{ $labels.cluster }} are {{ $labels.verdict }}: it lacks a field."
          description: "`skewgate status` names the objects and the fields."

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
