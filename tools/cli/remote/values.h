/* The values that people type for the API's commands, and how they are shown. Pure. */
#pragma once

#include "common/base/text.h"
#include "tools/cli/frame/command.h"

#include <bothy.h>

/* The rows for what limits_from_args and container_from_args read. DEFAULT drops or keeps its text. */
/* clang-format off */
#define LIMIT_OPTIONS(DEFAULT) \
    { "cpu", "CORES", "its CPU limit, such as 0.5 or 2" DEFAULT(" (default 1)"), 0 }, \
    { "memory", "SIZE", "its memory limit" DEFAULT(" (default 512M)"), 0 }, \
    { "disk", "SIZE", "how much it may write" DEFAULT(" (default 4G)"), 0 }, \
    { "processes", "N", "its limit of processes and threads" DEFAULT(" (default 1024)"), 0 }, \
    { "shm", "SIZE", "the size of /dev/shm" DEFAULT(" (default half of the memory)"), 0 }, \
    { "keep-output", "SIZE", "how much of its detached commands' output is kept" DEFAULT(" (default 64M)"), 0 }
#define WITH_DEFAULT(text) text
#define WITHOUT_DEFAULT(text)
#define CONTAINER_OPTIONS \
    { "image", "IMAGE", "what it starts from (default `default`)", 0 }, \
    LIMIT_OPTIONS(WITH_DEFAULT), \
    { "env", "KEY=VALUE", "set an environment variable; may be repeated", 'e' }, \
    { "project", "NAME", "the project that it belongs to (default `default`)", 0 }, \
    { "label", "KEY=VALUE", "attach a label; may be repeated", 0 }
#define PERIOD_OPTIONS \
    { "from", "TIME", "start here (default the earliest)", 0 }, \
    { "to", "TIME", "stop just before here (default now)", 0 }
/* clang-format on */
#define PERIOD_HELP "TIME is RFC 3339 (2026-03-01T12:00:00Z), a date in UTC, an age such as 10m or 2d, or `now`.\n"

/* *container starts zeroed, and borrows from args. Free it after a failure too. */
int container_from_args(const struct args *args, struct bothy_container *container, struct err *err);
void container_free(struct bothy_container *container);
int limits_from_args(const struct args *args, struct bothy_container *container, struct err *err);
/* These leave what they set as it was if its option is not given. */
int duration_from_args(const struct args *args, const char *name, uint64_t *ret_ms, struct err *err);
int period_from_args(const struct args *args, int64_t now_us, int64_t *ret_start_us, int64_t *ret_end_us,
                     struct err *err);

int port_parse(const char *text, uint32_t *ret_port, struct err *err);
int signal_parse(const char *text, int *ret_signal, struct err *err); /* "KILL", "sigkill" or "9" */
/* RFC 3339, a date (its start, in UTC), "now", or an age such as 10m. */
int moment_parse(const char *text, int64_t now_us, int64_t *ret_us, struct err *err);

/* "LOCAL:PATH" for an input, "PATH:LOCAL" for an output, or only the first half. LOCAL may hold colons. It cuts `text`
 * in two, and borrows from it. */
struct bothy_transfer transfer_parse(char *text, bool is_input);
/* The PATH of "NAME:PATH", or NULL if the word is a local path: it has no colon, or a slash before the first. */
const char *remote_path(const char *word);

/* Before the name of a principal of the operator's. No name holds a colon. */
#define OPERATOR_MARK "operator:"

struct short_text cores_text(uint64_t millicores);                /* "0.5" */
struct short_text age_text(int64_t then_us, int64_t now_us);      /* "45s", "3h" */
struct short_text expiry_text(int64_t expire_us, int64_t now_us); /* "14m", "expired", or "never" for 0. */
struct short_text time_text(int64_t wall_us);                     /* RFC 3339, to the second. */
