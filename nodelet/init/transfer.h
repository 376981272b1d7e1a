/* Upload and Download. Each runs in a child process of its own, with the calling user's permissions, where it may
 * block on the disk without holding up init. */
#pragma once

#include "nodelet/init/peer.h"

/* Gives the rest of the call, whose OPEN has been taken, to a child. The caller then closes its copy of the peer. */
int transfer_start(struct peer *peer, enum method_id method, bool override_permissions, struct err *err);
