/* A node's cgroup tree: where it is, and how it comes and goes. Every call blocks.
 *
 *   v1, hybrid   in each hierarchy, <the cgroup we started in>/bothy-KEY/tenant-NAME/ID
 *   v2, systemd  system.slice/bothy-KEY.scope/bothy-KEY/tenant-NAME/ID
 *   v2, without  <the cgroup we started in>/bothy-KEY/tenant-NAME/ID, and beside it a leaf for what ran there */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#define TREE_TENANT_PREFIX "tenant-"

/* v1 has a hierarchy for each of these. v2 has one, which stands in for all. The freezer is last, since a sandbox
 * does without it. */
enum hierarchy {
    HIERARCHY_CPU,
    HIERARCHY_CPUACCT,
    HIERARCHY_MEMORY,
    HIERARCHY_PIDS,
    HIERARCHY_FREEZER,
    HIERARCHY_COUNT
};
extern const char *const tree_controllers[HIERARCHY_COUNT];

struct tree {
    bool v2;
    bool limits_swap;      /* The kernel accounts for it. */
    size_t count;          /* Of hierarchies. */
    uint64_t machine_pids; /* How many processes and threads the kernel allows in all. */
    char name[32];         /* "bothy-KEY" */
    char *mount[HIERARCHY_COUNT];
    char *base[HIERARCHY_COUNT]; /* The tree's parent, beneath the mount: "" or "/a/b". */
};

/* Finds the tree by the note in run_fd's directory, or makes it and the note. Call tree_close after a failure too. */
int tree_open(struct tree *tree, const char *key, int run_fd, struct err *err);
void tree_close(struct tree *tree);
/* Kills everything in the noted tree, if there is one, and removes it. */
int tree_destroy(const char *key, int run_fd, struct err *err);

/* `group` is beneath the tree's top, as "tenant-NAME/ID" is; `file` may be "". The caller frees the path. */
char *tree_path(const struct tree *tree, enum hierarchy hierarchy, const char *group, const char *file);

/* Removes a group and those beneath it, killing what runs there, frozen or not. A missing one is no error. */
int tree_remove(const struct tree *tree, const char *group, struct err *err);
/* Never waits, and leaves a group that is in use. */
void tree_remove_if_empty(const struct tree *tree, const char *group);
/* That, for every tenant's. */
int tree_prune(const struct tree *tree, struct err *err);
/* Sets a pidfd of the group's process that is pid 1 in its namespace, or -1 if there is none. */
int tree_find_init(const struct tree *tree, const char *group, int *ret_pidfd, struct err *err);

/* Fills *err from one of libcgroup's codes, and returns -1. */
int tree_library_error(int code, const char *doing, struct err *err);
