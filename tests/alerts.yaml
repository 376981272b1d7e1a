# For `promtool test rules`: the alerts whose expressions are more than a threshold.
rule_files: [../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a standby is no alarm, and the lack of a leader is
    interval: 1m
    input_series:
      - series: 'bothy_scheduler_can_save{instance="a"}'
        values: 1 1 1 1 0 0 0 0
      - series: 'bothy_scheduler_can_save{instance="b"}'
        values: 0x7
    alert_rule_test:
      - {eval_time: 3m, alertname: BothyNoScheduler, exp_alerts: []}
      - eval_time: 6m
        alertname: BothyNoScheduler
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No scheduler leads, or it cannot reach Redis or the store
              runbook: operations.md#redis-is-lost
  - name: routes fail at 4% and then at 10%
    interval: 1m
    input_series:
      - series: 'bothy_route_requests_total{status="2xx"}'
        values: 0+100x40
      - series: bothy_route_failures_total
        values: 0+4x19 86+10x20
    alert_rule_test:
      - {eval_time: 19m, alertname: BothyRoutesFail, exp_alerts: []}
      - eval_time: 35m
        alertname: BothyRoutesFail
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 5% of requests to routes reach no workspace
              runbook: operations.md#a-node-is-lost
