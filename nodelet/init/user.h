/* The container's users, from its own /etc/passwd and /etc/group. The tenant writes those files, so they are read in
 * a child process and never by init itself. */
#pragma once

#include "common/base/err.h"

#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

#define USER_GROUPS_MAX 256 /* Any more are left out. */

struct user {
    uid_t uid;
    gid_t gid;
    gid_t groups[USER_GROUPS_MAX];
    size_t group_count;
    char name[LOGIN_NAME_MAX]; /* "" for a uid without an entry. */
    char home[PATH_MAX];
};

/* `spec` is USER or USER:GROUP, each a name or a number; "" is `user`. Numbers and `root` need no entry.
 * Either file may be NULL, for one that is missing. */
int user_find(const char *spec, FILE *passwd, FILE *group, struct user *ret_user, struct err *err);
/* The same, for a call's `user` field and this container's files. */
int user_resolve(const char *text, struct user *ret_user, struct err *err);
/* /etc/passwd or /etc/group. NULL also for a pipe, a device or a huge file, whose reading might never end. */
FILE *user_open_database(const char *path);

enum user_role {
    USER_FOR_GOOD,        /* Every id, with no way back. */
    USER_FOR_FILES,       /* Its permissions only, so that its processes cannot signal us. */
    USER_FOR_FILES_OWNED, /* Root's permissions, but what is made belongs to the user. */
};
int user_assume(const struct user *user, enum user_role role, struct err *err);
