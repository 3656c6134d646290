# Each alert is quiet first and fires later.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: one worker down is quiet, both is not
    interval: 1m
    input_series:
      - series: up{job="duecast", instance="a"}
        values: 0x20
      - series: up{job="duecast", instance="b"}
        values: 1x9 0x10
    alert_rule_test:
      - { alertname: DuecastNoWorker, eval_time: 9m, exp_alerts: [] }
      - alertname: DuecastNoWorker
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No worker is running. Read the last log lines of the one that stopped.

  - name: an idle worker is quiet until it has a backlog
    interval: 1m
    input_series:
      - series: duecast_lag_records{instance="a"}
        values: 0x9 50x10
      - series: duecast_events_total{instance="a"}
        values: 7x20
    alert_rule_test:
      - { alertname: DuecastStalled, eval_time: 9m, exp_alerts: [] }
      - alertname: DuecastStalled
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a has a backlog and scores nothing.

  - name: a single outage is quiet, a lasting one is not
    interval: 1m
    input_series:
      - series: duecast_outages_total{instance="a"}
        values: 0 1x9 2+30x10
    alert_rule_test:
      - { alertname: DuecastServerOutage, eval_time: 4m, exp_alerts: [] }
      - alertname: DuecastServerOutage
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a keeps losing Kafka, Cassandra or Triton. Its log says which.

  - name: a shrinking backlog is quiet, a growing one is not
    interval: 1m
    input_series:
      - series: duecast_lag_records{instance="a"}
        values: 90000-1000x20 70000+1000x30
    alert_rule_test:
      - { alertname: DuecastFallingBehind, eval_time: 20m, exp_alerts: [] }
      - alertname: DuecastFallingBehind
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: The backlog of a keeps growing. Add workers.

  - name: scores turn slow
    interval: 1m
    input_series:
      - series: duecast_latency_seconds_bucket{le="1"}
        values: 0+100x15 1500x20
      - series: duecast_latency_seconds_bucket{le="5"}
        values: 0+100x36
      - series: duecast_latency_seconds_bucket{le="+Inf"}
        values: 0+100x36
    alert_rule_test:
      - { alertname: DuecastSlowScores, eval_time: 15m, exp_alerts: [] }
      - alertname: DuecastSlowScores
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: One score in a hundred takes over a second.

  - name: a single dead letter
    interval: 1m
    input_series:
      - series: duecast_dead_letters_total{instance="a"}
        values: 0x5 1x5
    alert_rule_test:
      - { alertname: DuecastDeadLetters, eval_time: 5m, exp_alerts: [] }
      - alertname: DuecastDeadLetters
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Records were refused and count in no score. See `duecast dead-letters`.

  - name: the mean score falls from 700 to 500
    interval: 10m
    input_series:
      - series: duecast_score_count
        values: 0+100x180
      - series: duecast_score_sum
        values: 0+70000x162 11390000+50000x17
    alert_rule_test:
      - { alertname: DuecastScoresShifted, eval_time: 27h, exp_alerts: [] }
      - alertname: DuecastScoresShifted
        eval_time: 29h
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The mean score moved by over 100 in a day. Check the repayments feed and the model.
