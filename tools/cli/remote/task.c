/* The commands of `bothy task` that change one. */
#include "tools/cli/remote/task.h"

#include "tools/cli/remote/container.h"

#define EXIT_TASK_BLOCKED 1

/* clang-format off */
#define BUDGET_OPTIONS(DEFAULT) \
    { "max-time", "TIME", "stop it when it has run this long" DEFAULT(" (default 2h)"), 0 }, \
    { "max-cost", "AMOUNT", "stop it when it has cost this much", 0 }, \
    { "max-tokens", "N", "stop it after so many model tokens", 0 }, \
    { "max-calls", "N", "stop it after so many tool calls", 0 }
#define END_OPTIONS \
    { "no-wait", NULL, "return before its report is made", 0 }, \
    { "check", NULL, "exit with 1 if something blocks its acceptance", 0 }
/* clang-format on */

static int count_from_args(const struct args *args, const char *name, uint64_t min, uint64_t *ret_count,
                           struct err *err) {
    const char *text = args_value(args, name, NULL);
    if (!text || (text_parse_u64(text, ret_count) && *ret_count >= min)) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "--%s takes a whole number from %d, not \"%.40s\"", name, (int)min,
                   text);
}

static int budget_from_args(const struct args *args, struct bothy_task_budget *budget, struct err *err) {
    *budget = (struct bothy_task_budget){ sizeof *budget, .amount = args_value(args, "max-cost", NULL) };
    return duration_from_args(args, "max-time", &budget->time_ms, err) < 0 ||
                   count_from_args(args, "max-tokens", 1, &budget->model_tokens, err) < 0
               ? -1
               : count_from_args(args, "max-calls", 1, &budget->tool_calls, err);
}

static void print_id(const void *task) { output_line("%s", ((const struct bothy_task *)task)->id); }

static int start(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **scope = args_values(args, "scope"), **ignore = args_values(args, "ignore"),
                                **labels = args_values(args, "label");
    scoped(egress_free) struct bothy_egress_policy egress = { 0 };
    struct bothy_task_budget budget;
    struct bothy_task_options options = { .size = sizeof options,
                                          .stop_condition = args_value(args, "stop-when", NULL),
                                          .owner = args_value(args, "owner", NULL),
                                          .scope = scope,
                                          .ignore = ignore,
                                          .budget = &budget,
                                          .input_price = args_value(args, "input-price", NULL),
                                          .output_price = args_value(args, "output-price", NULL),
                                          .cached_price = args_value(args, "cached-price", NULL),
                                          .verify = args_value(args, "verify", NULL),
                                          .labels = labels };
    if (!args_flag(args, "outcome"))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0, "say what the task is to achieve, with --outcome TEXT");
    if (egress_from_args(args, &egress, session->err) < 0 || budget_from_args(args, &budget, session->err) < 0 ||
        duration_from_args(args, "verify-timeout", &options.verify_timeout_ms, session->err) < 0)
        return -1;
    static const char *const of_egress[] = { "offline",  "allow",     "deny",       "secret",
                                             "identity", "bandwidth", "connections" };
    for (size_t i = 0; i < COUNT_OF(of_egress); i++)
        if (args_flag(args, of_egress[i])) options.egress = &egress;
    if (args_flag(args, "offline") && (egress.allow[0] || egress.secrets[0] || egress.identity_hosts[0]))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0, "--offline allows no host; leave it out, or the hosts");
    return session_show(session,
                        ASK(session, bothy_task_create, args->words[0], args_value(args, "outcome", NULL), &options),
                        print_id);
}

const struct command task_start_command = {
    .name = "task start",
    .summary = "begin one run of an agent in a workspace, and print its id",
    .details = "  id=$(bothy task start dev --outcome 'The tests pass' --scope src --verify 'npm test')\n"
               "  BOTHY_TOKEN=$(bothy task token $id) my-agent\n\n"
               "Any option about hosts gives the task a policy of its own, in place of the workspace's.\n" PATH_HELP,
    OPTIONS({ "outcome", "TEXT", "what is to be true at the end", 0 },
            { "stop-when", "TEXT", "when the agent is to stop", 0 },
            { "owner", "PRINCIPAL", "who decides on it (default you)", 0 },
            { "scope", "PATH", "what it may change (default /workspace); may be repeated", 0 },
            { "ignore", "PATH", "changes that are neither shown nor judged; may be repeated", 0 },
            { "verify", "COMMAND", "what bothy runs at the end, to check the outcome", 0 },
            { "verify-timeout", "TIME", "how long that may take (default 10m)", 0 }, BUDGET_OPTIONS(WITH_DEFAULT),
            { "input-price", "AMOUNT", "count a million input tokens as costing this", 0 },
            { "output-price", "AMOUNT", "the same for output tokens", 0 },
            { "cached-price", "AMOUNT", "the same for cached tokens", 0 },
            { "offline", NULL, "let it reach no host", 0 }, EGRESS_OPTIONS, LABEL_OPTION),
    ONE_WORD("NAME"),
    .call = start,
    .audience = FOR_A_TENANT,
};

static void print_secret(const void *token) { output_line("%s", ((const struct bothy_task_token *)token)->secret); }

static int token(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_task_create_token, args->words[0]), print_secret);
}

const struct command task_token_command = { .name = "task token",
                                            .summary =
                                                "print a token for a task's agent, whose calls are traced and counted",
                                            ONE_WORD("ID"),
                                            .call = token,
                                            .audience = FOR_A_TENANT };

static int note(struct session *session, const struct args *args) {
    scoped(drop_mem) char *kind = mem_strdup(args_value(args, "kind", ""));
    for (char *at = kind; (at = strchr(at, '-'));) *at = '_';
    return session_show(session, ASK(session, bothy_task_add_note, task_from_args(args, 1), kind, last_word(args)),
                        NULL);
}

