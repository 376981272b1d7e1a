# bothy-billing. Relative paths start in this directory. configuration.md lists every key.
# After a change: bothy-billing --check-config billing.yaml && systemctl restart bothy-billing

# All of them have one key. One leads, and the others stand by.
listen: "tcp://@ADDRESS@:7402"
secret_key_file: billing.key

# The public keys that may call as an edge. `bothy keygen FILE` makes one.
edges:
@EDGES@

scheduler: ["@SCHEDULERS@"]
scheduler_key: "@SCHEDULER_KEY@"

# Redis's master is found through its Sentinels.
redis: "@REDIS@"
redis_password_file: redis.password

# What must outlive any machine: a bucket, or a directory if there is only one machine.
store: "@STORE@"
s3_endpoint: "@S3_ENDPOINT@"
s3_region: "@S3_REGION@"
s3_credentials_file: "@S3_CREDENTIALS@"

# The plan of a tenant that has been given none, and who invoices are from.
#default_plan: reserved
#issuer_name: bothy

# Where Prometheus finds /metrics. It asks for no password, so keep it to the private network.
metrics_listen: "@ADDRESS@:7412"
# `json` or `text`; and `info` or `warn`.
log_format: json
#log_level: info
