/* One workspace's snapshots, as SnapshotService shows them. `id` is the workspace's, and `snapshot` a name or an id.
 * Threads: the loop's only. Each callback runs once, from the loop. Borrows: arguments, for the length of the call. */
#pragma once

#include "nodelet/snapshot/snapshots.h"

/* Calls that wait for one workspace's snapshots to change. */
#define CATALOG_WAITING_MAX 256

/* ERR_RESOURCE_EXHAUSTED if another call should not join the wait. */
int catalog_admit(struct snapshots *snapshots, const char *id, struct err *err);

void catalog_create(struct snapshots *snapshots, const char *id, const struct snapshot_request *request,
                    snapshot_made_fn *made, void *ctx);
void catalog_delete(struct snapshots *snapshots, const char *id, const char *snapshot, disk_done_fn *done, void *ctx);
/* Returns a page for message_free, or NULL. */
Bothy__V1__SnapshotServiceListResponse *catalog_list(struct snapshots *snapshots, const char *id, uint32_t page_size,
                                                     const char *page_token, struct err *err);

/* Checks that the snapshot can be restored, and keeps it for snapshots_restore_disk even if it is deleted meanwhile:
 * by then the workspace's processes have been ended for it. Unpin it before runtime_close. */
struct catalog_pin;
struct catalog_pin *catalog_pin(struct snapshots *snapshots, const char *id, const char *snapshot, struct err *err);
const char *catalog_pin_id(const struct catalog_pin *pin);
void catalog_unpin(struct catalog_pin *pin); /* Accepts NULL. */

/* The maker of that snapshot has been told that it is not stored, so its name may be used again. */
void catalog_disown(struct snapshots *snapshots, const char *id, const char *snapshot);
