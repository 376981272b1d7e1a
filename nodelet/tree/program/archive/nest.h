/* The directories that are open while an archive is unpacked: the root, and each down to the current one. They are
 * reached one name at a time, never through a link, and entries may come in any order.
 * Borrows: the disk's descriptor and the image. */
#pragma once

#include "nodelet/tree/program/overlay/stack.h"
#include "nodelet/tree/program/overlay/trail.h"

#define NEST_DEFAULT_ACL "system.posix_acl_default"

struct nest_level {
    int fd;
    struct stack image; /* What shows through here. */
    /* The directory gets these when it is left: making a file in it would change the one and inherit the other. */
    struct timespec modify_time;
    struct buf default_acl;
};

struct nest {
    struct trail trail; /* Of the current directory. */
    struct nest_level levels[TREE_DEPTH_MAX + 1];
};

struct nest *nest_new(int disk_fd, const struct stack *image);
static inline struct nest_level *nest_top(struct nest *nest) { return &nest->levels[nest->trail.depth]; }
/* `path` is a trail's text. A missing directory is made, like the image's if that has it. */
int nest_go(struct nest *nest, const char *path, struct err *err);
/* Leaves them all, the root too. */
int nest_finish(struct nest *nest, struct err *err);
void nest_free(struct nest *nest);
