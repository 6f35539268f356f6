# Prometheus rules for the metrics of --metrics-file.
groups:
  - name: oldflame
    rules:
      - alert: OldflameStopped
        expr: time() - oldflame_last_window_timestamp_seconds > 1500
        labels: {severity: warning}
        annotations:
          summary: oldflame has stored no profile for 25 minutes; run oldflame status
      - alert: OldflameLostWindow
        expr: increase(oldflame_lost_windows_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: oldflame has lost a window; see its log
      - alert: OldflameBackendDown
        expr: oldflame_spool_oldest_age_seconds > 1800
        labels: {severity: warning}
        annotations:
          summary: Profiles have waited for half an hour, and Pyroscope refuses them after one; run oldflame status
      - alert: OldflameMissedDelivery
        expr: increase(oldflame_deliveries_total{result!="delivered"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A backend has missed a profile; see the log of oldflame
      - alert: OldflameCostly
        expr: sum without (process) (rate(oldflame_cpu_seconds_total[30m])) > 0.02
        labels: {severity: warning}
        annotations:
          summary: oldflame takes over 2% of a CPU; set max-cpu, or lower frequency
