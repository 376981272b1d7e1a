/* `bothy usage export`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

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

static int query_from_args(const struct args *args, struct bothy_usage_query *query, struct err *err) {
    *query = (struct bothy_usage_query){
        .size = sizeof *query,
        .workspace = args_value(args, "workspace", NULL),
        .project = args_value(args, "project", NULL),
        .period = args_value(args, "by", NULL),
        .format = args_value(args, "format", args->json ? "jsonl" : "csv"),
    };
    if (args->json && !text_equal(query->format, "jsonl"))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--json means --format jsonl; leave out one of the two");
    return period_from_args(args, clock_wall_us(), &query->start_time_us, &query->end_time_us, err);
}

static int export(struct session *session, const struct args *args) {
    struct bothy_usage_query query;
    if (query_from_args(args, &query, session->err) < 0) return -1;
    return bothy_usage_export(session->client, &query, write_rows, session, &session->error) < 0 ? session_fail(session)
                                                                                                 : 0;
}

const struct command usage_export_command = {
    .name = "usage export",
    .summary = "print what workspaces and sandboxes have used, second by second",
    .details = "  bothy usage export --workspace dev --from 10m\n"
               "  bothy usage export --from 2026-03-01 --to 2026-04-01 --by day > march.csv\n\n" PERIOD_HELP,
    .options =
        (const struct command_option[]){
            { "workspace", "NAME", "only workspaces that have had this name or id, deleted ones too", 0 },
            { "project", "NAME", "only this project", 0 },
            PERIOD_OPTIONS,
            { "by", "PERIOD", "one row for each second (the default), minute, hour or day", 0 },
            { "format", "FORMAT", "csv (the default) or jsonl", 0 },
            { 0 },
        },
    .call = export,
    .audience = FOR_ANY_TENANT,
};
