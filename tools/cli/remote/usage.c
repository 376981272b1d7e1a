/* `bothy usage export` and `bothy billing cost`. */
#include "common/base/clock.h"
#include "common/base/date.h"
#include "tools/cli/remote/billing.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/values.h"

#include <limits.h>
#include <sys/param.h>
#include <zstd.h>

#define COST_PLACES 4
#define FRAME_CONTENT_BYTES_MAX (16 * MIB)

/* Only the cluster knows the tenant's time zone, so a date goes as it is. */
static int read_bound(const struct args *args, const char *name, int64_t now_us, int64_t *ret_us, const char **ret_date,
                      struct err *err) {
    const char *text = args_value(args, name, NULL);
    struct when when;
    if (!text) return 0;
    if (when_parse(text, &when, err) == 0 && when.is_date) {
        *ret_date = text;
        return 0;
    }
    if (moment_parse(text, now_us, ret_us, err) < 0) return err_wrap(err, "--%s", name);
    if (*ret_us == 0) *ret_date = "1970-01"; /* The SDK takes 0 as not given. */
    return 0;
}

int usage_query_from_args(const struct args *args, struct bothy_usage_query *query, struct err *err) {
    *query = (struct bothy_usage_query){ .size = sizeof *query,
                                         .workspace = args_value(args, "workspace", NULL),
                                         .project = args_value(args, "project", NULL),
                                         .labels = args_values(args, "label"),
                                         .api_key = args_value(args, "api-key", NULL),
                                         .month = args_value(args, "month", NULL) };
    int64_t now_us = clock_wall_us();
    if (read_bound(args, "from", now_us, &query->start_time_us, &query->start_date, err) < 0 ||
        read_bound(args, "to", now_us, &query->end_time_us, &query->end_date, err) < 0)
        return -1;
    if (query->end_time_us && query->end_time_us < query->start_time_us)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--to is before --from; for ages, --from takes the larger one");
    if (query->start_date && query->end_date && text_equal(query->start_date, query->end_date))
        return err_set(
            err, ERR_INVALID_ARGUMENT, 0,
            "--to is where the time stops, so this would select nothing; give the next date, or use --month");
    return 0;
}

static int write_rows(void *session, const void *data, size_t size) {
    if (isatty(STDOUT_FILENO)) {
        scoped(drop_mem) char *text = mem_copy(data, size);
        char *rest = text;
        for (const char *line; (line = strsep(&rest, "\r\n"));)
            if (line[0]) output_line("%s", line);
    } else {
        (void)fwrite(data, 1, size, stdout);
    }
    return session_flush(session);
}

/* Rows travel compressed, since encrypting and copying them twice over would be most of the work. */
struct expander {
    struct session *session;
    ZSTD_DCtx *zstd;
    struct buf rows;
    bool has_failed;
};

static int write_frame(void *ctx, const void *frame, size_t size) {
    struct expander *expander = ctx;
    size_t room = MIN(ZSTD_getFrameContentSize(frame, size), FRAME_CONTENT_BYTES_MAX);
    size_t len = ZSTD_decompressDCtx(expander->zstd, buf_reserve(&expander->rows, room), room, frame, size);
    expander->has_failed = ZSTD_isError(len);
    return expander->has_failed ? -1 : write_rows(expander->session, expander->rows.ptr, len);
}

static int print_rows(struct session *session, const struct bothy_usage_query *query) {
    struct expander expander = { session, ZSTD_createDCtx() };
    if (!expander.zstd) abort(); /* Out of memory. */
    int rc = bothy_usage_export(session->client, query, write_frame, &expander, &session->error);
    ZSTD_freeDCtx(expander.zstd);
    buf_free(&expander.rows);
    if (!expander.has_failed) return session_check(session, rc);
    return err_set(session->err, ERR_MALFORMED, 0, "the cluster sent rows that cannot be decompressed");
}

