/* A command's time with the cluster: its client, the results it got, the signals that cancel it, and the usual ways
 * to print an answer. */
#pragma once

#include "common/base/mem.h"
#include "common/base/text.h"
#include "tools/cli/frame/command.h"
#include "tools/cli/frame/output.h"

struct session {
    struct bothy *client;
    struct bothy_error error; /* For the SDK's calls to fill. */
    struct err *err;          /* Why the command failed. */
    bool json, across_tenants;
    struct buf results;
    int write_errno;
};

/* Runs the command's `call`, with a client that acts for its audience. SIGINT, SIGTERM and SIGHUP cancel the call in
 * progress, and the process then ends by that signal, so that a shell's loop stops too. */
int session_run(const struct args *args, struct err *err);
void session_end_at_signals(void); /* From now on they end it at once: for a command that is in no call. */
/* Another client like the session's, for a child process; or NULL. */
struct bothy *session_open_client(const struct args *args, struct bothy_error *error);

/* ASK(session, bothy_workspace_get, name) makes that call. The session frees the result, or has `err` if it is NULL. */
#define ASK(session, function, ...) \
    ((__typeof__(function((session)->client, ##__VA_ARGS__, NULL)))session_keep( \
        session, function((session)->client, ##__VA_ARGS__, &(session)->error)))
const void *session_keep(struct session *session, const void *result);
int session_fail(struct session *session); /* Fills `err` after a call that failed, and returns -1. */
/* For a callback to return: it flushes while the SDK holds SIGPIPE back, so that session_fail can name the cause. */
int session_flush(struct session *session);

json_t *result_json(const void *result); /* The API's response. The caller owns it. */

/* These end a command. Each returns -1 if the call failed, and otherwise prints its answer, as JSON if that was asked
 * for. `print` may be NULL. */
int session_show(struct session *session, const void *result, void (*print)(const void *result));
int session_done(struct session *session, int rc); /* For a call that has no result. */
int session_revoked(struct session *session, const struct bothy_revocation *revocation);
/* Calls `act` for each word. One that fails for the reason `missing` is reported and spares none of the others; any
 * other failure would only repeat. Returns as a command does. */
typedef int word_fn(struct session *session, const struct args *args, const char *word);
int session_each(struct session *session, const struct args *args, const char *const *words, enum err_reason missing,
                 word_fn *act);
int session_check(struct session *session, int rc); /* 0, or session_fail. */
typedef void row_fn(struct table *table, const void *item);
int session_list(struct session *session, const void *list, const char *heading, row_fn *add_row);

/* A table with that heading. A first column named TENANT shows only with --all-tenants. */
struct table session_table(const struct session *session, const char *heading);
/* For a callback: the item as a line of JSON, if that was asked for; else what `print` makes of it. */
int session_item(struct session *session, const void *item, void (*print)(const void *item));
void warn_of_interruption(const struct bothy_result *result); /* And of what it was denied. */
void warn_of_edges(const char *const *unconfirmed);
void warn_of_nodes(const char *const *unconfirmed);
