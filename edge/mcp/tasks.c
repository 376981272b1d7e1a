/* The tools for tasks: an agent's for its own, and an owner's for deciding on them. */
#include "edge/mcp/tool.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/param.h>

#define LISTED_MAX 50
#define REPORT_WAIT "50s" /* Clients commonly give up after a minute. */
#define OUTPUT_SHOWN 4000
#define DIFF_SHOWN 24000
#define TASK_ARGUMENT(use) "task", ARGUMENT(use, "task")

typedef Bothy__V1__Task Task;

static void say_list(struct use *use, const char *title, char *const *items, size_t count) {
    for (size_t i = 0; i < count; i++) SAY(use, "%s%s%s", i ? ", " : title, items[i], i + 1 == count ? "\n" : "");
}

static uint64_t sum_of(const Bothy__V1__ModelTokens *tokens) {
    return tokens ? tokens->input + tokens->output + tokens->cached : 0;
}

static void say_spend(struct use *use, const Bothy__V1__TaskSpend *spend) {
    if (!spend || !spend->time) return;
    SAY(use,
        "Spent: %" PRId64 " s, %s %s, %" PRIu64 " measured and %" PRIu64 " reported model tokens, %" PRIu64
        " tool calls\n",
        spend->time->seconds, spend->amount, spend->currency, sum_of(spend->measured_tokens),
        sum_of(spend->reported_tokens), spend->tool_calls);
}

static void say_budget(struct use *use, const Bothy__V1__TaskBudget *budget) {
    if (!budget || !budget->time) return;
    SAY(use, "Budget: %" PRId64 " s", budget->time->seconds);
    if (budget->amount[0]) SAY(use, ", %s in money", budget->amount);
    if (budget->model_tokens) SAY(use, ", %" PRIu64 " model tokens", budget->model_tokens);
    if (budget->tool_calls) SAY(use, ", %" PRIu64 " tool calls", budget->tool_calls);
    SAY(use, "\n");
}

static void say_report(struct use *use, const Bothy__V1__TaskReport *report) {
    const Bothy__V1__TaskVerification *verification = report->verification;
    SAY(use, "Changed: %" PRIu64 " added, %" PRIu64 " modified, %" PRIu64 " deleted\n", report->added_count,
        report->modified_count, report->deleted_count);
    say_list(use, "Outside the scope: ", report->outside_paths, report->n_outside_paths);
    for (size_t i = 0; i < report->n_skipped; i++) SAY(use, "Skipped: %s\n", report->skipped[i]);
    if (report->waiver) SAY(use, "Waived by %s: %s\n", report->waiver->principal, report->waiver->reason);
    if (!verification) return;
    SAY(use, "Verification: ");
    say_word(use, &bothy__v1__verification_state__descriptor, (int)verification->state);
    SAY(use, "%s%s\n", verification->message[0] ? ": " : "", verification->message);
    size_t shown = verification->exit_code ? MIN(verification->output.len, OUTPUT_SHOWN) : 0;
    if (!shown) return;
    buf_append(&use->text, slice_of(verification->output.data + verification->output.len - shown, shown));
    SAY(use, "\n");
}

void say_task(struct use *use, const Task *task) {
    if (!task) return;
    SAY(use, "Task %s in the workspace %s, round %u: ", task->id, task->workspace, task->round);
    say_word(use, &bothy__v1__task_state__descriptor, (int)task->state);
    SAY(use, "%s%s\n", task->stop_message[0] ? "; " : "", task->stop_message);
}

static int say_in_full(struct use *use, const void *response) {
    const Task *task = response ? message_get_message(response, "task") : NULL;
    if (!task) return -1;
    say_task(use, task);
    SAY(use, "Outcome: %s\nStop when: %s\nOwner: %s\n", task->outcome, task->stop_condition, task->owner);
    say_list(use, "It may change: ", task->scope, task->n_scope);
    if (task->egress) say_list(use, "It may reach: ", task->egress->allow, task->egress->n_allow);
    if (task->verify[0]) SAY(use, "Verified by: %s\n", task->verify);
    say_budget(use, task->budget);
    say_spend(use, task->spend);
    for (size_t i = 0; i < task->n_notes; i++) {
        SAY(use, "Note, ");
        say_word(use, &bothy__v1__task_note_kind__descriptor, (int)task->notes[i]->kind);
        SAY(use, ": %s\n", task->notes[i]->text);
    }
    if (task->report) say_report(use, task->report);
    for (size_t i = 0; i < task->n_blockers; i++) SAY(use, "It cannot be accepted: %s\n", task->blockers[i]);
    if (task->open_comments) SAY(use, "Open comments: %u\n", task->open_comments);
    return 0;
}