static int export(struct session *session, const struct args *args) {
    struct bothy_usage_query query;
    int rc = usage_query_from_args(args, &query, session->err);
    scoped(drop_mem) void *labels = (void *)query.labels;
    scoped(drop_mem) char *joined = NULL;
    scoped(drop_mem) const char **groups = args_list(args, "group-by", &joined);
    query.group_by = groups;
    query.period = args_value(args, "by", NULL);
    query.format = args_value(args, "format", args->json ? "jsonl" : "csv");
    query.invoice = args_value(args, "invoice", NULL);
    if (rc < 0 || args_number(args, "line", 1, UINT32_MAX, &query.line, session->err) < 0) return -1;
    if (args->json && !text_equal(query.format, "jsonl"))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0, "--json means --format jsonl; leave out one of the two");
    query.compress = true;
    return print_rows(session, &query);
}

const struct command usage_export_command = {
    .name = "usage export",
    .summary = "print what has been used and what it costs, second by second",
    .details = "  bothy usage export --workspace dev --from 10m\n"
               "  bothy usage export --month 2026-12 --by day --group-by project,label:team > december.csv\n"
               "  bothy usage export --invoice INV-000042 --line 2\n\n" DATES_HELP,
    .options =
        (const struct command_option[]){
            SELECTION_OPTIONS,
            PERIOD_OPTIONS,
            { "invoice", "NUMBER", "exactly what this invoice billed", 0 },
            { "line", "N", "with --invoice: only what its line N did", 0 },
            { "by", "PERIOD", "one row for each second (the default), minute, hour, day or month", 0 },
            { "group-by", "LIST", "sum by tenant, project, workspace, api_key or label:KEY, with commas between", 0 },
            { "format", "FORMAT", "csv (the default), jsonl or focus", 0 },
            { 0 },
        },
    .call = export,
    .audience = FOR_ANY_TENANT,
};

struct short_text cost_text(const char *amount, const char *currency) {
    size_t whole = strcspn(amount, "."), len = strnlen(amount, whole + 1 + COST_PLACES);
    bool is_tiny = strspn(amount, "0.") >= len && amount[len];
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%.*s %s", is_tiny ? INT_MAX : (int)len, is_tiny ? "<0.0001" : amount,
                   currency);
    return out;
}

static void print_cost(const void *result) {
    const struct bothy_cost *cost = result;
    struct table table = { .columns = 6 };
    table_heading(&table, "METER PLAN QUANTITY UNIT PRICE COST");
    for (const struct bothy_cost_line *const *at = cost->lines; *at; at++) {
        table_add(&table, "%s", (*at)->meter);
        table_add(&table, "%s", (*at)->plan);
        table_add(&table, "%s", (*at)->quantity);
        table_add(&table, "%s", (*at)->unit);
        table_add(&table, "%s", (*at)->unit_price);
        table_add(&table, "%s", cost_text((*at)->amount, (*at)->currency).text);
    }
    table_print(&table);
    output_line("%s at list prices, from %s to %s", cost_text(cost->amount, cost->currency).text,
                time_text(cost->start_time_us).text, time_text(cost->end_time_us).text);
}

static int cost(struct session *session, const struct args *args) {
    struct bothy_usage_query query;
    int rc = usage_query_from_args(args, &query, session->err);
    scoped(drop_mem) void *labels = (void *)query.labels;
    return rc < 0 ? -1 : session_show(session, ASK(session, bothy_usage_get_cost, &query), print_cost);
}

const struct command billing_cost_command = {
    .name = "billing cost",
    .summary = "show what has been spent so far, by meter",
    .details = "At list prices: `bothy billing compare` has allowances, tiers and minimums too.\n\n" DATES_HELP,
    .options =
        (const struct command_option[]){
            SELECTION_OPTIONS,
            { "from", "TIME", "start here (default the start of this month; with --to, the earliest)", 0 },
            { "to", "TIME", "stop just before here (default now)", 0 },
            { 0 },
        },
    .call = cost,
    .audience = FOR_A_TENANT,
};
