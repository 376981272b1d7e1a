/* One life of one container: namespaces, a uid range, a root file system and cgroups, with bothy-init as pid 1.
 * container_start or container_adopt gives the handle, and only container_remove or runtime_close frees it.
 * Threads: the loop's only. Callbacks run from the loop, and may call anything here. */
#pragma once

#include "nodelet/container/disk.h"

#include <sys/un.h>

#define CONTAINER_LAYERS_MAX 64
/* Inside it: DNS is at this address and port, and outbound TCP goes to a transparent socket on the same port. */
#define CONTAINER_GATEWAY_ADDRESS "127.0.0.53"
#define CONTAINER_GATEWAY_PORT 53
#define CONTAINER_AUTHORITY_FILE "/etc/bothy-gateway.crt"
#define CONTAINER_CERTIFICATES_DIR "/etc/ssl/certs"

struct container;

struct container_limits {
    uint32_t cpu_millicores;
    uint32_t pids;
    uint64_t memory_bytes; /* Memory and swap together. */
    uint64_t shm_bytes;
    uint64_t disk_bytes;
    uint64_t output_bytes; /* What init may keep in a workspace's spool. */
};

/* The certificate with which the gateway speaks for the hosts that it intercepts. */
struct container_authority {
    char pem[1024]; /* "" if the node has no gateway. Then the container has no route but to loopback. */
    /* Of its subject, by which OpenSSL finds it in a directory. With 0 it is not put there. */
    uint32_t hash;
};

/* Borrowed for the length of container_start. */
struct container_spec {
    const char *id; /* Unless this is a sandbox, disk_create has made its disk. One container for an id at a time. */
    const char *tenant; /* In the same alphabet as an id. */
    const char *hostname;
    const char *const *layers; /* Directories, the lowest first. */
    size_t layer_count;
    struct container_limits limits;
    const struct container_authority *authority; /* Borrowed for good. May be NULL. */
    bool links_certificates; /* As in struct image. A directory of ours would hide what that link leads to. */
    bool sandbox;            /* Its disk is made for it, ignores fsync, and goes with it. */
    struct slice record;     /* Optional and opaque, for container_record. It outlasts the nodelet, but not a reboot. */
};

struct container_events {
    /* Once. If `err` is NULL, init is running and accepts connections. If not, nothing runs, `ended` will not follow,
     * and the holder calls container_remove. */
    void (*started)(void *ctx, const struct err *err);
    /* Once. Every process has ended. The counters can still be read, until container_remove. */
    void (*ended)(void *ctx);
};

/* `events` is borrowed for good. Every failure arrives through `started`. */
struct container *container_start(struct runtime *runtime, const struct container_spec *spec,
                                  const struct container_events *events, void *ctx);

/* The next container that an earlier nodelet left, or NULL: take them all after runtime_open. `started` does not run.
 * `ended` runs as usual, also for one that ended while no nodelet was there, so that it gets a last reading. */
struct container *container_adopt(struct runtime *runtime);
void container_set_events(struct container *container, const struct container_events *events, void *ctx);

/* Kills every process, frozen or not; `ended` follows. Only after a successful start. Harmless when repeated, or after
 * the end. */
void container_kill(struct container *container);
/* At any moment, even while it starts. Kills what still runs and frees the handle; no event follows. Its cgroups, uid
 * range and, for a sandbox, disk are released in the background. Then `removed` runs, unless it is NULL. */
void container_remove(struct container *container, loop_fn *removed, void *ctx);

/* Changes every limit of a workspace, or none, and kills nothing: ERR_FAILED_PRECONDITION if more is in use than a new
 * limit allows. It counts as a call of disk.h. If the id has a container, that must have started, and must not be
 * removed before `done`; if not, only the disk is checked. */
void container_resize(struct runtime *runtime, const char *id, const struct container_limits *old_limits,
                      const struct container_limits *limits, disk_done_fn *done, void *ctx);

/* Makes durable whatever a workspace's processes wrote. It counts as a call of disk.h. */
void container_flush(struct runtime *runtime, const char *id, disk_done_fn *done, void *ctx);

const char *container_id(const struct container *container);
bool container_is_sandbox(const struct container *container);
struct slice container_record(const struct container *container);

/* Everything below needs a container that has started or was adopted. */

bool container_has_ended(const struct container *container);
/* Wall time when its CPU counter was 0. The same after adoption. */
int64_t container_start_time_us(const struct container *container);

/* Tells later nodelets that a workspace's container has all that it needs, and may run the tenant's code. */
int container_mark_booted(struct container *container, struct err *err);
bool container_is_booted(const struct container *container);

/* Where init listens. Short whatever state_dir is, and valid only in this process. */
struct sockaddr_un container_init_address(const struct container *container);
/* A new non-blocking, close-on-exec socket in its network namespace: socket(2)'s domain and type. */
int container_socket(struct container *container, int domain, int type, struct err *err);
/* Makes the file or tree at an absolute path read-only, even to the container's root, for the rest of this life.
 * The path is resolved inside the container. Call it before any of the tenant's code has run. Quick. */
int container_make_read_only(struct container *container, const char *path, struct err *err);

/* Brings its /proc/meminfo up to date, which otherwise happens within a second. Cheap if little has changed. */
void container_show_memory(struct container *container);

/* For a workspace. Quick, and free if nothing changes. One that has been killed stays thawed. */
int container_set_frozen(struct container *container, bool frozen, struct err *err);
bool container_is_frozen(const struct container *container); /* As last set, by an earlier nodelet too. */
/* Freezing takes effect a moment later, and for a process that is waiting for the disk, only after that. */
bool container_is_still(const struct container *container);
bool container_node_has_swap(void);
/* Moves some of a workspace's memory to swap and drops some of its cache, in a few hundredths of a second. It keeps no
 * hold on the container, which may be removed before `done`. */
void container_reclaim(struct container *container, uint64_t memory_limit_bytes, disk_done_fn *done, void *ctx);

/* What init itself has used, without its children; 0 if that is unknown. Free while the whole's total is the same. */
uint64_t container_init_cpu_us(struct container *container, uint64_t cpu_total_us);

struct container_usage {
    uint64_t cpu_total_us;
    uint64_t memory_bytes; /* Page cache and kernel memory included. */
    uint64_t disk_bytes;   /* Freed space shows at the pool's next commit, within seconds. */
};
/* Cheap enough for every container every second. */
int container_read_usage(struct container *container, struct container_usage *ret_usage, struct err *err);
/* The same without the disk, which takes longest to read. */
int container_read_cgroup(struct container *container, struct container_usage *ret_usage, struct err *err);

/* What explains why a process died or could not start. It waits for nothing. */
struct container_pressure {
    /* Totals for this life. */
    uint64_t oom_kills;
    uint64_t memory_peak_bytes; /* 0 until there has been such a kill. */
    uint64_t pids_limit_hits;
    /* At this moment. */
    uint64_t pids_current; /* Init included. */
    bool disk_full;        /* So near its quota that a write may have been refused. */
    bool shm_full;         /* No block or no inode is free. */
};
int container_read_pressure(struct container *container, struct container_pressure *ret_pressure, struct err *err);
