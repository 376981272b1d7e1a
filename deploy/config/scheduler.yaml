# bothy-scheduler. Relative paths start in this directory. configuration.md lists every key.
# After a change: bothy-scheduler --check-config scheduler.yaml && systemctl restart bothy-scheduler

# All the schedulers have one key. One leads, and the others stand by.
listen: "tcp://@ADDRESS@:7401"
secret_key_file: scheduler.key

# The public keys that may call as an edge. `bothy keygen FILE` makes one.
edges:
@EDGES@
billing_key: "@BILLING_KEY@"
worker_key: "@WORKER_KEY@"

# What a node is told when it joins.
scheduler_addresses: ["@SCHEDULERS@"]
billing_addresses: ["@BILLINGS@"]

# Redis's master is found through its Sentinels.
redis: "@REDIS@"
redis_password_file: redis.password

# What must outlive any machine: a bucket, or a directory if there is only one machine.
store: "@STORE@"
s3_endpoint: "@S3_ENDPOINT@"
s3_region: "@S3_REGION@"
s3_credentials_file: "@S3_CREDENTIALS@"

# The SHA-256 of the operator's first key.
operator_token_sha256: "@OPERATOR_TOKEN_SHA256@"
# It seals tenants' secrets. Keep a copy: no backup can be used without it.
secrets_key_file: secrets.key

api_url: "@API_URL@"
workspace_domain: "@WORKSPACE_DOMAIN@"
# No workspace may reach these, nor any node's own address.
cluster_addresses: ["@MACHINES@"]

# Signing in to the console by OpenID Connect: console.md.
#oidc_issuer: https://accounts.example.com
#oidc_client_id: bothy
#oidc_client_secret_file: "oidc.secret"

# How many times its cores and its memory may be placed on a node.
#cpu_overcommit: 64
#memory_overcommit: 4
# How long a node that has stopped answering has to return, before its workspaces restart elsewhere.
#node_loss_delay: 15s

# Where Prometheus finds /metrics. It asks for no password, so keep it to the private network.
metrics_listen: "@ADDRESS@:7411"
# `json` or `text`; and `info` or `warn`.
log_format: json
#log_level: info
