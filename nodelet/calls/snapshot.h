/* SnapshotService's Create, List, Delete and Restore. */
#pragma once

#include "nodelet/snapshot/snapshots.h"
#include "nodelet/workspace/hold.h"

/* Handlers, whose context is the workspaces. A change that has begun is finished even if its caller goes away. */
call_handler_fn snapshot_handle_create, snapshot_handle_list, snapshot_handle_delete, snapshot_handle_restore;

/* For a snapshot that has just been made: `made` gets it once it is in the store. Keep the hold until then. */
void snapshot_await_store(struct hold *hold, const Bothy__V1__Snapshot *snapshot, snapshot_made_fn *made, void *ctx);