/* Takes the response. */
static int say_briefly(struct use *use, void *response) {
    if (response) say_task(use, message_get_message(response, "task"));
    message_free(response);
    return response ? 0 : -1;
}

static json_t *budget_of(const struct use *use) {
    return json_pack("{so* sO* sI sI}", "time", use_duration(use, "max_minutes", 60), "amount",
                     ARGUMENT(use, "max_cost"), "model_tokens", (json_int_t)use_number(use, "max_model_tokens", 0),
                     "tool_calls", (json_int_t)use_number(use, "max_tool_calls", 0));
}

static int start(struct use *use) {
    json_t *egress =
        ARGUMENT(use, "allow_hosts") || ARGUMENT(use, "secrets")
            ? json_pack("{sO* sO*}", "allow", ARGUMENT(use, "allow_hosts"), "secrets", ARGUMENT(use, "secrets"))
            : NULL;
    scoped(drop_message) Bothy__V1__TaskServiceCreateResponse *made =
        ASK(use, TASK_CREATE, "{ss sO sO* sO* sO* sO* sO* so* so}", "workspace", use->workspace, "outcome",
            ARGUMENT(use, "outcome"), "stop_condition", ARGUMENT(use, "stop_condition"), "scope",
            ARGUMENT(use, "scope"), "verify", ARGUMENT(use, "verify"), "owner", ARGUMENT(use, "owner"), "labels",
            ARGUMENT(use, "labels"), "egress", egress, "budget", budget_of(use));
    if (say_in_full(use, made) < 0) return -1;
    SAY(use, "Its token, for the agent that is to do it: %s\n", made->secret);
    return 0;
}

static int get(struct use *use) {
    scoped(drop_message) void *got = ASK(use, TASK_WAIT, "{sO* ss}", TASK_ARGUMENT(use), "timeout", REPORT_WAIT);
    return say_in_full(use, got);
}

static int list(struct use *use) {
    scoped(drop_message) Bothy__V1__TaskServiceListResponse *page =
        ASK(use, TASK_LIST, "{sO* sO* si}", "project", ARGUMENT(use, "project"), "workspace",
            ARGUMENT(use, "workspace"), "page_size", LISTED_MAX);
    for (size_t i = 0; page && i < page->n_tasks; i++) {
        say_task(use, page->tasks[i]);
        SAY(use, "  %.200s\n", page->tasks[i]->outcome);
    }
    if (page)
        SAY(use, "%s",
            page->next_page_token[0] ? "[There are older ones.]\n"
            : page->n_tasks          ? ""
                                     : "There are none.\n");
    return page ? 0 : -1;
}

static int diff(struct use *use) {
    scoped(drop_message) Bothy__V1__TaskServiceGetDiffResponse *got =
        ASK(use, TASK_GET_DIFF, "{sO*}", TASK_ARGUMENT(use));
    if (!got) return -1;
    size_t shown = 0;
    for (; shown < got->n_changes && use->text.len < DIFF_SHOWN; shown++) {
        const Bothy__V1__FileChange *change = got->changes[shown]->change;
        if (!change) continue;
        say_word(use, &bothy__v1__file_change_type__descriptor, (int)change->type);
        SAY(use, " %s%s\n", change->path, got->changes[shown]->outside_scope ? " (outside the scope)" : "");
        if (use->text.len + change->patch.len < DIFF_SHOWN) buf_append(&use->text, slice_of_bytes(change->patch));
    }
    uint64_t rest = got->n_changes - shown + got->unlisted_count;
    rest ? SAY(use, "[And %" PRIu64 " more.]\n", rest) : SAY(use, "%s", shown ? "" : "Nothing has changed.\n");
    return 0;
}

static void say_item(struct use *use, const Bothy__V1__TraceItem *item) {
    SAY(use, "%s%s %s", item->method, item->host, item->result);
    if (item->exited) SAY(use, ", exit %d", item->exit_code);
    if (item->retry)
        SAY(use, ", retry %u with %s outcome", item->retry, item->changed_outcome ? "another" : "the same");
    if (item->tokens) SAY(use, ", %" PRIu64 " tokens", sum_of(item->tokens));
    if (item->principal[0]) SAY(use, ", by %s", item->principal);
    SAY(use, "%s%.200s\n", item->detail[0] ? ": " : "", item->detail);
    say_list(use, "  ", item->paths, item->n_paths);
}

