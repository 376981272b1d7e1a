#include "scheduler/state/task.h"

#include "proto/wire/caller.h"
#include "scheduler/state/comment.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/spend.h"

#include <inttypes.h>
#include <sys/param.h>

#define HISTORY_KEPT 200
#define BLOCKERS_MOST 3
/* So that the agent can wait for its review. */
#define TOKEN_SPARE_MS (3600 * UINT64_C(1000))
/* For a step to get a worker and end, besides its verification. */
#define STEP_MS (30 * 60 * UINT64_C(1000))

typedef Bothy__V1__TaskReport TaskReport;
typedef Bothy__V1__TaskTurn TaskTurn;
typedef Bothy__V1__EgressPolicy EgressPolicy;

/* Nothing here can replace a snapshot, change the workspace's limits or hosts, or decide on the task. */
static const char *const token_methods[] = {
    "ProcessService/*",
    "ServiceService/*",
    "CodeService/*",
    "BrowserService/*",
    "FileService/*",
    "PortService/*",
    "RouteService/*",
    "ShareService/*",
    METHOD_NAME_PREVIEW,
    "SnapshotService/List",
    "SnapshotService/Diff",
    "WorkspaceService/Get",
    "WorkspaceService/List",
    "WorkspaceService/Start",
    "EgressService/Get",
    "EgressService/ListDecisions",
    "TaskService/Get",
    "TaskService/List",
    "TaskService/Wait",
    "TaskService/AddNote",
    "TaskService/ReportTokens",
    "TaskService/Finish",
    "TaskService/GetDiff",
    "TaskService/ListTrace",
    "TaskService/Revise",
    "ReviewService/Create",
    "ReviewService/List",
    "CommentService/*",
    NULL,
};

struct actor task_actor(const struct state *state, const CallHeader *caller, int64_t now_us) {
    const Token *token = ((const StoredToken *)map_get(&state->token_ids, caller->token_id))->token;
    const Principal *principal = token->task[0] ? NULL : access_principal_of(state, token);
    return (struct actor){
        .token = token,
        .asker = build_asker(state, access_api_key_of(state, caller), now_us),
        .is_own = token->task[0] && !token->review,
        .is_person = principal && principal->kind == BOTHY__V1__PRINCIPAL_KIND__PRINCIPAL_KIND_PERSON,
        .is_admin = principal && principal->role == ROLE(ADMIN),
    };
}

/* ---- Reading ---- */

const StoredTask *task_get(const struct state *state, const char *tenant, const char *id) {
    return state_get(state, KIND_TASK, state_key(tenant, id).text);
}

const StoredTask *task_find(const struct state *state, const CallHeader *caller, const char *id, struct err *err) {
    const StoredTask *stored = task_get(state, caller->tenant, id = caller_task(caller, id));
    if (stored && caller_reaches_task(caller, id, stored->task->project, stored->task->workspace_id)) return stored;
    return caller_refuse_task(id, err), NULL;
}

const char *task_state_word(Bothy__V1__TaskState state) {
    static const char *const words[] = {
        [TASK_STATE(STARTING)] = "starting",         [TASK_STATE(RUNNING)] = "running",
        [TASK_STATE(VERIFYING)] = "verifying",       [TASK_STATE(REVIEW)] = "review",
        [TASK_STATE(ROLLING_BACK)] = "rolling_back", [TASK_STATE(ACCEPTED)] = "accepted",
        [TASK_STATE(ROLLED_BACK)] = "rolled_back",   [TASK_STATE(FAILED)] = "failed",
    };
    return ((size_t)state < COUNT_OF(words) ? words[state] : NULL) ?: "unknown";
}

static const char *standing_of(const Task *task) {
    switch (task->state) {
    case TASK_STATE(STARTING): return "is starting";
    case TASK_STATE(RUNNING): return "is running";
    case TASK_STATE(VERIFYING): return "is being verified";
    case TASK_STATE(REVIEW): return "is in review";
    case TASK_STATE(ROLLING_BACK): return "is being rolled back";
    case TASK_STATE(ACCEPTED): return "has been accepted";
    case TASK_STATE(ROLLED_BACK): return "has been rolled back";
    default: return "has failed";
    }
}

