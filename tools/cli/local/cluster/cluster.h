/* A local cluster's directory, and the settings that `up` remembers in it.
 * Opening a cluster enters its directory, and every path below is relative to it. So the programs need no access to
 * the directories above, and their sockets' paths stay short. */
#pragma once

#include "common/base/text.h"
#include "common/config.h"
#include "tools/cli/frame/command.h"

#include <sys/types.h>

#define CLUSTER_FILE "bothy-cluster.yaml"
#define CA_FILE "ca.pem"
#define OPERATOR_TOKEN_FILE "secrets/operator.token"
#define TENANT_TOKEN_FILE "secrets/default.token"
#define REDIS_SOCKET "data/redis/redis.sock"
#define SUPERVISOR_LOCK "run/supervisor.lock"
#define SUPERVISOR_LOG "logs/supervisor.log"

#define NODES_MAX 32
/* Above any range that accounts or subordinate ids are taken from. Each is a uid and a gid. */
#define EDGE_UID ((uid_t)0x70000001)
#define CONTROL_UID ((uid_t)0x70000002)
#define GATEWAY_UID ((uid_t)0x70000003)
#define WORKER_UID ((uid_t)0x70000004)

#define CLUSTER_OPTION_DIR { .name = "dir", .value = "DIR", .help = "the cluster's directory (default /var/lib/bothy)" }
#define CLUSTER_OPTION_PORT \
    { .name = "port", .value = "PORT", .help = "the port of the API and of workspaces' URLs (at first 7443)" }
#define CLUSTER_OPTION_LISTEN \
    { .name = "listen", \
      .value = "ADDRESS", \
      .help = "localhost (at first) or 127.0.0.1 for this machine alone; 0.0.0.0 or :: for others too" }

struct cluster_settings {
    uint64_t version, port, nodes;
    char *listen;
};
extern const struct config_key cluster_keys[];

/* A zeroed one is ready to be opened, and must be closed after a failure too. */
struct cluster {
    char *dir;   /* Absolute, without links. */
    bool exists; /* If not, the directory is missing or empty, and the settings are the defaults. */
    struct cluster_settings settings;
    bool changed;          /* An option differs from what is remembered. */
    unsigned earlier_port; /* The remembered one. */
    int lock_fd;           /* 0 for none. */
    bool made_dir;
};

enum cluster_access {
    CLUSTER_READ,
    CLUSTER_CHANGE, /* Waits for any other command that is changing it. */
    CLUSTER_CREATE, /* The same, and makes the directory; closing removes it again if nothing was saved. */
};

int cluster_require_root(struct err *err);
/* What --dir names, which need not exist. The caller frees it. */
char *cluster_path(const struct args *args, struct err *err);
/* Refuses a directory that holds anything but a cluster. */
int cluster_open(const struct args *args, enum cluster_access access, struct cluster *cluster, struct err *err);
/* For reading; a cluster that does not exist is an error. */
int cluster_open_existing(const struct args *args, struct cluster *cluster, struct err *err);
void cluster_close(struct cluster *cluster); /* Fits scoped(). */

/* Takes --port and --listen, and --nodes, into the settings. */
int cluster_apply_address(struct cluster *cluster, const struct args *args, struct err *err);
int cluster_apply_nodes(struct cluster *cluster, const struct args *args, struct err *err);
/* Remembers the settings. The first call makes the directory root's, and a cluster's. */
int cluster_save(struct cluster *cluster, struct err *err);
/* Removes the directory. If it is cut short, what is left is still a cluster and can be removed again. */
int cluster_remove(struct cluster *cluster, struct err *err);

struct short_text cluster_port_suffix(const struct cluster_settings *settings); /* ":7443", or "" for 443. */
struct short_text cluster_url(const struct cluster_settings *settings);
int cluster_write_secret(const char *path, const char *line, struct err *err); /* For root's eyes only. */