const struct command task_note_command = {
    .name = "task note",
    .summary = "tell a task's reviewer what was skipped, what needs another task, or why more was read",
    .details = OWN_TASK_HELP,
    OPTIONS({ "kind", "KIND", "skipped, follow-up, read-more or remark (default remark)", 0 }),
    TASK_AND_WORD("TEXT"),
    .call = note,
    .audience = FOR_A_TENANT,
};

static int report_tokens(struct session *session, const struct args *args) {
    struct bothy_model_tokens tokens = { 0 };
    if (count_from_args(args, "input", 0, &tokens.input, session->err) < 0 ||
        count_from_args(args, "output", 0, &tokens.output, session->err) < 0 ||
        count_from_args(args, "cached", 0, &tokens.cached, session->err) < 0)
        return -1;
    return session_show(
        session, ASK(session, bothy_task_report_tokens, args->words[0], args_value(args, "model", NULL), tokens), NULL);
}

const struct command task_report_tokens_command = {
    .name = "task report-tokens",
    .summary = "add model tokens that were used outside a task's workspace",
    .details = OWN_TASK_HELP,
    OPTIONS({ "input", "N", "without those that were read from a cache", 0 },
            { "output", "N", "those that the model wrote", 0 },
            { "cached", "N", "those that were read from a cache", 0 }, { "model", "NAME", "for the trace", 0 }),
    TASK_WORD,
    .call = report_tokens,
    .audience = FOR_A_TENANT,
};

static int show_report(struct session *session, const struct args *args, const struct bothy_task *task) {
    if (task && !args_flag(args, "no-wait")) task = ASK(session, bothy_task_wait, task->id);
    return session_show(session, task, print_task)
               ?: args_flag(args, "check") && task && task->blockers[0] ? EXIT_TASK_BLOCKED
                                                                        : 0;
}

static int finish(struct session *session, const struct args *args) {
    return show_report(session, args,
                       ASK(session, bothy_task_finish, args->words[0], args_value(args, "summary", NULL)));
}

const struct command task_finish_command = {
    .name = "task finish",
    .summary = "end a task's run, have it verified, and show its report",
    .details = "For one that is in review, it makes the report anew.\n" OWN_TASK_HELP,
    OPTIONS({ "summary", "TEXT", "what was done, for the reviewer", 'm' }, END_OPTIONS),
    TASK_WORD,
    .call = finish,
    .audience = FOR_A_TENANT,
};

static int stop(struct session *session, const struct args *args) {
    return show_report(session, args, ASK(session, bothy_task_stop, args->words[0]));
}

const struct command task_stop_command = { .name = "task stop",
                                           .summary =
                                               "end a task's run and its workspace's processes, and show its report",
                                           OPTIONS(END_OPTIONS),
                                           ONE_WORD("ID"),
                                           .call = stop,
                                           .audience = FOR_A_TENANT };

static int waive(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_task_waive, args->words[0], args->words[1]), NULL);
}

const struct command task_waive_command = { .name = "task waive",
                                            .summary = "as a person, lift what blocks a task's acceptance",
                                            TWO_WORDS("ID REASON"),
                                            .call = waive,
                                            .audience = FOR_A_TENANT };

static int accept_one(struct session *session, const struct args *args) {
    if (args_flag(args, "waive") && !ASK(session, bothy_task_waive, args->words[0], args_value(args, "waive", NULL)))
        return -1;
    return session_show(session, ASK(session, bothy_task_accept, args->words[0]), NULL);
}

const struct command task_accept_command = { .name = "task accept",
                                             .summary = "close a task, and keep its changes",
                                             OPTIONS({ "waive", "REASON", "first lift what blocks it", 0 }),
                                             ONE_WORD("ID"),
                                             .call = accept_one,
                                             .audience = FOR_A_TENANT };

static int revise(struct session *session, const struct args *args) {
    struct bothy_task_budget budget;
    if (budget_from_args(args, &budget, session->err) < 0) return -1;
    return session_show(
        session, ASK(session, bothy_task_revise, args->words[0], args_value(args, "message", NULL), &budget), NULL);
}

const struct command task_revise_command = {
    .name = "task revise",
    .summary = "set a finished task running again",
    .details =
        "A limit is for all of its rounds together, and one that has been reached must be raised.\n" OWN_TASK_HELP,
    OPTIONS({ "message", "TEXT", "what is wanted, which reaches the agent as a comment", 'm' },
            BUDGET_OPTIONS(WITHOUT_DEFAULT)),
    TASK_WORD,
    .call = revise,
    .audience = FOR_A_TENANT,
};

static int roll_back(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_task_rollback, args->words[0]), NULL);
}

const struct command task_rollback_command = { .name = "task rollback",
                                               .summary = "close a task, and put its workspace's disk back as it was",
                                               ONE_WORD("ID"),
                                               .call = roll_back,
                                               .audience = FOR_A_TENANT };

static int remove_one(struct session *session, const struct args *args, const char *id) {
    return session_done(session, bothy_task_delete(session->client, id, &session->error));
}

static int remove_all(struct session *session, const struct args *args) {
    return session_each(session, args, args->words, ERR_TASK_NOT_FOUND, remove_one);
}

const struct command task_rm_command = { .name = "task rm",
                                         .words = "ID...",
                                         .summary = "delete closed tasks, with their traces, diffs and comments",
                                         .words_min = 1,
                                         .words_max = SIZE_MAX,
                                         .call = remove_all,
                                         .audience = FOR_A_TENANT };