bool task_is_over_budget(const Task *task) { return !task->close_time && strstr(task->stop_reason, "_BUDGET"); }

char *task_halt_message(const Task *task) {
    if (task->state == TASK_STATE(RUNNING)) return NULL;
    if (task_is_over_budget(task))
        return mem_printf("the task was stopped, since %s; its owner can raise that with `bothy task revise`",
                          task->stop_message);
    return mem_printf("the task %s, so its token changes nothing; %s", standing_of(task),
                      task->close_time ? "start another" : "wait for its comments, and revise it");
}

EgressPolicy *task_own_egress(const struct state *state, const Placement *placement) {
    const StoredTask *stored = task_get(state, placement->tenant, placement->task);
    return stored && stored->task->egress ? stored->own_egress : placement->egress;
}

struct blockers {
    char *items[BLOCKERS_MOST];
    size_t count;
};

static void blockers_free(struct blockers *blockers) {
    while (blockers->count) free(blockers->items[--blockers->count]);
}

static struct blockers find_blockers(const Task *task) {
    struct blockers found = { 0 };
    const TaskReport *report = task->report;
    if (task->state != TASK_STATE(REVIEW) || (report && report->waiver)) return found;
    const Bothy__V1__TaskVerification *verification = report ? report->verification : NULL;
    if (!report || report->error[0])
        found.items[found.count++] = mem_printf("its changes are not known: %s", report ? report->error : "finish it");
    if (report && report->n_outside_paths) {
        uint64_t others = report->outside_count - 1;
        found.items[found.count++] =
            others ? mem_printf("%s and %" PRIu64 " more changed outside its scope", report->outside_paths[0], others)
                   : mem_printf("%s changed outside its scope", report->outside_paths[0]);
    }
    if (verification && verification->state == VERIFICATION_STATE(FAILED))
        found.items[found.count++] = mem_printf("its verification exited with status %d", verification->exit_code);
    else if (verification && verification->state == VERIFICATION_STATE(BROKEN))
        found.items[found.count++] = mem_printf("its verification could not be run: %s", verification->message);
    return found;
}

Task *task_describe(const struct state *state, const StoredTask *stored, bool in_full, int64_t now_us) {
    Task task = *stored->task;
    scoped(drop_message) Bothy__V1__TaskSpend *spend = task.spend = spend_describe(state, stored, now_us);
    scoped(blockers_free) struct blockers blockers = find_blockers(&task);
    task.n_blockers = blockers.count;
    task.blockers = blockers.items;
    if (in_full) return message_clone(&task);
    TaskReport report;
    Bothy__V1__TaskVerification verification;
    task.n_notes = task.n_history = 0;
    if (task.report) task.report = memcpy(&report, task.report, sizeof report);
    if (task.report && report.verification) {
        report.verification = memcpy(&verification, report.verification, sizeof verification);
        verification.output.len = 0;
    }
    return message_clone(&task);
}

/* ---- Changing its state ---- */

void task_announce(struct state *state, const Task *task, const char *what, const char *message) {
    scoped(drop_mem) char *type = mem_printf("task.%s", what);
    Event event = BOTHY__V1__EVENT__INIT;
    event.type = type;
    event.tenant = task->tenant;
    event.project = task->project;
    event.workspace = task->workspace;
    event.workspace_id = task->workspace_id;
    event.task = task->id;
    event.reason = text_equal(what, task_state_word(task->state)) ? task->stop_reason : "";
    event.message = (char *)message;
    state_emit(state, event);
}

/* A task on its way from one state to the next. It borrows from a copy of its own, so the state may change meanwhile.
 */
struct change {
    StoredTask *old;
    StoredTask stored;
    Task task;
    int64_t now_us;
    Placement *placement; /* As it was before the round began or ended. */
    struct short_text step_id;
};

