/* SnapshotService's Diff, Export and Import. Each waits its turn, has views of the disks opened, and is then answered
 * by a bothy-tree. None wakes the workspace. */
#pragma once

#include "nodelet/tree/turns.h"
#include "nodelet/workspace/hold.h"

#define ARCHIVE_TURN_WAIT_MS_MAX 60000

/* Takes the hold and the server's end. Borrows `turns` until the hold is released. */
void archive_serve(struct turns *turns, struct hold *hold, struct call *call);
