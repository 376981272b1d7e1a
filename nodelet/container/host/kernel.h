/* Small blocking helpers for the kernel's files and for processes. */
#pragma once

#include "common/base/err.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* One write to a file of /proc or a cgroup. Leaves the cause in errno too. */
int kernel_write(int dir_fd, const char *path, const char *text, struct err *err);

/* The number on the line "key NUMBER"; with a NULL key, the number that is the whole text. */
bool kernel_parse_counter(const char *text, const char *key, uint64_t *ret_value);
/* The same from a file, read afresh from its start. */
int kernel_read_counter(int fd, const char *key, uint64_t *ret_value, struct err *err);
int kernel_read_counter_at(int dir_fd, const char *path, const char *key, uint64_t *ret_value, struct err *err);

/* Calls `visit` with each name but "." and "..", and stops when it fails. It may remove the entry. A missing directory
 * has no entries. */
typedef int kernel_visit_fn(void *ctx, const char *name, struct err *err);
int kernel_each_entry(int dir_fd, const char *path, kernel_visit_fn *visit, void *ctx, struct err *err);

/* Whether the descriptor became readable in time. A pidfd does when its process ends. */
bool kernel_await(int fd, int timeout_ms);
/* For what the kernel gives no event: sleeps a moment and returns true, or returns false once the deadline is past. */
bool kernel_pause_until(uint64_t deadline_ms);