static struct change change_of(const struct state *state, const StoredTask *stored, int64_t now_us) {
    StoredTask newest = *stored;
    newest.totals = spend_totals(state, stored);
    StoredTask *old = message_clone(&newest);
    return (struct change){ old, *old, *old->task, now_us };
}

static void change_free(struct change *change) {
    message_free(change->old);
    message_free(change->placement);
}

static struct workspace *workspace_of(const struct state *state, const Task *task) {
    struct workspace *workspace = state_workspace(state, task->workspace_id);
    return workspace && !workspace->stored->deleting ? workspace : NULL;
}

/* While it runs, the workspace bears its id and has its policy. What was allowed meanwhile stays the task's. */
static void set_running(struct state *state, struct change *change, bool runs) {
    StoredTask *stored = &change->stored;
    if (runs == (stored->round_start_us != 0)) return;
    if (!runs) stored->run_ms += (uint64_t)MAX(change->now_us - stored->round_start_us, 0) / 1000;
    stored->round_start_us = runs ? change->now_us : 0;
    struct workspace *workspace = workspace_of(state, &change->task);
    if (!workspace) return;
    Placement amended = *(change->placement = message_clone(workspace->stored->placement));
    amended.task = runs ? change->task.id : "";
    if (change->task.egress) {
        amended.egress = runs ? change->task.egress : stored->own_egress;
        stored->own_egress = runs ? change->placement->egress : NULL;
        if (!runs) change->task.egress = change->placement->egress ?: change->task.egress;
    }
    lifecycle_amend(state, workspace, amended);
}

static void tell_edges(struct state *state, const StoredTask *stored, int64_t now_us) {
    uint64_t lifetime_ms = stored->round_start_us ? spend_time_left_ms(stored, now_us) + TOKEN_SPARE_MS : 0;
    struct key prefix = state_key(stored->tenant, "");
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_TOKEN], prefix.text) {
        const Token *token = ((const StoredToken *)entry->value)->token;
        if (token->review || !text_equal(token->task, stored->name)) continue;
        const StoredToken *parent = map_get(&state->token_ids, token->parent_id);
        access_prolong(state, entry->value, parent && !parent->token->task[0] ? lifetime_ms : 0, now_us);
    }
}

static const StoredTask *save(struct state *state, struct change *change) {
    change->stored.task = &change->task;
    message_free(map_remove(&state->task_totals, state_key(change->task.tenant, change->task.id).text));
    return state_put(state, KIND_TASK, &change->stored);
}

static const StoredTask *enter(struct state *state, struct change *change, Bothy__V1__TaskState next, const char *by,
                               const char *message) {
    Task *task = &change->task;
    Google__Protobuf__Timestamp now = timestamp_from_us(change->now_us);
    TaskTurn turn = BOTHY__V1__TASK_TURN__INIT, *history[HISTORY_KEPT];
    turn.time = &now;
    turn.state = task->state = next;
    turn.principal = (char *)by;
    turn.message = (char *)message;
    size_t kept = MIN(task->n_history, HISTORY_KEPT - 1);
    for (size_t i = 0; i < kept; i++) history[i] = task->history[task->n_history - kept + i];
    history[kept] = &turn;
    task->history = history;
    task->n_history = kept + 1;
    if (next >= TASK_STATE(ACCEPTED)) task->close_time = &now;
    set_running(state, change, next == TASK_STATE(RUNNING));
    task_announce(state, task, task_state_word(next), message);
    const StoredTask *stored = save(state, change);
    *task = *stored->task; /* It pointed into this frame. */
    tell_edges(state, stored, change->now_us);
    return stored;
}

static void drop_step(struct state *state, struct change *change) {
    const StoredBuild *step = build_get(state, change->task.tenant, change->stored.build);
    if (step) build_drop(state, step);
    change->stored.build = "";
}

