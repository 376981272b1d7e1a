/* `bothy access-log`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/tail.h"
#include "tools/cli/remote/values.h"

static void add_visit(struct table *table, const void *item) {
    const struct bothy_visit *visit = item;
    table_add(table, "%s", time_text(visit->time_us).text);
    visit->route[0] || !visit->port ? table_add(table, "%s", visit->route)
                                    : table_add(table, "%s:%u", visit->workspace, visit->port);
    table_add(table, "%s", visit->address);
    table_add(table, "%u%s%s", visit->status, visit->reason[0] ? ":" : "", visit->reason);
    table_add(table, "%ju", (uintmax_t)visit->response_bytes);
    visit->method[0] ? table_add(table, "%ju", (uintmax_t)visit->duration_ms) : table_add(table, "%s", "");
    visit->method[0] ? table_add(table, "%s %s", visit->method, visit->path)
                     : table_add(table, "(%u more requests)", visit->count);
}

static const void *ask(struct session *session, void *query, const char *page_token) {
    ((struct bothy_visit_query *)query)->page_token = page_token;
    return ASK(session, bothy_visit_list, query);
}

static int access_log(struct session *session, const struct args *args) {
    static const struct tail tail = { ask, "visits", "TIME ROUTE ADDRESS STATUS BYTES MS REQUEST", add_visit };
    struct bothy_visit_query query = {
        .size = sizeof query, .workspace = args->words[0], .route = args_value(args, "name", NULL), .newest_first = true
    };
    if (refuse_empty_words(args, session->err) < 0 ||
        period_from_args(args, clock_wall_us(), &query.start_time_us, &query.end_time_us, session->err) < 0)
        return -1;
    return tail_print(session, args, &tail, &query);
}

const struct command access_log_command = {
    .name = "access-log",
    .words = "[NAME]",
    .summary = "print the last requests to a workspace's routes, or to all yours",
    .details = "A request shows a second or two after its end. With --json, each is one line.\n" PERIOD_HELP,
    .options =
        (const struct command_option[]){
            LINES_OPTION,
            { "name", "NAME", "only the route with this name or domain", 0 },
            PERIOD_OPTIONS,
            { 0 },
        },
    .words_max = 1,
    .call = access_log,
    .audience = FOR_A_TENANT,
};
