/* `bothy egress log` and `suggest`. */
#include "common/base/clock.h"
#include "common/base/mem.h"
#include "proto/egress/rule.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/tail.h"
#include "tools/cli/remote/values.h"
#include "tools/sdk/c/include/bothy.h"

/* clang-format off */
#define QUERY_OPTIONS \
    { "denied", NULL, "leave out what was allowed", 0 }, \
    { "project", "NAME", "only this project's", 0 }, \
    PERIOD_OPTIONS
/* clang-format on */

static int query_from_args(const struct args *args, struct bothy_egress_query *query, struct err *err) {
    *query = (struct bothy_egress_query){ .size = sizeof *query,
                                          .workspace = args->words[0],
                                          .project = args_value(args, "project", NULL),
                                          .newest_first = true,
                                          .only_denied = args_flag(args, "denied") };
    if (refuse_empty_words(args, err) < 0) return -1;
    return period_from_args(args, clock_wall_us(), &query->start_time_us, &query->end_time_us, err);
}

static void add_decision(struct table *table, const void *item) {
    const struct bothy_egress_decision *decision = item;
    scoped(drop_mem) char *secrets = output_join(decision->secrets, ",");
    table_add(table, "%s", time_text(decision->time_us).text);
    table_add(table, "%s", decision->workspace);
    table_add(table, "%s", decision->host[0] ? rule_for(decision->host, (uint16_t)decision->port).text : "(others)");
    table_add(table, "%s", decision->reason);
    table_add(table, "%s", decision->rule);
    table_add(table, "%u", decision->count);
    table_add(table, "%ju", (uintmax_t)decision->sent_bytes);
    table_add(table, "%ju", (uintmax_t)decision->received_bytes);
    table_add(table, "%s%s", secrets[0] ? "with the secret " : "", secrets[0] ? secrets : decision->message);
}

static const void *ask(struct session *session, void *query, const char *page_token) {
    ((struct bothy_egress_query *)query)->page_token = page_token;
    return ASK(session, bothy_egress_list_decisions, query);
}

static int print_log(struct session *session, const struct args *args) {
    static const struct tail tail = { ask, "decisions", "TIME WORKSPACE HOST DECISION RULE COUNT SENT RECEIVED NOTE",
                                      add_decision };
    struct bothy_egress_query query;
    return query_from_args(args, &query, session->err) < 0 ? -1 : tail_print(session, args, &tail, &query);
}

const struct command egress_log_command = {
    .name = "egress log",
    .words = "[NAME]",
    .summary = "print what a workspace, or all of yours, last reached or was denied",
    .details = "A connection shows a second or two after its end. With --json, each is one line.\n" PERIOD_HELP,
    .options = (const struct command_option[]){ LINES_OPTION, QUERY_OPTIONS, { 0 } },
    .words_max = 1,
    .call = print_log,
    .audience = FOR_A_TENANT,
};

static void print_suggestion(const void *result) {
    const struct bothy_egress_suggestion *suggestion = result;
    for (const char *const *rule = suggestion->allow; *rule; rule++) output_line("%s", *rule);
    if (suggestion->truncated) output_note("bothy: there are more than a policy can hold, and these are the latest");
    if (!suggestion->allow[0])
        output_note("bothy: the log has nothing to allow; a connection shows a second or two after its end");
}

static int suggest(struct session *session, const struct args *args) {
    struct bothy_egress_query query;
    if (query_from_args(args, &query, session->err) < 0) return -1;
    return session_show(session, ASK(session, bothy_egress_suggest, &query), print_suggestion);
}

const struct command egress_suggest_command = {
    .name = "egress suggest",
    .words = "[NAME]",
    .summary = "turn the egress log into a list of rules",
    .details = "  bothy egress set dev --allow \"$(bothy egress suggest dev | paste -sd,)\"\n\n"
               "It prints a rule on each line for what was reached, or refused only for want of a rule. The\n"
               "workspace chose those hosts, so read the list before you use it.\n" PERIOD_HELP,
    .options = (const struct command_option[]){ QUERY_OPTIONS, { 0 } },
    .words_max = 1,
    .call = suggest,
    .audience = FOR_A_TENANT,
};