/* In place of any that it waits for. */
static int order_step(struct state *state, struct change *change, Bothy__Internal__V1__TaskStep step,
                      const struct asker *asker, struct err *err) {
    Build draft = BOTHY__V1__BUILD__INIT;
    BuildPlan plan = BOTHY__INTERNAL__V1__BUILD_PLAN__INIT;
    draft.tenant = change->task.tenant;
    draft.project = change->task.project;
    draft.kind = BUILD_KIND(TASK);
    plan.task = change->task.id;
    plan.task_step = step;
    plan.timeout_ms = STEP_MS + (step == TASK_STEP(VERIFY) ? VERIFY_MS_MAX : 0);
    const StoredBuild *build = build_create(state, draft, plan, asker, err);
    if (!build) return -1;
    drop_step(state, change);
    text_copy(change->step_id.text, build->name);
    change->stored.build = change->step_id.text;
    return 0;
}

static const StoredTask *fail(struct state *state, struct change *change, const struct err *why) {
    drop_step(state, change);
    change->task.stop_reason = (char *)err_reason_name(why->reason);
    change->task.stop_message = (char *)why->text;
    return enter(state, change, TASK_STATE(FAILED), "", why->text);
}

static const StoredTask *begin_round(struct state *state, struct change *change, const char *by, const char *message) {
    scoped(drop_message) Bothy__V1__TaskSpend *spend = spend_describe(state, change->old, change->now_us);
    uint64_t calls_max = change->task.budget->tool_calls;
    change->stored.round_calls_max = calls_max ? calls_max - spend->tool_calls : 0;
    change->stored.diff_digest = "";
    change->task.round++;
    change->task.report = NULL;
    change->task.stop_reason = change->task.stop_message = change->task.summary = "";
    return enter(state, change, TASK_STATE(RUNNING), by, message);
}

static const StoredTask *review_unknown(struct state *state, struct change *change, const struct err *why) {
    Google__Protobuf__Timestamp now = timestamp_from_us(change->now_us);
    TaskReport report = BOTHY__V1__TASK_REPORT__INIT;
    report.time = &now;
    report.error = (char *)why->text;
    change->task.report = &report;
    return enter(state, change, TASK_STATE(REVIEW), "", why->text);
}

static const StoredTask *survey(struct state *state, struct change *change, Bothy__Internal__V1__TaskStep step,
                                const struct asker *asker, const char *by) {
    struct err err;
    change->task.report = NULL;
    change->stored.diff_digest = "";
    if (order_step(state, change, step, asker, &err) < 0) return review_unknown(state, change, &err);
    return enter(state, change, TASK_STATE(VERIFYING), by, change->task.stop_message);
}

static const StoredTask *enforce_budget(struct state *state, const StoredTask *stored, int64_t now_us) {
    struct err why;
    const char *limit =
        stored->round_start_us ? spend_find_limit(state, stored, stored->task->budget, now_us, &why) : NULL;
    if (!limit) return stored;
    scoped(change_free) struct change change = change_of(state, stored, now_us);
    struct asker asker = build_asker(state, change.stored.api_key, now_us);
    change.task.stop_reason = (char *)limit;
    change.task.stop_message = why.text;
    return survey(state, &change, TASK_STEP(HALT), &asker, "");
}

/* ---- What a worker has done ---- */

static void take_survey(struct state *state, struct change *change, const StoredBuild *step,
                        const TaskFindings *findings) {
    Bothy__V1__TaskVerification verification = BOTHY__V1__TASK_VERIFICATION__INIT;
    TaskReport report = *findings->report;
    struct asker asker = build_asker(state, step->api_key, change->now_us);
    struct err err = { 0 };
    change->task.report = &report;
    change->stored.diff_digest = findings->diff_digest;
    if (change->task.verify[0] && order_step(state, change, TASK_STEP(VERIFY), &asker, &err) == 0)
        return (void)save(state, change);
    verification.state = err.reason ? VERIFICATION_STATE(BROKEN) : VERIFICATION_STATE(SKIPPED);
    verification.message = err.text;
    report.verification = &verification;
    enter(state, change, TASK_STATE(REVIEW), "", "");
}

