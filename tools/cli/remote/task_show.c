/* The commands of `bothy task` that show one, or many. */
#include "common/base/clock.h"
#include "tools/cli/remote/egress.h"
#include "tools/cli/remote/snapshot.h"
#include "tools/cli/remote/task.h"

#include <inttypes.h>

#define DRIVERS_SHOWN 3

static uint64_t sum_of(const struct bothy_model_tokens *tokens) {
    return tokens->input + tokens->output + tokens->cached;
}

static struct short_text span_text(uint64_t ms) {
    return ms ? duration_text(ms < 10000 ? ms : ms / 1000 * 1000) : (struct short_text){ "0s" };
}

static void print_tokens(const char *name, const struct bothy_model_tokens *tokens) {
    if (sum_of(tokens))
        output_field(name, "%" PRIu64 " input, %" PRIu64 " output and %" PRIu64 " cached model tokens", tokens->input,
                     tokens->output, tokens->cached);
}

static void print_spend(const struct bothy_task_spend *spend, const struct bothy_task_budget *budget) {
    scoped(buf_free) struct buf limits = { 0 };
    if (budget->amount[0]) buf_printf(&limits, ", %s %s", budget->amount, spend->currency);
    if (budget->model_tokens) buf_printf(&limits, ", %" PRIu64 " model tokens", budget->model_tokens);
    if (budget->tool_calls) buf_printf(&limits, ", %" PRIu64 " tool calls", budget->tool_calls);
    output_field("budget", "%s%s", span_text(budget->time_ms).text, buf_cstr(&limits));
    output_field("spent", "%s, %s %s", span_text(spend->time_ms).text, spend->amount, spend->currency);
    print_tokens("measured", spend->measured_tokens);
    print_tokens("reported", spend->reported_tokens);
    if (spend->unmeasured_replies)
        output_field("unmeasured", "%" PRIu64 " replies did not give their tokens", spend->unmeasured_replies);
    output_field("tool calls", "%" PRIu64 ", of which %" PRIu64 " failed; %" PRIu64 " retries, %" PRIu64 " fruitless",
                 spend->tool_calls, spend->failed_calls, spend->retries, spend->fruitless_retries);
    if (spend->connections + spend->denied_connections)
        output_field("connections", "%" PRIu64 ", and %" PRIu64 " denied", spend->connections,
                     spend->denied_connections);
}

static void print_report(const struct bothy_task_report *report) {
    if (!report->error[0])
        output_field("changed", "%" PRIu64 " added, %" PRIu64 " modified, %" PRIu64 " deleted; %" PRIu64 " ignored",
                     report->added_count, report->modified_count, report->deleted_count, report->ignored_count);
    output_fields("out of scope", report->outside_paths);
    output_fields("skipped", report->skipped);
    if (!text_equal(report->verification, "unknown"))
        output_field("verified", "%s%s%s", report->verification, report->verification_message[0] ? ": " : "",
                     report->verification_message);
    if (report->waived_by[0]) output_field("waived", "by %s: %s", report->waived_by, report->waiver_reason);
}

void print_task(const void *result) {
    const struct bothy_task *task = result;
    const struct bothy_task_options *options = task->options;
    output_field("id", "%s", task->id);
    output_field("state", "%s%s%s", task->state, task->stop_message[0] ? ": " : "", task->stop_message);
    output_field("reason", "%s", task->stop_reason);
    output_field("round", "%u", task->round);
    output_field("workspace", "%s", task->workspace);
    output_field("owner", "%s", options->owner);
    output_field("outcome", "%s", task->outcome);
    output_field("stop when", "%s", options->stop_condition);
    output_words("scope", options->scope);
    if (options->egress) egress_print_policy(options->egress);
    output_field("verify", "%s", options->verify);
    output_fields("label", options->labels);
    print_spend(task->spend, options->budget);
    output_field("summary", "%s", task->summary);
    for (const struct bothy_task_note *const *note = task->notes; *note; note++)
        output_field("note", "(%s) %s", (*note)->kind, (*note)->text);
    if (task->report) print_report(task->report);
    if (task->open_comments) output_field("comments", "%u open", task->open_comments);
    output_fields("blocked", task->blockers);
    if (!task->report || !task->report->exit_code || !task->report->output_size) return;
    output_text("\n", 1);
    output_text(task->report->output, task->report->output_size);
}

static int get(struct session *session, const struct args *args) {
    return session_show(session,
                        args_flag(args, "wait") ? ASK(session, bothy_task_wait, args->words[0])
                                                : ASK(session, bothy_task_get, args->words[0]),
                        print_task);
}

const struct command task_get_command = { .name = "task get",
                                          .summary = "show a task, what it has spent, and its report",
                                          .details = OWN_TASK_HELP,
                                          OPTIONS({ "wait", NULL, "first wait for a report that is being made", 0 }),
                                          TASK_WORD,
                                          .call = get,
                                          .audience = FOR_A_TENANT };

static void add_task(struct table *table, const void *item) {
    const struct bothy_task *task = item;
    table_add(table, "%s", task->id);
    table_add(table, "%s", task->workspace);
    table_add(table, "%s%s", task->state, task->blockers[0] ? " (blocked)" : "");
    table_add(table, "%s", task->options->owner);
    table_add(table, "%s", task->spend->amount);
    table_add(table, "%s", age_text(task->create_time_us, clock_wall_us()).text);
    table_add(table, "%.60s", task->outcome);
}

