# bothy-edge. Relative paths start in this directory. configuration.md lists every key.
# After a change: bothy-edge --check-config edge.yaml && systemctl restart bothy-edge

# The API, and every workspace's URL. Any edge serves any request.
listen: "@EDGE_LISTEN@"
workspace_domain: "@WORKSPACE_DOMAIN@"

# For the API's name and for *.WORKSPACE_DOMAIN. New files are taken up within seconds.
certificate_file: tls.crt
private_key_file: tls.key

secret_key_file: edge.key
scheduler: ["@SCHEDULERS@"]
scheduler_key: "@SCHEDULER_KEY@"
billing: ["@BILLINGS@"]
billing_key: "@BILLING_KEY@"

# Audit entries wait here for billing.
state_dir: "@STATE_DIR@/bothy-edge"

# Threads; 0 is one for each core.
#workers: 0

# Where Prometheus finds /metrics. It asks for no password, so keep it to the private network.
metrics_listen: "@ADDRESS@:7413"
# `json` or `text`; and `info` or `warn`.
log_format: json
#log_level: info
