/* The options that say what a workspace or sandbox is made of. Pure. */
#pragma once

#include "tools/cli/remote/values.h"

/* The rows for what the functions below read. DEFAULT drops or keeps its text. */
/* clang-format off */
#define LIMIT_OPTIONS(DEFAULT) \
    { "cpu", "CORES", "its CPU limit, such as 0.5 or 2" DEFAULT(" (default 1)"), 0 }, \
    { "memory", "SIZE", "its memory limit" DEFAULT(" (default 512M)"), 0 }, \
    { "disk", "SIZE", "how much it may write" DEFAULT(" (default 4G)"), 0 }, \
    { "processes", "N", "its limit of processes and threads" DEFAULT(" (default 1024)"), 0 }, \
    { "shm", "SIZE", "the size of /dev/shm" DEFAULT(" (default half of the memory)"), 0 }, \
    { "keep-output", "SIZE", "how much of its commands' output is kept" DEFAULT(" (default 64M)"), 0 }
#define TIME_LIMIT_OPTIONS \
    { "time-limit", "TIME", "delete it this long from now, however busy it is; or `never`", 0 }, \
    { "at-limit", "expire|stop|sleep", "what to do then (default expire, which deletes it)", 0 }
#define POLICY_OPTIONS(DEFAULT) \
    { "idle", "TIME", "put it to sleep when it has been idle this long" DEFAULT(" (default 15m)"), 0 }, \
    { "stop-after", "TIME", "stop it when idle this long" DEFAULT(" (default 24h, or never if it never sleeps)"), 0 }, \
    { "expire-after", "TIME", "delete it when idle this long" DEFAULT(" (default never)"), 0 }, \
    TIME_LIMIT_OPTIONS, \
    { "keep-snapshots", "N", "delete all but its newest N snapshots, or keep `all`" DEFAULT(" (the default)"), 0 }, \
    { "snapshots-expire-after", "TIME", "delete its snapshots at this age" DEFAULT(" (default never)"), 0 }
#define NODE_LABEL_OPTION { "node-label", "KEY=VALUE", "run it only on a node that has this label; may be repeated", 0 }
#define MOVE_OPTIONS(DEFAULT) \
    { "spread", "GROUP", "keep it on another node than the project's others of this group, if there is one", 0 }, \
    { "on-node-loss", "restart|wait", "start it elsewhere from the store, or wait for its node" DEFAULT(" (default restart)"), 0 }
#define EGRESS_OPTIONS \
    { "allow", "RULE", "let it reach a host, a range or a preset, such as pypi; may be repeated", 0 }, \
    { "deny", "RULE", "keep it from one, whatever is allowed; may be repeated", 0 }, \
    { "secret", "SECRET", "let it use a secret, and reach that secret's hosts; may be repeated", 0 }, \
    { "identity", "HOST", "let it reach this host, and send that its signed identity; may be repeated", 0 }, \
    EGRESS_LIMIT_OPTIONS
#define EGRESS_LIMIT_OPTIONS \
    { "bandwidth", "SIZE", "its limit of bytes a second to and from other hosts, each way", 0 }, \
    { "connections", "N", "its limit of open connections to other hosts", 0 }
#define WITH_DEFAULT(text) text
#define WITHOUT_DEFAULT(text)
#define CONTAINER_OPTIONS \
    { "image", "IMAGE", "what it starts from (default `default`)", 0 }, \
    LIMIT_OPTIONS(WITH_DEFAULT), \
    ENV_OPTION, \
    { "volume", "VOLUME:PATH[:ro]", "mount a volume there; may be repeated", 'v' }, \
    { "cache", "CACHE:PATH[:ro]", "mount one of the project's caches, made if it is new; may be repeated", 0 }, \
    EGRESS_OPTIONS, \
    NODE_LABEL_OPTION, \
    { "queue", "TIME", "wait this long for room in a full cluster, or `never` (default 1m)", 0 }, \
    PROJECT_OPTION, \
    LABEL_OPTION
/* clang-format on */
#define IDLE_HELP \
    "Idle times count from its last activity, and each may be `never`. A command, a file call or an HTTP\n" \
    "request wakes a workspace that is asleep or stopped.\n"

/* Starts zeroed, must not be moved, and borrows from args. Free it after a failure too. */
struct container {
    struct bothy_container options;
    struct bothy_idle_policy idle;
    struct bothy_retention retention;
    struct bothy_time_limit time_limit;
    struct bothy_mount **mounts;
    struct bothy_egress_policy egress;
    struct bothy_scheduling scheduling;
};

int container_from_args(const struct args *args, struct container *container, struct err *err);
void container_free(struct container *container);
/* The words of a list, each cut at its commas, and then NULL. The caller frees the array, which holds the text. */
const char **words_split(const char *const *words);
const char **list_from_args(const struct args *args, const char *name); /* The same, of an option's values. */
/* From EGRESS_OPTIONS, into a zeroed one. Free it after a failure too. */
int egress_from_args(const struct args *args, struct bothy_egress_policy *policy, struct err *err);
int egress_limits_from_args(const struct args *args, uint64_t *ret_bytes_per_second, uint32_t *ret_connections,
                            struct err *err);
void egress_free(struct bothy_egress_policy *policy);

/* These leave nothing to free. */
int limits_from_args(const struct args *args, struct bothy_container *options, struct err *err);
/* 1 if it has filled *limit from TIME_LIMIT_OPTIONS, 0 if those were not given, or -1. */
int time_limit_from_args(const struct args *args, struct bothy_time_limit *limit, struct err *err);
int policy_from_args(const struct args *args, struct container *container, struct err *err);

/* "NAME:PATH", with ":ro" or ":rw" after it or not. The caller frees the result, which holds its strings. */
struct bothy_mount *mount_parse(const char *text, bool is_cache, struct err *err);
