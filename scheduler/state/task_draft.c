#include "proto/tree/scope.h"
#include "scheduler/state/egress.h"
#include "scheduler/state/task.h"

#include "common/base/decimal.h"

#define TIME_MS_DEFAULT (2 * 3600 * 1000)
#define VERIFY_MS_DEFAULT (10 * 60 * 1000)
#define MODEL_PRICE_MAX 1000000

typedef Bothy__V1__TaskServiceCreateRequest Request;

int task_check_text(const char *field, const char *text, size_t bytes_max, bool is_required, struct err *err) {
    if (is_required && !text[strspn(text, " \t\r\n")])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`%s` is empty; write something", field);
    if (strlen(text) <= bytes_max) return 0;
    return err_set(err, ERR_TOO_BIG, 0, "`%s` is over %s; shorten it", field, text_size(bytes_max).text);
}

int task_merge_budget(const TaskBudget *old, const TaskBudget *given, TaskBudget *ret_budget, struct err *err) {
    uint64_t time_ms = 0;
    nano amount = 1;
    *ret_budget = *old;
    if (!given) return 0;
    if (duration_to_ms(given->time, "budget.time", &time_ms, err) < 0) return -1;
    if (time_ms > TASK_TIME_MS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a task runs for 24 hours at most; give it less, or split it");
    if (given->amount[0] && nano_parse(given->amount, &amount, err) < 0) return err_wrap(err, "`budget.amount`");
    if (!amount) return err_set(err, ERR_INVALID_ARGUMENT, 0, "`budget.amount` is 0; leave it out for no limit");
    if (time_ms) ret_budget->time = given->time;
    if (given->amount[0]) ret_budget->amount = given->amount;
    ret_budget->model_tokens = given->model_tokens ?: old->model_tokens;
    ret_budget->tool_calls = given->tool_calls ?: old->tool_calls;
    return 0;
}

static int check_prices(const Bothy__V1__ModelPrices *prices, struct err *err) {
    if (!prices) return 0;
    const char *texts[] = { prices->input, prices->output, prices->cached };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        nano price = 0;
        if (texts[i][0] && nano_parse(texts[i], &price, err) < 0) return err_wrap(err, "`model_prices`");
        if (price > (nano)MODEL_PRICE_MAX * NANO_ONE)
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s is too much for a million tokens; check it", texts[i]);
    }
    return 0;
}

struct paths {
    char *items[SCOPE_DEFAULTS_MAX + SCOPE_PATHS_MAX];
    size_t count;
};

static void paths_free(struct paths *paths) {
    while (paths->count) free(paths->items[--paths->count]);
}

static int add_paths(struct paths *paths, const char *field, char *const *typed, size_t count, struct err *err) {
    if (count > SCOPE_PATHS_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "`%s` has over %d paths; name directories, or use *", field,
                       SCOPE_PATHS_MAX);
    for (size_t i = 0; i < count; i++) {
        char *spelled = scope_spell(typed[i], err);
        if (!spelled) return -1;
        paths->items[paths->count++] = spelled;
    }
    return 0;
}

static int read_paths(const Request *request, struct paths *scope, struct paths *ignore, struct err *err) {
    bool allows = false;
    for (size_t i = 0; i < request->n_scope; i++) allows |= request->scope[i][0] != '!';
    if (!allows) scope->items[scope->count++] = mem_strdup("/workspace");
    if (add_paths(scope, "scope", request->scope, request->n_scope, err) < 0) return -1;
    const char *defaults[SCOPE_DEFAULTS_MAX];
    for (size_t count = scope_default_ignores(scope->items, scope->count, defaults); ignore->count < count;) {
        ignore->items[ignore->count] = mem_strdup(defaults[ignore->count]);
        ignore->count++;
    }
    return add_paths(ignore, "ignore", request->ignore, request->n_ignore, err);
}

static int check_texts(const Request *request, struct err *err) {
    if (task_check_text("outcome", request->outcome, TASK_TEXT_BYTES_MAX, true, err) < 0 ||
        task_check_text("stop_condition", request->stop_condition, TASK_TEXT_BYTES_MAX, false, err) < 0 ||
        task_check_text("verify", request->verify, TASK_TEXT_BYTES_MAX, false, err) < 0)
        return -1;
    return name_check_labels(MESSAGE_PAIRS(request->labels), request->n_labels, err);
}

/* A worker does these for it, with a token that is wider than the caller's may be. */
static int check_powers(const struct state *state, const CallHeader *caller, const Request *request, struct err *err) {
    if (access_check_method(state, caller, METHOD_SNAPSHOT_CREATE, err) < 0 ||
        access_check_method(state, caller, METHOD_SNAPSHOT_DIFF, err) < 0 ||
        (request->verify[0] && access_check_method(state, caller, METHOD_PROCESS_RUN, err) < 0))
        return -1;
    if (request->egress && caller->only_workspace_id[0])
        return err_set(err, ERR_PERMISSION_DENIED, 0,
                       "a token that is limited to one workspace cannot change what that reaches; leave `egress` out");
    return request->egress ? access_check_method(state, caller, METHOD_EGRESS_UPDATE, err) : 0;
}

Task *task_draft(const struct state *state, const CallHeader *caller, const struct actor *actor, const Request *request,
                 struct err *err) {
    const struct workspace *workspace = state_find_workspace(state, caller, request->workspace, err);
    if (!workspace) return NULL;
    const Placement *placement = workspace->stored->placement;
    scoped(paths_free) struct paths scope = { 0 }, ignore = { 0 };
    scoped(drop_message) EgressPolicy *egress = NULL;
    Google__Protobuf__Duration time = duration_from_ms(TIME_MS_DEFAULT);
    TaskBudget usual = BOTHY__V1__TASK_BUDGET__INIT, budget;
    usual.time = &time;
    uint64_t verify_ms = VERIFY_MS_DEFAULT;
    if (check_powers(state, caller, request, err) < 0 || check_texts(request, err) < 0 ||
        read_paths(request, &scope, &ignore, err) < 0 || task_merge_budget(&usual, request->budget, &budget, err) < 0 ||
        check_prices(request->model_prices, err) < 0 ||
        duration_to_ms(request->verify_timeout, "verify_timeout", &verify_ms, err) < 0 ||
        (request->owner[0] && !access_find_principal(state, caller->tenant, request->owner, err)) ||
        (request->egress && (!(egress = egress_change(NULL, request->egress, EGRESS_CHANGE(REPLACE), err)) ||
                             egress_check_secrets(state, placement, egress, err) < 0)))
        return NULL;
    if (verify_ms > VERIFY_MS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a verification takes an hour at most; give it less"), NULL;
    Google__Protobuf__Duration verify_timeout = duration_from_ms(verify_ms);
    Task task = BOTHY__V1__TASK__INIT;
    task.tenant = placement->tenant;
    task.project = placement->project;
    task.workspace = placement->name;
    task.workspace_id = placement->id;
    task.outcome = request->outcome;
    task.stop_condition = request->stop_condition[0] ? request->stop_condition
                          : request->verify[0]       ? "the verification passes"
                                                     : "the outcome is reached";
    task.creator = (char *)actor->asker.name.text;
    task.owner = request->owner[0] ? request->owner : task.creator;
    task.n_scope = scope.count;
    task.scope = scope.items;
    task.n_ignore = ignore.count;
    task.ignore = ignore.items;
    task.egress = egress;
    task.budget = &budget;
    task.model_prices = request->model_prices;
    task.verify = request->verify;
    task.verify_timeout = &verify_timeout;
    task.n_labels = request->n_labels;
    task.labels = (void *)request->labels;
    return message_clone(&task);
}
