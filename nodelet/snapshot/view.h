/* A view lends a snapshot's files to a program that reads them, or an empty disk to one that fills it.
 * Threads: the loop's only. Each callback runs once, from the loop, and cannot be cancelled.
 * Borrows: arguments, for the length of the call. */
#pragma once

#include "nodelet/snapshot/snapshots.h"

/* Open at once for one workspace. Each may keep a disk's worth of data that no other bound counts. */
#define SNAPSHOT_VIEWS_MAX 8

struct snapshot_view;
/* Exactly one of `view` and `err` is NULL. The view is now the callee's to close. */
typedef void snapshot_view_fn(void *ctx, struct snapshot_view *view, const struct err *err);

/* Read-only. `snapshot` is a name or an id; "" takes a nameless one of the disk as it is now, which goes with the view.
 * The files stay even if the snapshot is deleted, but not if the workspace is: see snapshot_view_check. */
void snapshot_view_open(struct snapshots *snapshots, const char *id, const char *snapshot, snapshot_view_fn *opened,
                        void *ctx);
/* Empty and writable, with a quota a little over the disk's. A request that is sure to be refused fails here. */
void snapshot_view_open_draft(struct snapshots *snapshots, const char *id, const struct snapshot_request *request,
                              snapshot_view_fn *opened, void *ctx);

/* Returns a descriptor, for the caller to close, of a detached mount (nodev, nosuid) whose root is the subvolume. That
 * holds the overlay's directory "upper", with the container's own uids as owners. It can be attached once. */
int snapshot_view_mount(const struct snapshot_view *view, struct err *err);
/* Fails once the workspace is being deleted: what was read may then be incomplete. */
int snapshot_view_check(const struct snapshot_view *view, struct err *err);

/* Writes a draft out, makes it the snapshot that was asked for, and closes the view. Its writer must have ended. */
void snapshot_view_commit(struct snapshot_view *draft, snapshot_made_fn *made, void *ctx);
/* Drops a draft. Close every view before runtime_close. Accepts NULL. */
void snapshot_view_close(struct snapshot_view *view);
