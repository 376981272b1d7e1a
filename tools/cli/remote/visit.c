/* `bothy access-log`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#define LINES_DEFAULT 100
#define LINES_MAX 1000000

static void add_visit(struct table *table, const struct bothy_visit *visit) {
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

/* The newest lines are found first, and printed last. */
static int access_log(struct session *session, const struct args *args) {
    unsigned wanted = LINES_DEFAULT;
    struct bothy_visit_query query = {
        .size = sizeof query, .workspace = args->words[0], .route = args_value(args, "name", NULL), .newest_first = true
    };
    if (refuse_empty_words(args, session->err) < 0 ||
        args_number(args, "lines", 1, LINES_MAX, &wanted, session->err) < 0 ||
        period_from_args(args, clock_wall_us(), &query.start_time_us, &query.end_time_us, session->err) < 0)
        return -1;
    scoped(buf_free) struct buf found = { 0 };
    json_auto_t *as_json = json_array();
    size_t count = 0;
    do {
        const struct bothy_visit_page *page = ASK(session, bothy_visit_list, &query);
        if (!page) return -1;
        json_auto_t *answer = session->json ? result_json(page) : NULL;
        (void)json_array_extend(as_json, json_object_get(answer, "visits"));
        buf_append(&found, slice_of(page->items, page->count * sizeof *page->items));
        count += page->count;
        query.page_token = page->next_page_token;
    } while (query.page_token[0] && count < wanted);
    struct table table =
        session->json ? (struct table){ 0 } : session_table(session, "TIME ROUTE ADDRESS STATUS BYTES MS REQUEST");
    for (size_t i = count < wanted ? count : wanted; i-- > 0;)
        session->json ? output_json(json_incref(json_array_get(as_json, i)))
                      : add_visit(&table, ((const struct bothy_visit **)found.ptr)[i]);
    if (!session->json) table_print(&table);
    return 0;
}

const struct command access_log_command = {
    .name = "access-log",
    .words = "[NAME]",
    .summary = "print the last requests to a workspace's routes, or to all yours",
    .details = "A request shows a second or two after its end. With --json, each is one line.\n" PERIOD_HELP,
    .options =
        (const struct command_option[]){
            { "lines", "COUNT", "how many (default 100)", 'n' },
            { "name", "NAME", "only the route with this name or domain", 0 },
            PERIOD_OPTIONS,
            { 0 },
        },
    .words_max = 1,
    .call = access_log,
    .audience = FOR_A_TENANT,
};