static int ls(struct session *session, const struct args *args) {
    struct bothy_task_query query = { sizeof query, project_from_args(args), args->words[0],
                                      args_value(args, "state", NULL) };
    return session_list(session, ASK(session, bothy_task_list, &query), "ID WORKSPACE STATE OWNER COST AGE OUTCOME",
                        add_task);
}

const struct command task_ls_command = { .name = "task ls",
                                         .words = "[NAME]",
                                         .summary = "list the tasks, or one workspace's, the newest first",
                                         OPTIONS(ONLY_PROJECT_OPTION,
                                                 { "state", "STATE", "only those in this state, such as review", 0 }),
                                         .words_max = 1,
                                         .call = ls,
                                         .audience = FOR_A_TENANT };

static void print_diff(const void *result) {
    const struct bothy_task_diff *diff = result;
    for (const struct bothy_task_change *const *each = diff->changes; *each; each++)
        print_file_change((*each)->change, (*each)->outside_scope ? "outside the scope" : NULL);
    if (diff->unlisted_count) output_note("bothy: %" PRIu64 " more changes are not listed", diff->unlisted_count);
}

static int diff(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_task_get_diff, args->words[0]), print_diff);
}

const struct command task_diff_command = { .name = "task diff",
                                           .summary = "show what a finished task has changed",
                                           .details = OWN_TASK_HELP,
                                           TASK_WORD,
                                           .call = diff,
                                           .audience = FOR_A_TENANT };

static void add_item(struct table *table, const void *result) {
    const struct bothy_trace_item *item = result;
    scoped(buf_free) struct buf outcome = { 0 }, detail = { 0 };
    item->exited &&text_equal(item->result, "OK") ? buf_printf(&outcome, "exit %d", item->exit_code)
                                                  : buf_printf(&outcome, "%s", item->result);
    if (item->retry) buf_printf(&outcome, " (retry %u, %s)", item->retry, item->changed_outcome ? "changed" : "same");
    if (item->principal[0]) buf_printf(&detail, " by %s:", item->principal);
    if (item->host[0]) buf_printf(&detail, item->port ? " %s:%u" : " %s", item->host, item->port);
    if (item->model[0]) buf_printf(&detail, " %s", item->model);
    if (item->tokens) buf_printf(&detail, " %" PRIu64 " tokens", sum_of(item->tokens));
    if (item->detail[0]) buf_printf(&detail, " %.100s", item->detail);
    for (const char *const *path = item->paths; *path && detail.len < 100; path++) buf_printf(&detail, " %s", *path);
    table_add(table, "%s", time_text(item->time_us).text);
    table_add(table, "%s", item->method[0] ? item->method : item->kind);
    table_add(table, "%s", buf_cstr(&outcome));
    table_add(table, "%s", span_text(item->duration_ms).text);
    table_add(table, "%s", text_size(item->request_bytes).text);
    table_add(table, "%s", text_size(item->response_bytes).text);
    table_add(table, "%s", detail.len ? buf_cstr(&detail) + 1 : "-");
}

static int trace(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_task_list_trace, args->words[0]),
                        "TIME WHAT RESULT TOOK SENT RECEIVED DETAIL", add_item);
}

const struct command task_trace_command = { .name = "task trace",
                                            .summary =
                                                "list a task's calls, commands, files, connections and model replies",
                                            .details = OWN_TASK_HELP,
                                            TASK_WORD,
                                            .call = trace,
                                            .audience = FOR_A_TENANT };

static void add_group(struct table *table, const void *item) {
    const struct bothy_task_group *group = item;
    const struct bothy_task_spend *spend = group->spend;
    scoped(buf_free) struct buf drivers = { 0 };
    for (size_t i = 0; spend->costs[i] && i < DRIVERS_SHOWN; i++)
        buf_printf(&drivers, "%s%s %.0f%%", i ? ", " : "", spend->costs[i]->name,
                   100 * strtod(spend->costs[i]->amount, NULL) / strtod(spend->amount, NULL));
    table_add(table, "%s", group->key[0] ? group->key : "-");
    table_add(table, "%u", group->task_count);
    table_add(table, "%u", group->accepted_count);
    table_add(table, "%s %s", spend->amount, spend->currency);
    table_add(table, "%s", group->amount_per_accepted[0] ? group->amount_per_accepted : "-");
    table_add(table, "%s", group->wasted_amount);
    table_add(table, "%" PRIu64, sum_of(spend->measured_tokens) + sum_of(spend->reported_tokens));
    table_add(table, "%" PRIu64, spend->tool_calls);
    table_add(table, "%" PRIu64, spend->retries);
    table_add(table, "%s", drivers.len ? buf_cstr(&drivers) : "-");
}

static int compare(struct session *session, const struct args *args) {
    struct bothy_task_comparison query = { sizeof query, args_value(args, "by", NULL), project_from_args(args) };
    if (period_from_args(args, clock_wall_us(), &query.start_time_us, &query.end_time_us, session->err) < 0) return -1;
    return session_list(session, ASK(session, bothy_task_compare, &query),
                        "GROUP TASKS ACCEPTED COST PER-ACCEPTED WASTED TOKENS CALLS RETRIES DRIVERS", add_group);
}

const struct command task_compare_command = {
    .name = "task compare",
    .summary = "show what tasks have cost for each that was accepted, and what drove that",
    .details = PERIOD_HELP,
    OPTIONS({ "by", "KEY", "project, workspace, owner, creator, task or label:KEY (default project)", 0 },
            ONLY_PROJECT_OPTION, PERIOD_OPTIONS),
    .call = compare,
    .audience = FOR_A_TENANT,
};
