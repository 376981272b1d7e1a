/* The snapshots of this node's workspaces, and the disks that are made from them. They need the scheduler only to
 * reach the store.
 * Threads: the loop's only. Each `done` runs once, from the loop. */
#pragma once

#include "nodelet/container/container.h"
#include "nodelet/keep/ward.h"
#include "proto/wire/message.h"
#include "proto/wire/method.h"

struct snapshots;
struct snapshots *snapshots_open(struct loop *loop, struct runtime *runtime, struct keeper *keeper,
                                 struct err *err); /* Blocks. */
void snapshots_close(struct snapshots *snapshots); /* After keeper_stop and runtime_close. Accepts NULL. */

/* A workspace's placement, whenever one comes into force and at start-up: for its retention and its limits. Copies it.
 */
void snapshots_follow(struct snapshots *snapshots, const Bothy__Internal__V1__Placement *placement);

/* As in SnapshotServiceCreateRequest, and not yet checked. */
struct snapshot_request {
    const char *name;
    struct message_pair *const *labels;
    size_t label_count;
    bool keep, replace;
};
/* Exactly one of `snapshot` and `err` is NULL. Both last until it returns. The snapshot would survive a power cut. */
typedef void snapshot_made_fn(void *ctx, const Bothy__V1__Snapshot *snapshot, const struct err *err);

/* These count as calls of disk.h. */

/* In place of disk_create, for a placement that has an origin. If the disk is there, only its record is replaced. */
void snapshots_fork_disk(struct snapshots *snapshots, const Bothy__Internal__V1__Placement *placement,
                         struct slice record, disk_done_fn *done, void *ctx);
/* Makes the disk a copy of that snapshot in one step, and keeps its record. It must have no container. */
void snapshots_restore_disk(struct snapshots *snapshots, const char *id, const char *snapshot_id, disk_done_fn *done,
                            void *ctx);
/* In place of disk_delete: its snapshots go too. If it `salvages`, what the store lacks of the disk is sent first. */
void snapshots_delete_disk(struct snapshots *snapshots, const char *id, bool salvages, disk_done_fn *done, void *ctx);
/* In place of disk_create, for one that has come from another node. Its disk and snapshots stay in the store for now.
 */
void snapshots_receive_disk(struct snapshots *snapshots, const char *id, const struct terms *terms, struct slice record,
                            disk_done_fn *done, void *ctx);
void snapshots_fetch_disk(struct snapshots *snapshots, const char *id, disk_done_fn *done, void *ctx);
/* Leaves the disk and its snapshots in the store alone. It must have no container. */
void snapshots_evict_disk(struct snapshots *snapshots, const char *id, disk_done_fn *done, void *ctx);
/* In place of container_resize: the disk is not lowered so far that the snapshots would be over their bound. */
void snapshots_resize(struct snapshots *snapshots, const char *id, const struct container_limits *old_limits,
                      const struct container_limits *limits, disk_done_fn *done, void *ctx);

/* That of the workspace's disk and snapshots together, until the loop next turns; or NULL if it has none. */
struct ward *snapshots_ward(const struct snapshots *snapshots, const char *id);
/* What is stored beside them. Returns whether that is news. */
bool snapshots_set_note(struct snapshots *snapshots, const char *id, struct slice note);
/* `changed` is as a ward's, and must not call back in. */
typedef void snapshots_stored_fn(void *ctx, const char *id);
void snapshots_watch_storage(struct snapshots *snapshots, snapshots_stored_fn *changed, void *ctx);

/* What each workspace is charged for keeping. The disks and snapshots of a family, which is a workspace and all the
 * forks that descend from it, share blocks. Each block is charged once: to the oldest workspace whose disk has it, or
 * else to the oldest whose snapshots do. Finding that out takes a survey, which follows any change within seconds. */

/* False until there has been a survey. `used_bytes` is what the disk takes up now, or NULL for as last known. */
bool snapshots_charge_disk(struct snapshots *snapshots, const char *id, const uint64_t *used_bytes,
                           uint64_t *ret_bytes);
bool snapshots_charge_snapshots(const struct snapshots *snapshots, const char *id, uint64_t *ret_bytes);
bool snapshots_exist(const struct snapshots *snapshots, const char *id);
void snapshots_ask_for_survey(struct snapshots *snapshots, const char *id); /* Its disk has come to rest. */
/* `surveyed` runs from the loop for each workspace of a family. NULL ends the surveys, and turns the loop until the
 * last has: do that before runtime_close. */
typedef void snapshots_surveyed_fn(void *ctx, const char *id);
void snapshots_watch_surveys(struct snapshots *snapshots, snapshots_surveyed_fn *surveyed, void *ctx);
