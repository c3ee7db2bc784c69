# For `promtool test rules`.
rule_files: [../../deploy/alerts.yml]
tests:
  - name: a healthy bandit with a standby raises nothing
    interval: 1m
    input_series:
      - {series: 'stream_bandit_stage_active{bandit="shop",stage="learner",instance="a"}', values: 1x30}
      - {series: 'stream_bandit_stage_active{bandit="shop",stage="learner",instance="b"}', values: 0x30}
      - {series: 'stream_bandit_examples_total{bandit="shop"}', values: 0+10000x30}
      - {series: 'stream_bandit_rewards_total{bandit="shop"}', values: 0+1000x30}
      - {series: 'stream_bandit_late_rewards_total{bandit="shop"}', values: 0+10x30}
      - {series: 'stream_bandit_orphan_rewards_total{bandit="shop"}', values: 0+10x30}
      - {series: 'stream_bandit_rejected_total{bandit="shop"}', values: 0+10x30}
      - {series: 'stream_bandit_lag_seconds{bandit="shop"}', values: 0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
  - name: a learner that vanishes is missed
    interval: 1m
    input_series:
      - {series: 'stream_bandit_stage_active{bandit="shop",stage="learner"}', values: 1x5 stale}
    alert_rule_test:
      - eval_time: 15m
        alertname: BanditNoLearner
        exp_alerts:
          - exp_labels: {bandit: shop, severity: critical}
            exp_annotations: {summary: No worker is the learner of shop.}
  - name: refusals alert once, however many processes report them
    interval: 1m
    input_series:
      - {series: 'stream_bandit_examples_total{bandit="shop",instance="a"}', values: 0+10000x30}
      - {series: 'stream_bandit_rewards_total{bandit="shop",instance="a"}', values: 0+1000x30}
      - {series: 'stream_bandit_late_rewards_total{bandit="shop",instance="a"}', values: 0+50x30}
      - {series: 'stream_bandit_late_rewards_total{bandit="shop",instance="b"}', values: 0+50x30}
      - {series: 'stream_bandit_orphan_rewards_total{bandit="shop",instance="a"}', values: 0+200x30}
      - {series: 'stream_bandit_rejected_total{bandit="shop",instance="a"}', values: 0+200x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="BanditLateRewards"}', value: 1}
          - {labels: '{alertname="BanditOrphanRewards"}', value: 1}
          - {labels: '{alertname="BanditRejectedEvents"}', value: 1}
