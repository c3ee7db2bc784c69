# Prometheus alert rules. docs/monitoring.md says what to do for each.
# `run` and `serve` both export the learner's figures, so `max by (bandit)` makes them one alert.
groups:
  - name: stream-bandit
    rules:
      - alert: BanditLearnerStalled
        expr: max by (bandit) (stream_bandit_learner_stalled) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The learner of {{ $labels.bandit }} has fallen silent."
      - alert: BanditNoLearner
        expr: |
          max by (bandit) (max_over_time(stream_bandit_stage_active{stage="learner"}[1d]))
          unless max by (bandit) (stream_bandit_stage_active{stage="learner"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker is the learner of {{ $labels.bandit }}."
      - alert: BanditWorkerUnhealthy
        expr: stream_bandit_worker_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The worker {{ $labels.instance }} of {{ $labels.bandit }} fails its health check."
      - alert: BanditHoldingBack
        expr: max by (bandit) (stream_bandit_holding_back) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The rewards of {{ $labels.bandit }} match no impression."
      - alert: BanditNoRewards
        expr: max by (bandit) (stream_bandit_rewards_missing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.bandit }} is learning without rewards."
      - alert: BanditLagging
        expr: max by (bandit) (stream_bandit_lag_seconds) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The learner of {{ $labels.bandit }} is {{ $value | humanizeDuration }} behind."
      - alert: BanditLateRewards
        expr: |
          max by (bandit) (increase(stream_bandit_late_rewards_total[10m]))
          > 0.02 * max by (bandit) (increase(stream_bandit_rewards_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 2% of the rewards of {{ $labels.bandit }} miss the window."
      - alert: BanditOrphanRewards
        expr: |
          max by (bandit) (increase(stream_bandit_orphan_rewards_total[10m]))
          > 0.1 * max by (bandit) (increase(stream_bandit_rewards_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of the rewards of {{ $labels.bandit }} match no impression."
      - alert: BanditRejectedEvents
        expr: |
          max by (bandit) (increase(stream_bandit_rejected_total[10m]))
          > 0.01 * (
            max by (bandit) (increase(stream_bandit_examples_total[10m]))
            + max by (bandit) (increase(stream_bandit_rewards_total[10m]))
            + max by (bandit) (increase(stream_bandit_rejected_total[10m]))
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the records of {{ $labels.bandit }} are rejected."
      - alert: BanditDrift
        expr: time() - max by (bandit) (stream_bandit_last_drift_timestamp_seconds) < 3600
        labels: {severity: info}
        annotations:
          summary: "The rewards of {{ $labels.bandit }} have moved away from the forecast."
      - alert: BanditGateHolding
        expr: max by (bandit) (stream_bandit_gate_holding) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The gate holds back the newest policy of {{ $labels.bandit }}."
      - alert: BanditPinnedForLong
        expr: stream_bandit_serve_policy_pinned == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has served a pinned version for a day."
      - alert: BanditServeWithoutBroker
        expr: stream_bandit_serve_broker_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Kafka."
      - alert: BanditDecisionsNotLogged
        expr: increase(stream_bandit_serve_unlogged_decisions_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} made decisions that it could not log."