static void take_verification(struct state *state, struct change *change, const TaskFindings *findings,
                              const struct err *why) {
    Bothy__V1__TaskVerification broken = BOTHY__V1__TASK_VERIFICATION__INIT;
    TaskReport report = *change->task.report;
    broken.state = VERIFICATION_STATE(BROKEN);
    broken.message = why ? (char *)why->text : "the worker did not say how it went";
    report.verification = !why && findings->verification ? findings->verification : &broken;
    change->task.report = &report;
    enter(state, change, TASK_STATE(REVIEW), "", "");
}

static void end_step(struct state *state, const StoredTask *stored, const StoredBuild *step,
                     const TaskFindings *findings, const struct err *why, int64_t now_us) {
    scoped(change_free) struct change change = change_of(state, stored, now_us);
    Task *task = &change.task;
    struct err err = why ? *why : (struct err){ ERR_INTERNAL, "the worker reported nothing; upgrade it" };
    change.stored.build = "";
    if (task->state == TASK_STATE(STARTING)) {
        if (why || !findings->snapshot[0])
            return err_prefix(&err, "its snapshot was not taken"), (void)fail(state, &change, &err);
        task->snapshot = findings->snapshot;
        begin_round(state, &change, "", "");
    } else if (task->state == TASK_STATE(ROLLING_BACK)) {
        err_prefix(&err, "it was not rolled back");
        enter(state, &change, why ? TASK_STATE(REVIEW) : TASK_STATE(ROLLED_BACK), "", why ? err.text : "");
    } else if (task->report) {
        take_verification(state, &change, findings, why);
    } else if (why || !findings->report) {
        review_unknown(state, &change, &err);
    } else {
        take_survey(state, &change, step, findings);
    }
}

void task_end_step(struct state *state, const StoredBuild *step, const TaskFindings *findings, const struct err *why,
                   int64_t now_us) {
    static const TaskFindings nothing = BOTHY__INTERNAL__V1__TASK_FINDINGS__INIT;
    const StoredTask *stored = task_get(state, step->tenant, step->plan->task);
    if (stored && text_equal(stored->build, step->name))
        end_step(state, stored, step, findings ?: &nothing, why, now_us);
}

void tasks_judge(struct state *state, int64_t now_us) {
    MAP_FOREACH(entry, &state->open_tasks) {
        const StoredTask *stored = entry->value;
        if (!workspace_of(state, stored->task)) {
            scoped(change_free) struct change change = change_of(state, stored, now_us);
            fail(state, &change, &(struct err){ ERR_WORKSPACE_NOT_FOUND, "its workspace was deleted" });
        } else if (stored->build[0] && !build_get(state, stored->tenant, stored->build)) {
            end_step(state, stored, NULL, NULL, &(struct err){ ERR_ABORTED, "its worker's job was lost" }, now_us);
        } else {
            enforce_budget(state, stored, now_us);
        }
    }
}

/* ---- What callers ask ---- */

static int refuse(const Task *task, const char *remedy, struct err *err) {
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "the task %s; %s", standing_of(task),
                   task->close_time ? "it is closed" : remedy);
}

int task_check_open(const Task *task, struct err *err) { return task->close_time ? refuse(task, "", err) : 0; }

static int check_in_review(const Task *task, struct err *err) {
    if (task->state == TASK_STATE(REVIEW)) return 0;
    return refuse(task, task->state == TASK_STATE(RUNNING) ? "finish it first" : "wait for it", err);
}

static int check_decider(const Task *task, const struct actor *actor, struct err *err) {
    if (!actor->token->task[0] && (actor->is_admin || text_equal(actor->asker.name.text, task->owner))) return 0;
    return err_set(err, ERR_PERMISSION_DENIED, 0, "the task's owner, %s, or an admin decides on it; ask one of them",
                   task->owner);
}

static bool is_of_task(const Token *token, const void *id) { return text_equal(token->task, id); }

static void forget(struct state *state, const StoredTask *stored) {
    access_revoke_all(state, stored->tenant, is_of_task, stored->name);
    comments_forget(state, stored);
    message_free(map_remove(&state->task_totals, state_key(stored->tenant, stored->name).text));
    state_remove(state, KIND_TASK, stored);
}

