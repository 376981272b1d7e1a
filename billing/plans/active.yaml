name: active
version: 1
effective: 2026-01-01
currency: USD
description: Pay for the CPU that is really used, so that waiting on a model is cheap
prices:
  cpu_used:                      # a core-hour
    price: 0.10
    allowance: 5
    tiers:
      - {above: 1000, price: 0.08}
  memory_reserved: 0.012         # a GiB-hour
  asleep_memory_used: 0.002
  disk: 0.10                     # a GiB-month
  snapshots: 0.05
  volumes: 0.10
  artifacts: 0.03
  egress: {price: 0.05, allowance: 100}    # a GiB
  creates: {price: 0.000001, allowance: 10000}
