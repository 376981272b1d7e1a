/* A task's scope: which of a workspace's paths it may change, and which changes nobody is shown. Pure. */
#pragma once

#include "proto/tree/pattern.h"

#define SCOPE_PATHS_MAX 64 /* Of each of the two lists, as they are given. */
/* Definitions may hold secrets, so the diff leaves them out, and the report says only that they changed. */
#define SCOPE_SERVICES_DIR "/etc/bothy/services"

/* A pattern as a task keeps it: absolute and clean. The caller frees it. */
char *scope_spell(const char *typed, struct err *err);
/* What is ignored unless the scope, as it is kept, names something there. Fills `out`, and returns the count. */
#define SCOPE_DEFAULTS_MAX 32
size_t scope_default_ignores(char *const *scope, size_t count, const char *out[SCOPE_DEFAULTS_MAX]);

/* A zeroed one is empty and ready. */
struct task_scope {
    struct patterns allowed, ignored;
};
int scope_add(struct patterns *patterns, char *const *kept, size_t count, struct err *err);
void scope_free(struct task_scope *scope); /* Fits scoped(). */

enum placing { PLACING_INSIDE, PLACING_OUTSIDE, PLACING_IGNORED };
enum placing scope_place(const struct task_scope *scope, const char *absolute_path);
