#include "nodelet/snapshot/snapshots.h"

#include "common/base/mem.h"

struct snapshots {
    struct runtime *runtime;
};

struct snapshots *snapshots_open(struct loop *loop, struct runtime *runtime, struct err *err) {
    return mem_copy(&(struct snapshots){ runtime }, sizeof(struct snapshots));
}

void snapshots_close(struct snapshots *snapshots) { free(snapshots); }

void snapshots_follow(struct snapshots *snapshots, const Bothy__Internal__V1__Placement *placement) {}

void snapshots_fork_disk(struct snapshots *snapshots, const Bothy__Internal__V1__Placement *placement,
                         struct slice record, disk_done_fn *done, void *ctx) {
    done(ctx, &(struct err){ ERR_UNIMPLEMENTED, "this node cannot fork" });
}

void snapshots_restore_disk(struct snapshots *snapshots, const char *id, const char *snapshot_id, disk_done_fn *done,
                            void *ctx) {
    done(ctx, &(struct err){ ERR_UNIMPLEMENTED, "this node cannot restore" });
}

void snapshots_delete_disk(struct snapshots *snapshots, const char *id, disk_done_fn *done, void *ctx) {
    disk_delete(snapshots->runtime, id, done, ctx);
}

void snapshots_resize(struct snapshots *snapshots, const char *id, const struct container_limits *old_limits,
                      const struct container_limits *limits, disk_done_fn *done, void *ctx) {
    container_resize(snapshots->runtime, id, old_limits, limits, done, ctx);
}
