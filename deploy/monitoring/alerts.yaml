# Expects the workers to be scraped under the job name "duecast".
groups:
  - name: duecast
    rules:
      - alert: DuecastNoWorker
        expr: absent(up{job="duecast"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker is running. Read the last log lines of the one that stopped.

      - alert: DuecastStalled
        expr: duecast_lag_records > 0 and rate(duecast_events_total[2m]) == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has a backlog and scores nothing."

      - alert: DuecastServerOutage
        expr: rate(duecast_outages_total[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} keeps losing Kafka, Cassandra or Triton. Its log says which."

      - alert: DuecastFallingBehind
        expr: duecast_lag_records > 10000 and deriv(duecast_lag_records[10m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The backlog of {{ $labels.instance }} keeps growing. Add workers."

      - alert: DuecastSlowScores
        expr: histogram_quantile(0.99, sum by (le) (rate(duecast_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One score in a hundred takes over a second.

      - alert: DuecastDeadLetters
        expr: sum(increase(duecast_dead_letters_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Records were refused and count in no score. See `duecast dead-letters`.

      - alert: DuecastScoresShifted
        expr: >-
          abs(
            sum(rate(duecast_score_sum[1h])) / sum(rate(duecast_score_count[1h]))
            - sum(rate(duecast_score_sum[1h] offset 1d)) / sum(rate(duecast_score_count[1h] offset 1d))
          ) > 100
          and sum(increase(duecast_score_count[1h])) > 100
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The mean score moved by over 100 in a day. Check the repayments feed and the model.
