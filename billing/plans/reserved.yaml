name: reserved
version: 1
effective: 2026-01-01
currency: USD
description: Pay for the limits that you set, while a workspace runs
prices:
  cpu_reserved: 0.04             # a core-hour
  memory_reserved: 0.012         # a GiB-hour
  asleep_memory_reserved: 0.002
  disk: 0.10                     # a GiB-month
  snapshots: 0.05
  volumes: 0.10
  artifacts: 0.03
  egress:                        # a GiB
    price: 0.05
    allowance: 100
    tiers:
      - {above: 10000, price: 0.03}
