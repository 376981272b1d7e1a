/* SnapshotService's Create, List, Delete and Restore. */
#pragma once

#include "nodelet/workspace/hold.h"

/* Handlers, whose context is the workspaces. A change that has begun is finished even if its caller goes away. */
call_handler_fn snapshot_handle_create, snapshot_handle_list, snapshot_handle_delete, snapshot_handle_restore;
