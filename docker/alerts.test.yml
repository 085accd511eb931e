# One sample a minute: `1x9` is ten ones, and `0+60x9` counts up by 60.
rule_files: [alerts.yml]
tests:
  - name: An alarm pages once for two workers, until it is acknowledged
    interval: 1m
    input_series:
      - { series: 'nearwise_monitor_unacknowledged{monitor="pump",instance="a"}', values: 0 1 1 0 }
      - { series: 'nearwise_monitor_unacknowledged{monitor="pump",instance="b"}', values: 0 1 1 0 }
    alert_rule_test:
      - { alertname: NearwiseAlarm, eval_time: 0m }
      - alertname: NearwiseAlarm
        eval_time: 1m
        exp_alerts:
          - exp_labels: { monitor: pump, severity: critical }
            exp_annotations: { summary: pump has an open alarm that nobody has acknowledged. }
      - { alertname: NearwiseAlarm, eval_time: 3m }

  - name: An alarm that gets worse pages again for ten minutes, and a drift only warns
    interval: 1m
    input_series:
      - { series: 'nearwise_monitor_unacknowledged{monitor="pump"}', values: 1x20 }
      - { series: 'nearwise_monitor_worsenings{monitor="pump"}', values: 0x4 1x15 }
      - { series: 'nearwise_monitor_unacknowledged_drift{monitor="fan"}', values: 0 1 0 }
    alert_rule_test:
      - { alertname: NearwiseAlarmWorse, eval_time: 4m }
      - alertname: NearwiseAlarmWorse
        eval_time: 5m
        exp_alerts:
          - exp_labels: { monitor: pump, severity: critical }
            exp_annotations: { summary: "pump has an alarm that has got much worse, or has a new cause." }
      - { alertname: NearwiseAlarmWorse, eval_time: 16m }
      - alertname: NearwiseDrift
        eval_time: 1m
        exp_alerts:
          - exp_labels: { monitor: fan, severity: warning }
            exp_annotations: { summary: "fan has drifted from its baseline. Mend the cause, or accept it." }
      - { alertname: NearwiseDrift, eval_time: 2m }

  - name: Only an alarm that no scrape saw is brief
    interval: 1m
    input_series:
      - { series: 'nearwise_monitor_alarms{monitor="pump"}', values: 0x5 1x9 }
      - { series: 'nearwise_monitor_state{monitor="pump",state="alarm"}', values: 0x15 }
      - { series: 'nearwise_monitor_alarms{monitor="fan"}', values: 0x5 1x9 }
      - { series: 'nearwise_monitor_state{monitor="fan",state="alarm"}', values: 0x5 1 0x8 }
    alert_rule_test:
      - alertname: NearwiseBriefAlarm
        eval_time: 10m
        exp_alerts:
          - exp_labels: { monitor: pump, severity: warning }
            exp_annotations:
              summary: pump had an alarm that opened and closed between two scrapes.
      - { alertname: NearwiseBriefAlarm, eval_time: 12m }

  - name: Readings have stopped after ten periods, and five minutes at least
    interval: 1m
    input_series:
      - { series: 'nearwise_monitor_reading_age_seconds{monitor="pump"}', values: 0+60x9 }
      - { series: 'nearwise_monitor_period_seconds{monitor="pump"}', values: 1x9 }
      - { series: 'nearwise_monitor_limit{monitor="pump"}', values: 17x9 }
      - { series: 'nearwise_monitor_reading_age_seconds{monitor="slow"}', values: 0+60x9 }
      - { series: 'nearwise_monitor_period_seconds{monitor="slow"}', values: 180x9 }
      - { series: 'nearwise_monitor_limit{monitor="slow"}', values: 17x9 }
      - { series: 'nearwise_monitor_reading_age_seconds{monitor="new"}', values: 0+60x9 }
      - { series: 'nearwise_monitor_period_seconds{monitor="new"}', values: 1x9 }
    alert_rule_test:
      - { alertname: NearwiseReadingsStopped, eval_time: 5m }
      - alertname: NearwiseReadingsStopped
        eval_time: 6m
        exp_alerts:
          - exp_labels: { monitor: pump, severity: critical }
            exp_annotations: { summary: "pump is blind: its readings have stopped." }

  - name: Most tags missing, a few missing, and a new baseline that awaits its first reading
    interval: 1m
    input_series:
      - { series: 'nearwise_monitor_state{monitor="pump",state="no_data"}', values: 1x30 }
      - { series: 'nearwise_monitor_missing_tags{monitor="pump"}', values: 9x30 }
      - { series: 'nearwise_monitor_state{monitor="fan",state="no_data"}', values: 0x30 }
      - { series: 'nearwise_monitor_missing_tags{monitor="fan"}', values: 2x30 }
      - { series: 'nearwise_monitor_state{monitor="new",state="no_data"}', values: 1x30 }
      - { series: 'nearwise_monitor_missing_tags{monitor="new"}', values: 0x30 }
    alert_rule_test:
      - { alertname: NearwiseNoData, eval_time: 4m }
      - alertname: NearwiseNoData
        eval_time: 5m
        exp_alerts:
          - exp_labels: { monitor: pump, severity: critical }
            exp_annotations: { summary: "pump is blind: most of its tags are missing or frozen." }
      - { alertname: NearwiseTagsMissing, eval_time: 29m }
      - alertname: NearwiseTagsMissing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { monitor: fan, severity: warning }
            exp_annotations: { summary: fan scores without 2 missing or frozen tags. }

  - name: A shelved monitor is silent until its time is up, and one that is off may send nothing
    interval: 1m
    input_series:
      - { series: 'nearwise_monitor_shelved{monitor="pump"}', values: 1x35 0x5 }
      - { series: 'nearwise_monitor_unacknowledged{monitor="pump"}', values: 1x40 }
      - { series: 'nearwise_monitor_alarms{monitor="pump"}', values: 0+1x40 }
      - { series: 'nearwise_monitor_missing_tags{monitor="pump"}', values: 2x40 }
      - { series: 'nearwise_monitor_reading_age_seconds{monitor="pump"}', values: 0+60x40 }
      - { series: 'nearwise_monitor_period_seconds{monitor="pump"}', values: 1x40 }
      - { series: 'nearwise_monitor_limit{monitor="pump"}', values: 17x40 }
      - { series: 'nearwise_monitor_shelved{monitor="blind"}', values: 1x40 }
      - { series: 'nearwise_monitor_state{monitor="blind",state="no_data"}', values: 1x40 }
      - { series: 'nearwise_monitor_missing_tags{monitor="blind"}', values: 9x40 }
      - { series: 'nearwise_monitor_state{monitor="fan",state="off"}', values: 1x40 }
      - { series: 'nearwise_monitor_missing_tags{monitor="fan"}', values: 2x40 }
      - { series: 'nearwise_monitor_reading_age_seconds{monitor="fan"}', values: 0+60x40 }
      - { series: 'nearwise_monitor_period_seconds{monitor="fan"}', values: 1x40 }
      - { series: 'nearwise_monitor_limit{monitor="fan"}', values: 17x40 }
    alert_rule_test:
      - { alertname: NearwiseAlarm, eval_time: 35m }
      - { alertname: NearwiseBriefAlarm, eval_time: 35m }
      - { alertname: NearwiseNoData, eval_time: 35m }
      - { alertname: NearwiseTagsMissing, eval_time: 35m }
      - { alertname: NearwiseReadingsStopped, eval_time: 35m }
      - alertname: NearwiseReadingsStopped
        eval_time: 36m
        exp_alerts:
          - exp_labels: { monitor: pump, severity: critical }
            exp_annotations: { summary: "pump is blind: its readings have stopped." }

  - name: Each worker that has lost its store, or is gone, is named
    interval: 1m
    input_series:
      - { series: 'nearwise_store_up{instance="a"}', values: 1 0x9 }
      - { series: 'nearwise_store_up{instance="b"}', values: 1 stale }
      - { series: 'up{instance="b"}', values: 1 0x9 }
      - { series: 'nearwise_store_up{instance="c"}', values: 1x10 }
      - { series: 'up{instance="printer"}', values: 0x10 }
    alert_rule_test:
      - { alertname: NearwiseStoreUnreachable, eval_time: 2m }
      - alertname: NearwiseStoreUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: The worker a cannot reach its store. }
      - alertname: NearwiseWorkerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { instance: b, severity: warning }
            exp_annotations: { summary: The worker b does not answer. }

  - name: One sound worker is enough
    interval: 1m
    input_series:
      - { series: 'nearwise_store_up{instance="a"}', values: 1 0x9 }
      - { series: 'nearwise_store_up{instance="b"}', values: 1x4 stale }
    alert_rule_test:
      - { alertname: NearwiseDown, eval_time: 6m }
      - alertname: NearwiseDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No nearwise worker is up and reaches its store, so no other alert can fire.

  - name: A store whose room is unknown is watched by its size
    interval: 1m
    input_series:
      - { series: 'nearwise_store_bytes{instance="a"}', values: 40e9x60 60e9x90 }
      - { series: 'nearwise_store_bytes{instance="b"}', values: 40e9x60 60e9x90 }
    alert_rule_test:
      - { alertname: NearwiseStoreLarge, eval_time: 110m }
      - alertname: NearwiseStoreLarge
        eval_time: 130m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: The store has grown to 60GB. }

  - name: A disk is filling if it is nearly full, or has room for less than a week
    interval: 1m
    input_series:
      - { series: 'nearwise_store_bytes{instance="fast"}', values: 60e9+1e6x90 }
      - { series: 'nearwise_store_free_bytes{instance="fast"}', values: 5e9-1e6x90 }
      - { series: 'nearwise_store_bytes{instance="slow"}', values: 60e9+1e4x90 }
      - { series: 'nearwise_store_free_bytes{instance="slow"}', values: 5e9-1e4x90 }
      - { series: 'nearwise_store_bytes{instance="full"}', values: 1e9x90 }
      - { series: 'nearwise_store_free_bytes{instance="full"}', values: 1e7x90 }
    alert_rule_test:
      - { alertname: NearwiseStoreLarge, eval_time: 80m }
      - alertname: NearwiseStoreFilling
        eval_time: 80m
        exp_alerts:
          - exp_labels: { instance: fast, severity: warning }
            exp_annotations:
              summary: The disk of fast is full, or the store will fill it in a week.
          - exp_labels: { instance: full, severity: warning }
            exp_annotations:
              summary: The disk of full is full, or the store will fill it in a week.

  - name: A receiver has to fail for five minutes
    interval: 1m
    input_series:
      - { series: 'nearwise_receiver_failures{receiver="1",service="JSON"}', values: 0 3 0x8 }
      - { series: 'nearwise_receiver_failures{receiver="2",service="Slack"}', values: 0+1x9 }
    alert_rule_test:
      - { alertname: NearwiseNoticesFailing, eval_time: 5m }
      - alertname: NearwiseNoticesFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { receiver: "2", service: Slack, severity: critical }
            exp_annotations: { summary: Notices do not reach receiver 2 (Slack). }