static int trace(struct use *use) {
    scoped(drop_message) Bothy__V1__TaskServiceListTraceResponse *page =
        ASK(use, TASK_LIST_TRACE, "{sO* sO* si}", TASK_ARGUMENT(use), "page_token", ARGUMENT(use, "after"), "page_size",
            LISTED_MAX);
    for (size_t i = 0; page && i < page->n_items; i++) say_item(use, page->items[i]);
    if (page && page->next_page_token[0]) SAY(use, "[There is more, with after=%s]\n", page->next_page_token);
    if (page && !page->n_items) SAY(use, "There is nothing yet.\n");
    return page ? 0 : -1;
}

static int note(struct use *use) {
    scoped(drop_mem) char *kind = mem_printf("TASK_NOTE_KIND_%s", use_text(use, "kind", "remark"));
    for (char *c = kind; *c; c++) *c = (char)toupper((unsigned char)*c);
    if (!protobuf_c_enum_descriptor_get_value_by_name(&bothy__v1__task_note_kind__descriptor, kind))
        return err_set(&use->err, ERR_INVALID_ARGUMENT, 0, "`kind` is skipped, follow_up, read_more or remark");
    return say_briefly(
        use, ASK(use, TASK_ADD_NOTE, "{sO* ss sO}", TASK_ARGUMENT(use), "kind", kind, "text", ARGUMENT(use, "text")));
}

static int report_tokens(struct use *use) {
    return say_briefly(use, ASK(use, TASK_REPORT_TOKENS, "{sO* sO* s{sI sI sI}}", TASK_ARGUMENT(use), "model",
                                ARGUMENT(use, "model"), "tokens", "input", (json_int_t)use_number(use, "input", 0),
                                "output", (json_int_t)use_number(use, "output", 0), "cached",
                                (json_int_t)use_number(use, "cached", 0)));
}

static int finish(struct use *use) {
    return TELL(use, TASK_FINISH, "{sO* sO*}", TASK_ARGUMENT(use), "summary", ARGUMENT(use, "summary")) < 0 ? -1
                                                                                                            : get(use);
}

static int stop(struct use *use) { return TELL(use, TASK_STOP, "{sO*}", TASK_ARGUMENT(use)) < 0 ? -1 : get(use); }

static int revise(struct use *use) {
    return say_briefly(use, ASK(use, TASK_REVISE, "{sO* sO* so}", TASK_ARGUMENT(use), "message",
                                ARGUMENT(use, "message"), "budget", budget_of(use)));
}

static int accept_one(struct use *use) {
    if (ARGUMENT(use, "waive") &&
        TELL(use, TASK_WAIVE, "{sO* sO}", TASK_ARGUMENT(use), "reason", ARGUMENT(use, "waive")) < 0)
        return -1;
    return say_briefly(use, ASK(use, TASK_ACCEPT, "{sO*}", TASK_ARGUMENT(use)));
}

static int roll_back(struct use *use) { return say_briefly(use, ASK(use, TASK_ROLLBACK, "{sO*}", TASK_ARGUMENT(use))); }

static int compare(struct use *use) {
    scoped(drop_message) Bothy__V1__TaskServiceCompareResponse *got =
        ASK(use, TASK_COMPARE, "{sO* sO*}", "group_by", ARGUMENT(use, "group_by"), "project", ARGUMENT(use, "project"));
    for (size_t i = 0; got && i < MIN(got->n_groups, LISTED_MAX); i++) {
        const Bothy__V1__TaskGroup *group = got->groups[i];
        SAY(use, "%s: %u tasks, %u accepted, at %s each; %u revisions\n", group->key[0] ? group->key : "(none)",
            group->task_count, group->accepted_count, group->amount_per_accepted[0] ? group->amount_per_accepted : "-",
            group->revision_count);
        say_spend(use, group->spend);
        for (size_t j = 0; group->spend && j < group->spend->n_costs; j++)
            SAY(use, "  %s: %s\n", group->spend->costs[j]->name, group->spend->costs[j]->amount);
    }
    if (got)
        SAY(use, "%s",
            got->n_groups > LISTED_MAX ? "[There are more; give a project.]\n"
            : got->n_groups            ? ""
                                       : "There are no tasks.\n");
    return got ? 0 : -1;
}

/* clang-format off */
#define BUDGET_PARAMETERS \
    { "max_minutes", TAKES_NUMBER, "Its budget of time." }, \
    { "max_cost", TAKES_TEXT, "Of money, such as 0.50." }, \
    { "max_model_tokens", TAKES_NUMBER, "Of model tokens." }, \
    { "max_tool_calls", TAKES_NUMBER, "Of tool calls." }

