/* Where a call's path leads, and the directory that holds it. Paths here are absolute, and the kernel's bytes. */
#pragma once

#include "common/base/err.h"
#include "proto/tree/flush.h"

#include <stdbool.h>

/* A request's path, without empty and "." components, and without ".." as far as the directories exist. An empty one is
 * the work directory, or an error if the name of a required `field` is given. The caller frees it. */
char *place_resolve(const char *text, const char *field, struct err *err);
/* Refuses a request's path that is "/" or ends in "." or "..", as rm and mv do: it is seldom what was meant. */
int place_require_name(const char *text, const char *verb, struct err *err);
/* The caller frees it. */
char *place_parent(const char *path);
/* A descriptor (O_PATH) for the directory that holds the path, or -1 with errno set. If `made` is not NULL, missing
 * directories are made, and then it is set. */
int place_open_parent(const char *path, bool *made);
/* The same as rename and unlink would say of taking the path out of its directory: 0, or -1 with errno set. */
int place_check_removable(const char *path);
bool place_is_mount(int dir_fd, const char *name);
/* Whether /proc or /sys is mounted there, whose files are endless, or made afresh for each reader. */
bool place_is_the_kernels(int dir_fd, const char *name);

/* Makes all changes to the directory's file system outlast a power cut. Returns -1 with errno set, as does the next. */
int place_commit(struct flush_policy policy, int dir_fd);
/* The same for the names in it and on the way to it alone. Unlike a commit, this waits for nobody else's data. */
int place_sync_names(struct flush_policy policy, int dir_fd);

/* Refuses a `mode` that is more than permission bits. */
int place_check_mode(uint32_t mode, struct err *err);
