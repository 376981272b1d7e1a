# bothy-nodelet. Relative paths start in this directory. configuration.md lists every key.
# After a change: bothy-nodelet --check-config nodelet.yaml && systemctl restart bothy-nodelet

name: "@NAME@"
# Edges and other nodes dial this address.
listen: "tls://@ADDRESS@:7403"
gateway: unix:/run/bothy-gateway/gateway.sock

# `bothy admin node rotate` replaces this file.
secret_key_file: "@STATE_DIR@/node.key"
scheduler: ["@SCHEDULERS@"]
scheduler_key: "@SCHEDULER_KEY@"
billing: ["@BILLINGS@"]
billing_key: "@BILLING_KEY@"

# The pool of disks is one sparse file here. Its size counts only when it is first made.
state_dir: "@STATE_DIR@"
#pool_size: 64G
#image_dir: /var/lib/bothy-images
# It refuses more workspaces and sandboxes than this; 0 is no bound.
#containers_max: 0

# Only where the store is a directory. A node reaches a bucket through URLs that the scheduler signs.
@UNLESS_STORE@store: "@STORE@"
# How often what has changed is stored, and how long a stopped workspace stays on this disk.
#store_every: 60s
#evict_after: 24h

# Where Prometheus finds /metrics. It asks for no password, so keep it to the private network.
metrics_listen: "@ADDRESS@:7414"
# `json` or `text`; and `info` or `warn`.
log_format: json
#log_level: info