static int make_room(struct state *state, const char *tenant, struct err *err) {
    if (state_account(state, tenant)->counts[KIND_TASK] < TASKS_MAX) return 0;
    const StoredTask *oldest = NULL;
    struct key prefix = state_key(tenant, "");
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_TASK], prefix.text)
        if (((const StoredTask *)entry->value)->task->close_time) oldest = entry->value;
    if (oldest) return forget(state, oldest), 0;
    return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "%d tasks are open; accept some, or roll them back", TASKS_MAX);
}

const StoredTask *task_start(struct state *state, const Task *draft, const struct actor *actor, struct err *err) {
    const StoredTask *other = map_get(&state->open_tasks, draft->workspace_id);
    if (other) {
        err_set(err, ERR_FAILED_PRECONDITION, 0, "the task %s of %s %s; accept it or roll it back, or use a fork",
                other->name, draft->workspace, standing_of(other->task));
        return NULL;
    }
    if (make_room(state, draft->tenant, err) < 0) return NULL;
    struct short_text id = state_new_id(state, KIND_TASK, draft->tenant, actor->asker.now_us);
    Google__Protobuf__Timestamp now = timestamp_from_us(actor->asker.now_us);
    struct change change = { NULL, BOTHY__INTERNAL__V1__STORED_TASK__INIT, *draft, actor->asker.now_us };
    change.stored.tenant = draft->tenant;
    change.stored.name = change.task.id = id.text;
    change.stored.api_key = (char *)actor->asker.api_key;
    change.task.create_time = &now;
    if (order_step(state, &change, TASK_STEP(START), &actor->asker, err) < 0) return NULL;
    return enter(state, &change, TASK_STATE(STARTING), draft->creator, "");
}

const StoredToken *task_mint(struct state *state, const StoredTask *stored, const struct actor *actor,
                             const struct token_mark *mark, struct err *err) {
    const Task *task = stored->task;
    if (task_check_open(task, err) < 0) return NULL;
    scoped(drop_mem) char *name = mem_printf("task %s", task->id);
    struct grant grant = { actor->token->id,
                           task->tenant,
                           task->project,
                           task->workspace_id,
                           name,
                           spend_time_left_ms(stored, mark->now_us) + TOKEN_SPARE_MS,
                           token_methods,
                           .task = task->id };
    return access_grant(state, &grant, mark, err);
}

