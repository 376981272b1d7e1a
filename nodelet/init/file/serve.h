/* FileService. Each call runs in a child process of its own, with the calling user's permissions, where it may block on
 * the disk without holding up init. */
#pragma once

#include "nodelet/init/peer.h"

/* Gives the rest of a call of any method of FileService, whose OPEN has been taken, to a child. The caller then closes
 * its copy of the peer. */
int file_serve(struct peer *peer, enum method_id method, const Bothy__Internal__V1__CallHeader *header,
               struct err *err);
