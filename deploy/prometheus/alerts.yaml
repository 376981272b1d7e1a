groups:
  - name: bothy
    rules:
      - alert: BothyProgramDown
        expr: up{job="bothy"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          runbook: "operations.md#a-program-or-a-control-machine-is-lost"

      - alert: BothyNoScheduler
        expr: absent(bothy_scheduler_can_save == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No scheduler leads, or it cannot reach Redis or the store"
          runbook: "operations.md#redis-is-lost"

      - alert: BothyNoBilling
        expr: absent(bothy_billing_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No billing leads, so usage waits on the nodes and budgets do not bind"
          runbook: "operations.md#a-program-or-a-control-machine-is-lost"

      - alert: BothyNodeLost
        expr: bothy_nodes{state="unreachable"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes do not answer"
          runbook: "operations.md#a-node-is-lost"

      - alert: BothyWorkspacesDown
        expr: bothy_workspaces{state="lost"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} workspaces are lost and have not restarted"
          runbook: "operations.md#a-node-is-lost"

      - alert: BothyEdgeCutOff
        expr: bothy_edge_connected_workers == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no scheduler, so its routes and tokens are stale"
          runbook: "operations.md#the-network-is-split"

      - alert: BothyStoreBehind
        expr: bothy_store_behind_seconds > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Losing {{ $labels.instance }} would lose over five minutes of writes"
          runbook: "operations.md#the-store-is-away"

      - alert: BothyCollectionFails
        expr: increase(bothy_store_collection_failures_total[13h]) > 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The store is not being collected"
          runbook: "operations.md#the-store-is-away"

      - alert: BothyClusterFull
        expr: bothy_memory_reserved_ratio > 0.9 or bothy_cpu_reserved_ratio > 0.9 or bothy_queued_requests > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The cluster is full, or nearly"
          runbook: "operations.md#the-cluster-is-full"

      - alert: BothyBuildsWait
        expr: bothy_builds_open > 0 and bothy_builds_running == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Builds wait, and no worker takes them"
          runbook: "operations.md#builds-wait"

      - alert: BothyUsageLate
        expr: bothy_billing_silent_nodes > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes are not delivering their usage"
          runbook: "operations.md#a-node-is-lost"

      - alert: BothyRoutesFail
        expr: sum(rate(bothy_route_failures_total[5m])) > 0.05 * sum(rate(bothy_route_requests_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of requests to routes reach no workspace"
          runbook: "operations.md#a-node-is-lost"
