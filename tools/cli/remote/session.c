#include "tools/cli/remote/session.h"

#include "proto/egress/rule.h"
#include "tools/cli/remote/terminal.h"

#include <errno.h>
#include <signal.h>

static const int cancelling_signals[] = { SIGINT, SIGTERM, SIGHUP };
static struct bothy *volatile client_to_cancel;
static volatile sig_atomic_t caught_signal;

static void on_signal(int signal) {
    caught_signal = signal;
    terminal_restore(); /* Now, since a second signal leaves no time for it. */
    if (client_to_cancel) bothy_cancel(client_to_cancel);
}

/* A signal that we were started ignoring, as under nohup, stays ignored. */
static void handle_signals(void (*handler)(int)) {
    for (size_t i = 0; i < COUNT_OF(cancelling_signals); i++) {
        struct sigaction before;
        if (sigaction(cancelling_signals[i], NULL, &before) < 0 || before.sa_handler == SIG_IGN) continue;
        /* No SA_RESTART, so that a blocked write returns. A second Ctrl-C ends the process at once. */
        sigaction(cancelling_signals[i], &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESETHAND }, NULL);
    }
}

void session_end_at_signals(void) { handle_signals(SIG_DFL); }

static bool across_tenants(const struct args *args) {
    return args->command->audience == FOR_ANY_TENANT && args_flag(args, "all-tenants");
}

struct bothy *session_open_client(const struct args *args, struct bothy_error *error) {
    struct bothy *client = bothy_open(NULL, error);
    if (!client) return NULL;
    if (args->command->audience == FOR_THE_OPERATOR || across_tenants(args))
        bothy_act_as_operator(client);
    else if (args_flag(args, "tenant"))
        bothy_act_for(client, args_value(args, "tenant", NULL));
    return client;
}

int session_run(const struct args *args, struct err *err) {
    struct session session = { .json = args->json, .across_tenants = across_tenants(args), .err = err };
    if (session.across_tenants && args_flag(args, "tenant"))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--tenant names one tenant; leave out that or --all-tenants");
    if (!(session.client = session_open_client(args, &session.error))) return session_fail(&session);
    client_to_cancel = session.client;
    handle_signals(on_signal);
    int status = args->command->call(&session, args);
    handle_signals(SIG_DFL);
    client_to_cancel = NULL;
    for (size_t i = 0; i < session.results.len / sizeof(void *); i++) bothy_free(((void **)session.results.ptr)[i]);
    buf_free(&session.results);
    bothy_close(session.client);
    if (caught_signal) (void)raise(caught_signal);
    return status;
}

int session_fail(struct session *session) {
    int cause = session->write_errno;
    if (!cause) return err_from_sdk(session->err, &session->error);
    return err_set(session->err, cause == EPIPE ? ERR_CANCELED : ERR_INTERNAL, cause, "cannot write to stdout");
}

const void *session_keep(struct session *session, const void *result) {
    if (!result) session_fail(session);
    buf_append(&session->results, slice_of(&result, sizeof result));
    return result;
}

int session_flush(struct session *session) {
    if (fflush(stdout) == 0 && !ferror(stdout)) return 0;
    session->write_errno = errno ?: EIO;
    return -1;
}

json_t *result_json(const void *result) { return json_loads(bothy_json(result), 0, NULL); }

int session_show(struct session *session, const void *result, void (*print)(const void *result)) {
    if (!result) return -1;
    if (session->json)
        output_json(result_json(result));
    else if (print)
        print(result);
    return 0;
}

int session_done(struct session *session, int rc) {
    if (rc < 0) return session_fail(session);
    if (session->json) output_json(json_object());
    return 0;
}

int session_check(struct session *session, int rc) { return rc < 0 ? session_fail(session) : 0; }

int session_each(struct session *session, const struct args *args, const char *const *words, enum err_reason missing,
                 word_fn *act) {
    int status = 0;
    for (; *words; words++) {
        if (act(session, args, *words) == 0) continue;
        if (session->err->reason != missing) return -1;
        output_error(session->err, session->json);
        status = EXIT_BOTHY_FAILED;
    }
    return status;
}

int session_item(struct session *session, const void *item, void (*print)(const void *item)) {
    session_show(session, item, print);
    return session_flush(session);
}

struct table session_table(const struct session *session, const char *heading) {
    struct table table = { .hide_first = text_after(heading, "TENANT ") && !session->across_tenants };
    table_heading(&table, heading);
    table.columns = table.count;
    return table;
}

int session_list(struct session *session, const void *result, const char *heading, row_fn *add_row) {
    if (!result || session->json) return session_show(session, result, NULL);
    struct {
        size_t count;
        const void *const *items;
    } list;
    memcpy(&list, result, sizeof list);
    struct table table = session_table(session, heading);
    for (size_t i = 0; i < list.count; i++) add_row(&table, list.items[i]);
    table_print(&table);
    return 0;
}

static void warn_of_denial(const struct bothy_denial *denial) {
    const char *verb = text_after(denial->reason, "UN") ? "could not reach" : "denied";
    output_note("bothy: %s %s: %s%s%s", verb, rule_for(denial->host, (uint16_t)denial->port).text, denial->message,
                denial->remedy[0] ? "; to allow it: " : "", denial->remedy);
}

void warn_of_interruption(const struct bothy_result *result) {
    for (const struct bothy_denial *const *denial = result->denials; *denial; denial++) warn_of_denial(*denial);
    if (result->interruption[0]) output_note("bothy: %s: %s", result->interruption, result->interruption_message);
}

static void warn_of_unconfirmed(const char *kind, const char *const *unconfirmed) {
    scoped(drop_mem) char *names = output_join(unconfirmed, ", ");
    if (names[0])
        output_note("bothy: the change is saved, but these %s did not confirm it, and go on as before until they "
                    "reach the scheduler again: %s",
                    kind, names);
}

void warn_of_edges(const char *const *unconfirmed) { warn_of_unconfirmed("edges", unconfirmed); }
void warn_of_nodes(const char *const *unconfirmed) { warn_of_unconfirmed("nodes", unconfirmed); }

int session_revoked(struct session *session, const struct bothy_revocation *revocation) {
    if (revocation) warn_of_edges(revocation->unconfirmed_edges);
    return session_show(session, revocation, NULL);
}
