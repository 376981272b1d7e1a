/* Chooses the parent of a node's cgroup tree, readies it for children that have limits, and puts it back afterwards. */
#pragma once

#include "nodelet/container/cgroup/tree.h"

/* Sets tree->base. */
int place_choose(struct tree *tree, struct err *err);
/* Harmless when repeated. */
int place_prepare(const struct tree *tree, struct err *err);
/* Once the tree is gone. */
int place_restore(const struct tree *tree, struct err *err);

/* The path for a v1 controller, or for v2 if that is NULL, in the text of /proc/PID/cgroup. The root is "". Returns
 * NULL if there is no such line; the caller frees it otherwise. */
char *place_parse_membership(const char *text, const char *controller);

/* Calls `visit` with each process in a cgroup's directory, and stops when it fails. A missing directory has none. */
typedef int place_member_fn(void *ctx, int pid, struct err *err);
int place_each_member(const char *dir, place_member_fn *visit, void *ctx, struct err *err);
/* Returns a pidfd if the process is in a cgroup whose path has `name` in it, else -1. A listed pid may have passed to
 * a stranger since, so signal only through this. */
int place_open_member(int pid, const char *name);
/* Kills the processes of one cgroup, which has `name` in its path. */
int place_kill_members(const char *dir, const char *name, struct err *err);
