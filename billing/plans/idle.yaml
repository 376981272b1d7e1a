name: idle
version: 1
effective: 2026-01-01
currency: USD
description: Sleep is free and keeping disks and snapshots nearly so, for many workspaces that are seldom used
prices:
  cpu_reserved: 0.07             # a core-hour
  memory_reserved: 0.02          # a GiB-hour
  disk: 0.02                     # a GiB-month
  snapshots: {price: 0.01, allowance: 50}
  volumes: 0.05
  artifacts: 0.03
  egress: {price: 0.05, allowance: 100}    # a GiB
