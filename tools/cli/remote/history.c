/* `bothy events` and `bothy audit`. Neither has a bound, so both print as they read. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

/* A stream cannot wait for its widest cell. */
static void print_event_line(const struct session *session, const char *const cells[5], const char *message) {
    scoped(drop_mem) char *tenant = session->across_tenants ? mem_printf("%-20s  ", cells[0]) : mem_strdup("");
    output_line("%s%-20s  %-20s  %-18s  %-20s  %s", tenant, cells[1], cells[2], cells[3], cells[4], message);
}

/* The caller frees it. */
static char *subject_of(const struct bothy_event *event) {
    if (event->route[0]) return mem_printf("%s:%u (%s)", event->workspace, event->port, event->route);
    if (event->port) return mem_printf("%s:%u", event->workspace, event->port);
    if (event->task[0]) return mem_printf("%s (%s)", event->workspace, event->task);
    const char *names[] = { event->workspace, event->node, event->release, event->build, event->image };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i][0]) return mem_strdup(names[i]);
    return mem_strdup("-");
}

struct event_printer {
    struct session *session;
    bool began;
};

static int print_event(void *context, const struct bothy_event *event, const char *cursor) {
    struct event_printer *printer = context;
    struct session *session = printer->session;
    if (!printer->began && !session->json)
        print_event_line(session, (const char *[]){ "TENANT", "CURSOR", "TIME", "TYPE", "WORKSPACE" }, "MESSAGE");
    printer->began = true;
    if (event && session->json) {
        output_json(result_json(event));
    } else if (event) {
        struct short_text time = time_text(event->time_us);
        scoped(drop_mem) char *workspace = subject_of(event);
        print_event_line(session, (const char *[]){ event->tenant, cursor, time.text, event->type, workspace },
                         event->message[0]  ? event->message
                         : event->reason[0] ? event->reason
                                            : "-");
    }
    return session_flush(session);
}

static int events(struct session *session, const struct args *args) {
    bool follow = args_flag(args, "follow");
    struct bothy_event_query query = { .size = sizeof query,
                                       .cursor = args_value(args, "cursor", NULL),
                                       .project = args_value(args, "project", NULL),
                                       .workspace = args_value(args, "workspace", NULL),
                                       .from_start = args_flag(args, "from-start") || !follow,
                                       .until_now = !follow };
    if (query.cursor && args_flag(args, "from-start"))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "--cursor says where to start; leave out that or --from-start");
    struct event_printer printer = { session };
    return bothy_event_watch(session->client, &query, print_event, &printer, &session->error) < 0
               ? session_fail(session)
               : 0;
}

const struct command events_command = {
    .name = "events",
    .summary = "print or follow what happens to workspaces, routes and the tenant",
    .details =
        "Prints the events that are kept, oldest first. With --follow it prints new ones as they come, and goes\n"
        "on where it was if the connection breaks. With --json, each event is one line.\n",
    .options =
        (const struct command_option[]){
            { "follow", NULL, "wait for new events, starting now", 'f' },
            { "from-start", NULL, "with --follow: start with the oldest that is kept", 0 },
            { "cursor", "CURSOR", "start after the event that has this one", 0 },
            { "workspace", "NAME", "only workspaces that have had this name or id", 0 },
            { "project", "NAME", "only this project", 0 },
            { 0 },
        },
    .call = events,
    .audience = FOR_ANY_TENANT,
};

static void add_entry(struct table *table, const struct bothy_audit_item *item) {
    table_add(table, "%s", item->tenant);
    table_add(table, "%s", time_text(item->time_us).text);
    table_add(table, "%s%s", item->by_operator ? OPERATOR_MARK : "", item->principal);
    table_add(table, "%s", item->address);
    table_add(table, "%s", item->method);
    item->count > 1 ? table_add(table, "%s*%u", item->result, item->count) : table_add(table, "%s", item->result);
    table_add_list(table, item->target);
}

static void print_page(const struct session *session, const struct bothy_audit_page *page, bool is_first) {
    if (session->json) {
        json_auto_t *answer = result_json(page);
        for (size_t i = 0; i < page->count; i++)
            output_json(json_incref(json_array_get(json_object_get(answer, "items"), i)));
        return;
    }
    struct table table = session_table(session, "TENANT TIME PRINCIPAL ADDRESS METHOD RESULT TARGET");
    table.hide_heading = !is_first;
    for (size_t i = 0; i < page->count; i++) add_entry(&table, page->items[i]);
    table_print(&table);
}

/* From an id, a prefix or a whole secret. */
static char *token_id_in(const char *text) {
    const char *id = text_after(text, "bothy_") ?: text;
    return mem_copy(id, strcspn(id, "_"));
}

static int audit(struct session *session, const struct args *args) {
    struct bothy_audit_query query = { .size = sizeof query,
                                       .principal = args_value(args, "principal", NULL),
                                       .method = args_value(args, "method", NULL),
                                       .result = args_value(args, "result", NULL),
                                       .target = args_value(args, "target", NULL) };
    if (period_from_args(args, clock_wall_us(), &query.start_time_us, &query.end_time_us, session->err) < 0) return -1;
    scoped(drop_mem) char *token_id = token_id_in(args_value(args, "token", ""));
    query.token_id = token_id;
    const struct bothy_audit_page *page = NULL;
    bool printed = false;
    do {
        const struct bothy_audit_page *next = bothy_audit_list(session->client, &query, &session->error);
        bothy_free(page);
        if (!(page = next)) return session_fail(session);
        query.page_token = page->next_page_token;
        if (page->count || !query.page_token[0]) print_page(session, page, !printed);
        printed |= page->count > 0;
    } while (query.page_token[0] && !ferror(stdout));
    bothy_free(page);
    return 0;
}

const struct command audit_command = {
    .name = "audit",
    .summary = "print who changed what, and who was refused",
    .details =
        "  bothy audit --from 1d --principal alice\n\n"
        "Oldest first. A result like RATE_LIMITED*40 stands for that many refusals, and a principal "
        "like\n" OPERATOR_MARK "ops is one of the operator's. With --json, each entry is one line.\n" PERIOD_HELP,
    .options =
        (const struct command_option[]){
            PERIOD_OPTIONS,
            { "principal", "NAME", "only this principal's calls", 0 },
            { "token", "PREFIX", "only those made with the token that has this prefix or id", 0 },
            { "method", "METHOD", "only this method, such as WorkspaceService/Delete", 0 },
            { "result", "RESULT", "only this result, such as OK or PERMISSION_DENIED", 0 },
            { "target", "NAME", "only calls that named or made this", 0 },
            { 0 },
        },
    .call = audit,
    .audience = FOR_ANY_TENANT,
};
