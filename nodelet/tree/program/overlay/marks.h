/* How an overlay records deletions in a layer. A whiteout, the character device 0:0, hides one name in the layers
 * beneath. An opaque directory hides all that they have in it.
 *
 * There is no third kind: containers mount with redirect_dir=nofollow and metacopy=off, so a layer never refers to
 * another's files. */
#pragma once

#include "common/base/err.h"

#include <stdbool.h>
#include <sys/stat.h>

static inline bool marks_is_whiteout(const struct stat *status) {
    return S_ISCHR(status->st_mode) && status->st_rdev == 0;
}

/* These return -1 with errno set. */
int marks_make_whiteout(int dir_fd, const char *name);
int marks_is_opaque(int dir_fd);
int marks_make_opaque(int dir_fd);
/* For a new directory that a lower layer has too. The overlay would otherwise record that at the first look, which on a
 * full disk fails, so that the directory could not be entered. */
int marks_make_merged(int dir_fd);

/* These are `trusted.` attributes, which only the host's CAP_SYS_ADMIN can see or set. After this call the process
 * asks whoever holds the other end of that SOCK_SEQPACKET socket. */
void marks_delegate(int socket_fd);
/* At that end: answers one question. False if the asker has gone, or has asked something else. */
bool marks_answer(int socket_fd);