const StoredTask *task_add_note(struct state *state, const StoredTask *stored, Bothy__V1__TaskNoteKind kind,
                                const char *text, int64_t now_us, struct err *err) {
    if (task_check_open(stored->task, err) < 0 || task_check_text("text", text, TASK_NOTE_BYTES_MAX, true, err) < 0)
        return NULL;
    if (!protobuf_c_enum_descriptor_get_value(&bothy__v1__task_note_kind__descriptor, (int)kind))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`kind` is not one that this version knows; leave it out"), NULL;
    if (stored->task->n_notes >= TASK_NOTES_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a task has at most %d notes; use its summary", TASK_NOTES_MAX),
               NULL;
    scoped(change_free) struct change change = change_of(state, stored, now_us);
    Google__Protobuf__Timestamp now = timestamp_from_us(now_us);
    Bothy__V1__TaskNote note = BOTHY__V1__TASK_NOTE__INIT, *notes[TASK_NOTES_MAX];
    note.time = &now;
    note.kind = kind ?: BOTHY__V1__TASK_NOTE_KIND__TASK_NOTE_KIND_REMARK;
    note.text = (char *)text;
    for (size_t i = 0; i < change.task.n_notes; i++) notes[i] = change.task.notes[i];
    notes[change.task.n_notes++] = &note;
    change.task.notes = notes;
    return save(state, &change);
}

const StoredTask *task_report_tokens(struct state *state, const StoredTask *stored,
                                     const Bothy__V1__ModelTokens *tokens, int64_t now_us, struct err *err) {
    if (task_check_open(stored->task, err) < 0) return NULL;
    if (!tokens || MAX(tokens->input, MAX(tokens->output, tokens->cached)) > REPORTED_TOKENS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "give `tokens`, with at most a million million of each kind"),
               NULL;
    scoped(change_free) struct change change = change_of(state, stored, now_us);
    Bothy__V1__ModelTokens sum = BOTHY__V1__MODEL_TOKENS__INIT;
    if (stored->reported_tokens) sum = *change.stored.reported_tokens;
    sum.input = spend_add_counts(sum.input, tokens->input);
    sum.output = spend_add_counts(sum.output, tokens->output);
    sum.cached = spend_add_counts(sum.cached, tokens->cached);
    change.stored.reported_tokens = &sum;
    return enforce_budget(state, save(state, &change), now_us);
}

const StoredTask *task_finish(struct state *state, const StoredTask *stored, const struct actor *actor,
                              const char *summary, bool halts, struct err *err) {
    Bothy__V1__TaskState was = stored->task->state;
    if (task_check_text("summary", summary, TASK_TEXT_BYTES_MAX, false, err) < 0) return NULL;
    if (was != TASK_STATE(RUNNING) && was != TASK_STATE(VERIFYING) && was != TASK_STATE(REVIEW))
        return refuse(stored->task, "wait for it", err), NULL;
    scoped(change_free) struct change change = change_of(state, stored, actor->asker.now_us);
    if (summary[0]) change.task.summary = (char *)summary;
    if (was == TASK_STATE(VERIFYING) ? !halts : was == TASK_STATE(REVIEW) && actor->is_own) return save(state, &change);
    if (was == TASK_STATE(RUNNING)) {
        change.task.stop_reason = halts ? "STOPPED" : "FINISHED";
        change.task.stop_message = halts           ? "it was stopped"
                                   : actor->is_own ? "its agent finished it"
                                                   : "it was finished";
    }
    return survey(state, &change, halts ? TASK_STEP(HALT) : TASK_STEP(SURVEY), &actor->asker, actor->asker.name.text);
}

const StoredTask *task_waive(struct state *state, const StoredTask *stored, const struct actor *actor,
                             const char *reason, struct err *err) {
    if (!actor->is_person) {
        err_set(err, ERR_PERMISSION_DENIED, 0, "only a person can waive, and %s is an agent; ask the task's owner",
                actor->asker.name.text);
        return NULL;
    }
    if (check_in_review(stored->task, err) < 0 || task_check_text("reason", reason, TASK_NOTE_BYTES_MAX, true, err) < 0)
        return NULL;
    scoped(blockers_free) struct blockers blockers = find_blockers(stored->task);
    if (!blockers.count) return stored;
    scoped(change_free) struct change change = change_of(state, stored, actor->asker.now_us);
    Google__Protobuf__Timestamp now = timestamp_from_us(change.now_us);
    Bothy__V1__TaskWaiver waiver = BOTHY__V1__TASK_WAIVER__INIT;
    waiver.principal = (char *)actor->asker.name.text;
    waiver.reason = (char *)reason;
    waiver.time = &now;
    TaskReport report = BOTHY__V1__TASK_REPORT__INIT;
    report.error = "no report was made";
    if (change.task.report) report = *change.task.report;
    report.waiver = &waiver;
    change.task.report = &report;
    task_announce(state, &change.task, "waived", reason);
    return save(state, &change);
}

const StoredTask *task_accept(struct state *state, const StoredTask *stored, const struct actor *actor,
                              struct err *err) {
    if (check_decider(stored->task, actor, err) < 0) return NULL;
    if (stored->task->state == TASK_STATE(ACCEPTED)) return stored;
    if (check_in_review(stored->task, err) < 0) return NULL;
    scoped(blockers_free) struct blockers blockers = find_blockers(stored->task);
    if (blockers.count) {
        err_set(err, ERR_TASK_BLOCKED, 0,
                "%.150s%s%.150s; revise it, roll it back, or have a person waive that with `bothy task waive`",
                blockers.items[0], blockers.count > 1 ? ", and " : "", blockers.count > 1 ? blockers.items[1] : "");
        return NULL;
    }
    scoped(change_free) struct change change = change_of(state, stored, actor->asker.now_us);
    return enter(state, &change, TASK_STATE(ACCEPTED), actor->asker.name.text, "");
}

static int check_reviser(const Task *task, const struct actor *actor, const TaskBudget *budget, struct err *err) {
    if (!actor->is_own) return check_decider(task, actor, err);
    bool raises = budget && protobuf_c_message_get_packed_size(&budget->base);
    if (!raises && task->open_comments && text_equal(task->stop_reason, "FINISHED")) return 0;
    return err_set(err, ERR_PERMISSION_DENIED, 0,
                   "a task's own token revises it only after it has finished by itself, for an open comment, and "
                   "within its budget; ask its owner, %s",
                   task->owner);
}

const StoredTask *task_revise(struct state *state, const StoredTask *stored, const struct actor *actor,
                              const Bothy__V1__TaskServiceReviseRequest *request, struct err *err) {
    if (actor->is_own && stored->task->state == TASK_STATE(RUNNING)) return stored;
    scoped(drop_message) TaskBudget *old_budget = message_clone(stored->task->budget);
    TaskBudget budget;
    if (check_reviser(stored->task, actor, request->budget, err) < 0 || check_in_review(stored->task, err) < 0 ||
        task_merge_budget(old_budget, request->budget, &budget, err) < 0)
        return NULL;
    if (stored->task->round >= TASK_ROUNDS_MAX)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "a task has at most %d rounds; start another", TASK_ROUNDS_MAX),
               NULL;
    if (spend_find_limit(state, stored, &budget, actor->asker.now_us, err))
        return err_set(err, ERR_OVER_BUDGET, 0, "%s; revise it with a larger one", err->text), NULL;
    /* An agent that waits for comments must hear of it. */
    Bothy__V1__CommentServiceCreateRequest comment = BOTHY__V1__COMMENT_SERVICE_CREATE_REQUEST__INIT;
    comment.text = request->message[0] ? request->message : "Go on with the task.";
    if (!actor->is_own && (request->message[0] || !comments_awaiting(state, stored, "", NULL)) &&
        !comment_add(state, &stored, actor, &comment, err))
        return NULL;
    scoped(change_free) struct change change = change_of(state, stored, actor->asker.now_us);
    change.task.budget = &budget;
    return begin_round(state, &change, actor->asker.name.text, actor->is_own ? "its agent took up the comments" : "");
}

