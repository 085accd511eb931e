# Prometheus rules for nearwise's monitors. Check them with: promtool test rules alerts.test.yml
# Every worker reports every monitor, so `max by (monitor)` makes one alert of each.
# A shelved monitor raises none, and one whose machine is off is not expected to have readings.
groups:
  - name: nearwise
    rules:
      - alert: NearwiseAlarm
        expr: |
          max by (monitor) (nearwise_monitor_unacknowledged) == 1
          unless max by (monitor) (nearwise_monitor_shelved) == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.monitor }} has an open alarm that nobody has acknowledged."

      # NearwiseAlarm is already firing if nobody acknowledged the alarm, so this one pages anew.
      - alert: NearwiseAlarmWorse
        expr: |
          max by (monitor) (nearwise_monitor_worsenings)
            > min by (monitor) (min_over_time(nearwise_monitor_worsenings[10m]))
          and max by (monitor) (nearwise_monitor_unacknowledged) == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.monitor }} has an alarm that has got much worse, or has a new cause."

      - alert: NearwiseDrift
        expr: max by (monitor) (nearwise_monitor_unacknowledged_drift) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }} has drifted from its baseline. Mend the cause, or accept it."

      - alert: NearwiseBriefAlarm
        expr: |
          max by (monitor) (nearwise_monitor_alarms)
            > max by (monitor) (nearwise_monitor_alarms offset 5m)
          unless max by (monitor) (max_over_time(nearwise_monitor_state{state="alarm"}[6m])) == 1
          unless max by (monitor) (nearwise_monitor_shelved) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }} had an alarm that opened and closed between two scrapes."

      # A monitor without a limit has no baseline, and is not watching anything yet.
      - alert: NearwiseReadingsStopped
        expr: |
          min by (monitor) (nearwise_monitor_reading_age_seconds)
            > clamp_min(10 * max by (monitor) (nearwise_monitor_period_seconds), 300)
          and max by (monitor) (nearwise_monitor_limit)
          unless max by (monitor) (nearwise_monitor_state{state="off"}) == 1
          unless max by (monitor) (nearwise_monitor_shelved) == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.monitor }} is blind: its readings have stopped."

      - alert: NearwiseNoData
        expr: |
          max by (monitor) (nearwise_monitor_state{state="no_data"}) == 1
          and max by (monitor) (nearwise_monitor_missing_tags) > 0
          unless max by (monitor) (nearwise_monitor_shelved) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.monitor }} is blind: most of its tags are missing or frozen."

      - alert: NearwiseTagsMissing
        expr: |
          max by (monitor) (nearwise_monitor_missing_tags) > 0
          unless max by (monitor) (nearwise_monitor_state{state=~"no_data|off"}) == 1
          unless max by (monitor) (nearwise_monitor_shelved) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }} scores without {{ $value }} missing or frozen tags."

      - alert: NearwiseNoticesFailing
        expr: max by (receiver, service) (nearwise_receiver_failures) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Notices do not reach receiver {{ $labels.receiver }} ({{ $labels.service }})."

      - alert: NearwiseStoreUnreachable
        expr: nearwise_store_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The worker {{ $labels.instance }} cannot reach its store."

      # Monitors keep every reading unless they have `retention_days`. PostgreSQL does not tell
      # how much room it has, so set this bound to suit its disk.
      - alert: NearwiseStoreLarge
        expr: max(nearwise_store_bytes) > 50e9 unless max(nearwise_store_free_bytes)
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The store has grown to {{ $value | humanize }}B."

      - alert: NearwiseStoreFilling
        expr: |
          nearwise_store_free_bytes < 100e6
          or nearwise_store_free_bytes < 7 * 86400 * deriv(nearwise_store_bytes[1d])
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The disk of {{ $labels.instance }} is full, or the store will fill it in a week."

      - alert: NearwiseWorkerDown
        expr: up == 0 and on (job, instance) last_over_time(nearwise_store_up[1d])
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The worker {{ $labels.instance }} does not answer."

      - alert: NearwiseDown
        expr: absent(nearwise_store_up == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No nearwise worker is up and reaches its store, so no other alert can fire.
