/* What a node has running, kept under /run: there it outlasts the nodelet but not a reboot, costs no disk write, and
 * has paths short enough for sockets.
 *
 *   /run/bothy-containers/uid-FIRST      a claim on a uid range, machine-wide: a link whose text is "KEY/NAME"
 *   /run/bothy-containers/KEY/NAME.entry a container
 *   /run/bothy-containers/KEY/NAME.sock  its init's socket
 *   /run/bothy-containers/KEY/ID.booted  there once the tenant's code may have run in a workspace
 *
 * KEY names a node on this machine. A container's NAME is its id, unless it was made before it had one.
 * Threads: registry_add on one only; the rest on any. */
#pragma once

#include "nodelet/container/spawner/protocol.h"

#define REGISTRY_DIR "/run/bothy-containers"
#define REGISTRY_KEY_CHARS 16

/* From above the range that the unprivileged daemons use, to below the one that systemd keeps for foreign images. */
#define REGISTRY_UID_FIRST 0x70010000U
#define REGISTRY_UID_RANGES ((0x7ffe0000U - REGISTRY_UID_FIRST) / SPAWN_UID_COUNT)

struct registry {
    char key[REGISTRY_KEY_CHARS + 1];
    int all_fd, own_fd; /* The two directories. */
    uint32_t next_range;
};

struct entry {
    char name[CONTAINER_ID_MAX + 1]; /* Of its files and cgroups. */
    char id[CONTAINER_ID_MAX + 1];   /* Whose it is. */
    char tenant[CONTAINER_ID_MAX + 1];
    char disk[SPAWN_DISK_PATH_BYTES];
    bool sandbox;
    bool blank; /* A sandbox that is nobody's yet. */
    uint32_t first_uid;
    int64_t start_time_us;
    uint64_t earlier_cpu_us; /* What making it ahead took, which is not its sandbox's use. */
    struct buf record;
};

/* Whether it may be an id or a tenant's name, and so part of a path. */
bool registry_is_name(const char *name);
void registry_encode(const struct entry *entry, struct buf *out);
/* Takes what follows the file's stamp. Sets all but the name, and the id only if that differs from it. */
bool registry_decode(struct slice content, struct entry *entry);

/* The key comes from the absolute path of the node's directory. Call registry_close after a failure too. */
int registry_open(struct registry *registry, const char *node_dir, struct err *err);
void registry_close(struct registry *registry);

/* Claims a uid range, sets entry->first_uid and writes the entry; or does none of that. */
int registry_add(struct registry *registry, struct entry *entry, struct err *err);
/* Writes the entry again, after a change that has made it longer. */
int registry_amend(const struct registry *registry, const struct entry *entry, struct err *err);
int registry_mark_booted(const struct registry *registry, const char *id, struct err *err);
bool registry_is_booted(const struct registry *registry, const char *id);
/* Its other files and its claim too. */
void registry_remove(const struct registry *registry, const struct entry *entry);
struct sockaddr_un registry_address(const struct registry *registry, const char *name);

/* Clears what a crash left half written, and hands each entry, with its record, to `found`. */
typedef int registry_found_fn(void *ctx, struct entry *entry, struct err *err);
int registry_recover(const struct registry *registry, registry_found_fn *found, void *ctx, struct err *err);
/* Removes the node's directory and all its claims. */
int registry_destroy(const struct registry *registry, struct err *err);