const struct tool task_tools[] = {
    { "start_task",
      "Begins one accountable run of an agent in a workspace, with a snapshot to roll back to, and gives the token for "
      "that agent.",
      PARAMETERS(WORKSPACE_PARAMETER,
                 { "outcome", TAKES_TEXT, "What is to be true at the end.", true },
                 { "stop_condition", TAKES_TEXT, "When the agent is to stop." },
                 { "scope", TAKES_TEXTS, "The paths that it may change. Default /workspace." },
                 { "verify", TAKES_TEXT, "A shell command that checks the outcome." },
                 { "allow_hosts", TAKES_TEXTS, "What it may reach. Default what the workspace may." },
                 { "secrets", TAKES_TEXTS, "With those: the names of the secrets that it may use." },
                 { "owner", TAKES_TEXT, "The principal who decides on it. Default yours." },
                 { "labels", TAKES_TEXT_MAP, "To compare tasks by." },
                 BUDGET_PARAMETERS),
      METHOD_TASK_CREATE, ONLY_ADDS, start },
    { "get_task", "Gives a task's outcome, workspace, scope, budget, what it has spent, and its report.",
      PARAMETERS(TASK_PARAMETER),
      METHOD_TASK_WAIT, ONLY_READS, get },
    { "list_tasks", "Lists tasks, the newest first.",
      PARAMETERS({ "project", TAKES_TEXT, "Only this project's." }, { "workspace", TAKES_TEXT, "Only this workspace's." }),
      METHOD_TASK_LIST, ONLY_READS, list },
    { "task_diff", "Gives what a finished task has changed.",
      PARAMETERS(TASK_PARAMETER),
      METHOD_TASK_GET_DIFF, ONLY_READS, diff },
    { "task_trace", "Lists what a task did: its calls, commands, files, connections and model replies.",
      PARAMETERS(TASK_PARAMETER, { "after", TAKES_TEXT, "Where the page begins." }),
      METHOD_TASK_LIST_TRACE, ONLY_READS, trace },
    { "add_note", "Tells a task's reviewer what you skipped, what needs a task of its own, or why you read more.",
      PARAMETERS({ "text", TAKES_TEXT, "A sentence or two.", true },
                 { "kind", TAKES_TEXT, "skipped, follow_up, read_more, or remark, which is the default." },
                 TASK_PARAMETER),
      METHOD_TASK_ADD_NOTE, ONLY_ADDS, note },
    { "report_tokens", "Adds to a task the model tokens that were used outside its workspace since the last report.",
      PARAMETERS({ "input", TAKES_NUMBER, "Without the cached ones." },
                 { "output", TAKES_NUMBER, "Default 0." },
                 { "cached", TAKES_NUMBER, "Those that were read from a cache." },
                 { "model", TAKES_TEXT, "Its name." },
                 TASK_PARAMETER),
      METHOD_TASK_REPORT_TOKENS, ONLY_ADDS, report_tokens },
    { "finish_task",
      "Ends the work, has it verified, and gives the report. Then nothing can be changed until revise_task. Call "
      "wait_for_comments next.",
      PARAMETERS({ "summary", TAKES_TEXT, "What you did, for the reviewer." }, TASK_PARAMETER),
      METHOD_TASK_FINISH, ONLY_ADDS, finish },
    { "stop_task", "Ends a task's run and its workspace's processes now, and gives the report.",
      PARAMETERS(TASK_PARAMETER),
      METHOD_TASK_STOP, MAY_DESTROY, stop },
    { "revise_task",
      "Sets a finished task running again. Its agent may, for an open comment; only its owner can raise its budget.",
      PARAMETERS(TASK_PARAMETER, { "message", TAKES_TEXT, "From the owner: what is wanted." }, BUDGET_PARAMETERS),
      METHOD_TASK_REVISE, ONLY_ADDS, revise },
    { "accept_task", "Closes a finished task, and keeps its changes.",
      PARAMETERS(TASK_PARAMETER,
                 { "waive", TAKES_TEXT, "Only if the person whose token this is has said so: why what blocks it is fine." }),
      METHOD_TASK_ACCEPT, MAY_DESTROY, accept_one },
    { "roll_back_task", "Closes a task, and puts its workspace's disk back as it was at the start.",
      PARAMETERS(TASK_PARAMETER),
      METHOD_TASK_ROLLBACK, MAY_DESTROY, roll_back },
    { "compare_tasks", "Gives the cost for each accepted task, and what drove it.",
      PARAMETERS({ "group_by", TAKES_TEXT, "project, which is the default; workspace, owner, creator, task or label:KEY." },
                 { "project", TAKES_TEXT, "Only this project's." }),
      METHOD_TASK_COMPARE, ONLY_READS, compare },
    { 0 },
};
/* clang-format on */
