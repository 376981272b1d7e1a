/* The values that people type for the API's commands, and how they are shown. Pure. */
#pragma once

#include "common/base/text.h"
#include "tools/cli/frame/command.h"

#include <bothy.h>

/* clang-format off */
#define USER_OPTION { "user", "USER", "whose permissions count, and who owns what is made (default `user`)", 'u' }
#define NO_CLOBBER_OPTION { "no-clobber", NULL, "fail rather than replace anything", 'n' }
#define ENV_OPTION { "env", "KEY=VALUE", "set an environment variable; may be repeated", 'e' }
#define LABEL_OPTION { "label", "KEY=VALUE", "attach a label; may be repeated", 0 }
#define PROJECT_OPTION { "project", "NAME", "the project that it belongs to (default `default`)", 0 }
#define ONLY_PROJECT_OPTION { "project", "NAME", "only this project's", 0 }
#define PERIOD_OPTIONS \
    { "from", "TIME", "start here (default the earliest)", 0 }, \
    { "to", "TIME", "stop just before here (default now)", 0 }
/* clang-format on */
#define PATH_HELP "A relative PATH starts in /workspace.\n"
#define PERIOD_HELP "TIME is RFC 3339 (2026-03-01T12:00:00Z), a date in UTC, an age such as 10m or 2d, or `now`.\n"

#define OPTIONS(...) .options = ((const struct command_option[]){ __VA_ARGS__, { 0 } })

const char *project_from_args(const struct args *args);                    /* Or NULL. */
struct bothy_file_options file_options_from_args(const struct args *args); /* With USER_OPTION read. */
/* These leave what they set as it was if its option is not given. */
int duration_from_args(const struct args *args, const char *name, uint64_t *ret_ms, struct err *err);
int size_from_args(const struct args *args, const char *name, uint64_t *ret_bytes, struct err *err);
/* Unlike those two, it takes 0. */
int offset_from_args(const struct args *args, const char *name, uint64_t *ret_bytes, struct err *err);
/* A duration; or BOTHY_NEVER for `never` or `off`. */
int duration_or_never_from_args(const struct args *args, const char *name, uint64_t *ret_ms, struct err *err);
int mode_from_args(const struct args *args, uint32_t *ret_mode, struct err *err);
int port_from_args(const struct args *args, const char *name, uint32_t *ret_port, struct err *err);
int period_from_args(const struct args *args, int64_t now_us, int64_t *ret_start_us, int64_t *ret_end_us,
                     struct err *err);
/* The API takes an empty name as the default, so an unset shell variable must not get that far. */
int refuse_empty_words(const struct args *args, struct err *err);
int refuse_zero(const char *name, struct err *err);

int tty_size_parse(const char *text, struct bothy_terminal *ret_terminal, struct err *err); /* "120x40" */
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
struct short_text duration_text(uint64_t ms);                     /* "1h30m", as it can be typed; or "never". */
struct short_text mode_text(const char *type, uint32_t mode);     /* "drwxr-xr-x" */
struct short_text age_text(int64_t then_us, int64_t now_us);      /* "45s", "3h" */
struct short_text expiry_text(int64_t expire_us, int64_t now_us); /* "14m", "expired", or "never" for 0. */
struct short_text digest_text(const char *digest);                /* "sha256:" and its first 12 digits. */
struct short_text time_text(int64_t wall_us);                     /* RFC 3339, to the second. */
