/* The person who typed the command: under sudo not root, but whoever ran sudo. Root touches their files only with
 * their privileges, so that a link in their home directory leads nowhere that they could not go themselves. */
#pragma once

#include "common/base/err.h"

#include <stdbool.h>
#include <sys/types.h>

/* A zeroed one is ready for person_enter. */
struct person {
    char *home;
    bool switched;
    gid_t own_gid, *own_groups;
    int own_group_count;
};

/* Takes their effective ids until person_leave, which must follow a failure too. */
int person_enter(struct person *person, struct err *err);
void person_leave(struct person *person); /* Fits scoped(). */
