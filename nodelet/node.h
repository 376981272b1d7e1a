/* The nodelet as a whole: its settings, and the two ways in which it takes over a state directory. */
#pragma once

#include "common/daemon/daemon.h"

struct node_settings {
    char *name, *listen, *secret_key_file;
    uint64_t edge_uid;
    struct map edges;
    char *scheduler, *scheduler_key, *billing, *billing_key;
    char *gateway, *state_dir, *image_dir, *store_dir;
    uint64_t pool_bytes, layer_bytes_max, init_patience_ms, store_every_ms, evict_after_ms, containers_max;
    uint64_t ready_max, ready_lifetime_ms;
};

/* Serves until SIGTERM, which deletes the sandboxes and leaves the workspaces running. */
extern const struct daemon node_daemon;

/* Ends every container, with a last reading for each, and removes all but the disks and the journal. Blocks. */
int node_halt(const struct node_settings *settings, struct err *err);
