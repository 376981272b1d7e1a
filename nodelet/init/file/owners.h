/* The names of uids and gids, from the container's own /etc/passwd and /etc/group. The last few are remembered for as
 * long as the process lives, which is one call. */
#pragma once

#include <sys/types.h>

/* The kernel's bytes, or "" if there is none. Valid until the next call of the same function. */
const char *owners_user_name(uid_t uid);
const char *owners_group_name(gid_t gid);
