# bothy-worker. Relative paths start in this directory. configuration.md lists every key.
# After a change: bothy-worker --check-config worker.yaml && systemctl restart bothy-worker

# All the workers have one key. Any of them takes any build.
secret_key_file: worker.key
scheduler: ["@SCHEDULERS@"]
scheduler_key: "@SCHEDULER_KEY@"

# A build is a client of the API, so this machine must reach it.
api_url: "@API_URL@"
api_ca_file: "@API_CA@"

# A build's files lie here while it runs.
state_dir: "@STATE_DIR@/bothy-worker"
# How many run at once, and how much each may keep there.
#builds: 16
#build_space: 32G

# Private ranges where tenants may pull images from; and registries that have no TLS, as HOST:PORT.
#open: []
#plain_http_registries: []

# Where Prometheus finds /metrics. It asks for no password, so keep it to the private network.
metrics_listen: "@ADDRESS@:7416"
# `json` or `text`; and `info` or `warn`.
log_format: json
#log_level: info