const StoredTask *task_roll_back(struct state *state, const StoredTask *stored, const struct actor *actor,
                                 struct err *err) {
    const Task *task = stored->task;
    if (check_decider(task, actor, err) < 0) return NULL;
    if (task->state == TASK_STATE(ROLLING_BACK) || task->state == TASK_STATE(ROLLED_BACK)) return stored;
    if (task->close_time || task->state == TASK_STATE(STARTING)) return refuse(task, "wait for it", err), NULL;
    scoped(change_free) struct change change = change_of(state, stored, actor->asker.now_us);
    if (order_step(state, &change, TASK_STEP(ROLL_BACK), &actor->asker, err) < 0) return NULL;
    if (task->state == TASK_STATE(VERIFYING)) change.task.report = NULL; /* It lacks its verification. */
    if (task->state == TASK_STATE(RUNNING)) {
        change.task.stop_reason = "STOPPED";
        change.task.stop_message = "it was stopped";
    }
    return enter(state, &change, TASK_STATE(ROLLING_BACK), actor->asker.name.text, "");
}

int task_delete(struct state *state, const StoredTask *stored, struct err *err) {
    if (!stored->task->close_time) return refuse(stored->task, "accept it or roll it back first", err);
    task_announce(state, stored->task, "deleted", "");
    forget(state, stored);
    return 0;
}

void tasks_forget_project(struct state *state, const char *tenant, const char *project) {
    struct key prefix = state_key(tenant, "");
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_TASK], prefix.text)
        if (text_equal(((const StoredTask *)entry->value)->task->project, project)) forget(state, entry->value);
}
