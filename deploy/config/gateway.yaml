# bothy-gateway. Relative paths start in this directory. configuration.md lists every key.
# After a change: bothy-gateway --check-config gateway.yaml && systemctl restart bothy-gateway

listen: unix:/run/bothy-gateway/gateway.sock

# Private addresses are closed to workspaces. These would be opened, or closed as well.
#open: [10.20.0.0/16]
#closed: [203.0.113.0/24]
# By default those of /etc/resolv.conf.
#dns_servers: 192.0.2.53

# Where Prometheus finds /metrics. It asks for no password, so keep it to the private network.
metrics_listen: "@ADDRESS@:7415"
# `json` or `text`; and `info` or `warn`.
log_format: json
#log_level: info
