/* TaskService. */
#include "tools/sdk/c/calls/build.h"
#include "tools/sdk/c/calls/egress.h"

#define RESULT_TYPE(name, describe) \
    static const struct result_type name##_type = { sizeof(struct bothy_##name), describe }
#define OR_EMPTY(message, type) ((message) ?: request_message(pool, &bothy__v1__##type##__descriptor))

static void describe_tokens(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__ModelTokens *from = message;
    *(struct bothy_model_tokens *)item = (struct bothy_model_tokens){ from->input, from->output, from->cached };
}
RESULT_TYPE(model_tokens, describe_tokens);

static void describe_cost(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__TaskCost *from = message;
    *(struct bothy_task_cost *)item = (struct bothy_task_cost){ from->name, from->amount };
}
RESULT_TYPE(task_cost, describe_cost);

static void describe_spend(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__TaskSpend *from = message;
    *(struct bothy_task_spend *)item = (struct bothy_task_spend){
        .time_ms = result_duration_ms(from->time),
        .amount = from->amount,
        .currency = from->currency,
        .costs = result_members(pool, from, "costs", &task_cost_type),
        .measured_tokens = result_member(pool, OR_EMPTY(from->measured_tokens, model_tokens), &model_tokens_type),
        .reported_tokens = result_member(pool, OR_EMPTY(from->reported_tokens, model_tokens), &model_tokens_type),
        .unmeasured_replies = from->unmeasured_replies,
        .tool_calls = from->tool_calls,
        .failed_calls = from->failed_calls,
        .retries = from->retries,
        .fruitless_retries = from->fruitless_retries,
        .request_bytes = from->request_bytes,
        .response_bytes = from->response_bytes,
        .connections = from->connections,
        .denied_connections = from->denied_connections,
        .unlisted_items = from->unlisted_items,
    };
}
RESULT_TYPE(task_spend, describe_spend);

static void describe_note(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__TaskNote *from = message;
    *(struct bothy_task_note *)item =
        (struct bothy_task_note){ result_word(pool, &bothy__v1__task_note_kind__descriptor, (int)from->kind),
                                  from->text, result_time_us(from->time) };
}
RESULT_TYPE(task_note, describe_note);

static void describe_turn(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__TaskTurn *from = message;
    *(struct bothy_task_turn *)item =
        (struct bothy_task_turn){ result_word(pool, &bothy__v1__task_state__descriptor, (int)from->state),
                                  from->principal, from->message, result_time_us(from->time) };
}
RESULT_TYPE(task_turn, describe_turn);

static void describe_report(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__TaskReport *from = message;
    const Bothy__V1__TaskVerification *verification = OR_EMPTY(from->verification, task_verification);
    *(struct bothy_task_report *)item = (struct bothy_task_report){
        .snapshot = from->snapshot,
        .error = from->error,
        .added_count = from->added_count,
        .modified_count = from->modified_count,
        .deleted_count = from->deleted_count,
        .ignored_count = from->ignored_count,
        .outside_count = from->outside_count,
        .outside_paths = result_os_strings(pool, from->outside_paths, from->n_outside_paths),
        .skipped = result_strings(pool, from->skipped, from->n_skipped),
        .verification = result_word(pool, &bothy__v1__verification_state__descriptor, (int)verification->state),
        .verification_message = verification->message,
        .output = result_bytes(pool, verification->output),
        .output_size = verification->output.len,
        .exit_code = verification->exit_code,
        .verification_ms = result_duration_ms(verification->duration),
        .waived_by = from->waiver ? from->waiver->principal : "",
        .waiver_reason = from->waiver ? from->waiver->reason : "",
        .time_us = result_time_us(from->time),
    };
}
RESULT_TYPE(task_report, describe_report);

static void describe_options(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Task *from = message;
    const Bothy__V1__TaskBudget *given = OR_EMPTY(from->budget, task_budget);
    const Bothy__V1__ModelPrices *prices = OR_EMPTY(from->model_prices, model_prices);
    struct bothy_task_budget budget = { sizeof budget, result_duration_ms(given->time), given->amount,
                                        given->model_tokens, given->tool_calls };
    *(struct bothy_task_options *)item = (struct bothy_task_options){
        .size = sizeof(struct bothy_task_options),
        .stop_condition = from->stop_condition,
        .owner = from->owner,
        .scope = result_os_strings(pool, from->scope, from->n_scope),
        .ignore = result_os_strings(pool, from->ignore, from->n_ignore),
        .egress = from->egress ? egress_describe(pool, from->egress) : NULL,
        .budget = pool_keep(pool, mem_copy(&budget, sizeof budget)),
        .input_price = prices->input,
        .output_price = prices->output,
        .cached_price = prices->cached,
        .verify = from->verify,
        .verify_timeout_ms = result_duration_ms(from->verify_timeout),
        .labels = result_pairs(pool, (struct message_pair **)from->labels, from->n_labels),
    };
}
RESULT_TYPE(task_options, describe_options);

static void describe_task(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Task *from = message;
    *(struct bothy_task *)item = (struct bothy_task){
        .id = from->id,
        .tenant = from->tenant,
        .project = from->project,
        .workspace = from->workspace,
        .workspace_id = from->workspace_id,
        .secret = message_get_string(response, "secret"),
        .state = result_word(pool, &bothy__v1__task_state__descriptor, (int)from->state),
        .stop_reason = from->stop_reason,
        .stop_message = from->stop_message,
        .outcome = from->outcome,
        .creator = from->creator,
        .snapshot = from->snapshot,
        .summary = from->summary,
        .options = result_member(pool, from, &task_options_type),
        .spend = result_member(pool, OR_EMPTY(from->spend, task_spend), &task_spend_type),
        .notes = result_members(pool, from, "notes", &task_note_type),
        .report = result_member(pool, from->report, &task_report_type),
        .blockers = result_strings(pool, from->blockers, from->n_blockers),
        .history = result_members(pool, from, "history", &task_turn_type),
        .round = from->round,
        .open_comments = from->open_comments,
        .create_time_us = result_time_us(from->create_time),
        .close_time_us = result_time_us(from->close_time),
    };
}
const struct result_type task_type = { sizeof(struct bothy_task), describe_task };

static int read_budget(struct pool *pool, const struct bothy_task_budget *given, Bothy__V1__TaskBudget **ret_budget,
                       struct err *err) {
    struct bothy_task_budget options;
    if (options_read(&options, given, err) < 0) return -1;
    Bothy__V1__TaskBudget *budget = *ret_budget = request_message(pool, &bothy__v1__task_budget__descriptor);
    budget->time = request_duration(pool, options.time_ms);
    budget->amount = request_text(pool, options.amount);
    budget->model_tokens = options.model_tokens;
    budget->tool_calls = options.tool_calls;
    return 0;
}

const struct bothy_task *bothy_task_create(struct bothy *client, const char *workspace, const char *outcome,
                                           const struct bothy_task_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    struct bothy_task_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__TaskServiceCreateRequest *request =
        request_of(&pool, METHOD_TASK_CREATE, workspace, outcome, options.stop_condition, options.owner);
    if (read_budget(&pool, options.budget, &request->budget, &err) < 0 ||
        egress_set(&pool, request, "egress", options.egress, &err) < 0 ||
        request_set_pairs(&pool, request, "labels", options.labels, NULL, &err) < 0)
        return client_refuse(client, &err, error);
    Bothy__V1__ModelPrices prices = BOTHY__V1__MODEL_PRICES__INIT;
    prices.input = request_text(&pool, options.input_price);
    prices.output = request_text(&pool, options.output_price);
    prices.cached = request_text(&pool, options.cached_price);
    if (protobuf_c_message_get_packed_size(&prices.base)) request->model_prices = &prices;
    request_set_strings(&pool, request, "scope", options.scope);
    request_set_strings(&pool, request, "ignore", options.ignore);
    request->verify = request_text(&pool, options.verify);
    request->verify_timeout = request_duration(&pool, options.verify_timeout_ms);
    return client_get(client, METHOD_TASK_CREATE, request, &task_type, error);
}

const struct bothy_task *bothy_task_get(struct bothy *client, const char *task, struct bothy_error *error) {
    RETURN_GET(client, METHOD_TASK_GET, &task_type, error, task);
}

const struct bothy_task_list *bothy_task_list(struct bothy *client, const struct bothy_task_query *given,
                                              struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__TaskServiceListRequest request = BOTHY__V1__TASK_SERVICE_LIST_REQUEST__INIT;
    struct bothy_task_query query;
    struct err err;
    if (options_read(&query, given, &err) < 0 || request_set_word(&request, "state", query.state, &err) < 0)
        return client_refuse(client, &err, error);
    request.project = request_text(&pool, query.project);
    request.workspace = request_text(&pool, query.workspace);
    return client_list(client, METHOD_TASK_LIST, &request, &task_type, error);
}

const struct bothy_task *bothy_task_wait(struct bothy *client, const char *task, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    for (const void *request = request_of(&pool, METHOD_TASK_WAIT, task);;) {
        const struct bothy_task *found = client_get(client, METHOD_TASK_WAIT, request, &task_type, error);
        if (!found || !strstr(" starting verifying rolling_back ", found->state)) return found;
        bothy_free(found);
    }
}

static void describe_token(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__TaskServiceCreateTokenResponse *from = response;
    *(struct bothy_task_token *)item = (struct bothy_task_token){ from->secret, result_time_us(from->expire_time) };
}
RESULT_TYPE(task_token, describe_token);

const struct bothy_task_token *bothy_task_create_token(struct bothy *client, const char *task,
                                                       struct bothy_error *error) {
    RETURN_GET(client, METHOD_TASK_CREATE_TOKEN, &task_token_type, error, task);
}

const struct bothy_task *bothy_task_add_note(struct bothy *client, const char *task, const char *kind, const char *text,
                                             struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__TaskServiceAddNoteRequest *request = request_of(&pool, METHOD_TASK_ADD_NOTE, task);
    struct err err;
    if (request_set_word(request, "kind", kind, &err) < 0) return client_refuse(client, &err, error);
    request->text = request_text(&pool, text);
    return client_get(client, METHOD_TASK_ADD_NOTE, request, &task_type, error);
}

const struct bothy_task *bothy_task_report_tokens(struct bothy *client, const char *task, const char *model,
                                                  struct bothy_model_tokens tokens, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__TaskServiceReportTokensRequest *request = request_of(&pool, METHOD_TASK_REPORT_TOKENS, task);
    request->model = request_text(&pool, model);
    request->tokens = request_message(&pool, &bothy__v1__model_tokens__descriptor);
    request->tokens->input = tokens.input;
    request->tokens->output = tokens.output;
    request->tokens->cached = tokens.cached;
    return client_get(client, METHOD_TASK_REPORT_TOKENS, request, &task_type, error);
}

const struct bothy_task *bothy_task_finish(struct bothy *client, const char *task, const char *summary,
                                           struct bothy_error *error) {
    RETURN_GET(client, METHOD_TASK_FINISH, &task_type, error, task, summary);
}

const struct bothy_task *bothy_task_stop(struct bothy *client, const char *task, struct bothy_error *error) {
    RETURN_GET(client, METHOD_TASK_STOP, &task_type, error, task);
}

static void describe_change(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__TaskChange *from = message;
    *(struct bothy_task_change *)item =
        (struct bothy_task_change){ result_member(pool, OR_EMPTY(from->change, file_change), &file_change_type),
                                    from->outside_scope };
}
RESULT_TYPE(task_change, describe_change);

const struct bothy_task_diff *bothy_task_get_diff(struct bothy *client, const char *task, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__TaskServiceGetDiffResponse *response =
        client_ask(client, METHOD_TASK_GET_DIFF, request_of(&pool, METHOD_TASK_GET_DIFF, task), error);
    struct bothy_task_diff *diff = response ? result_new(sizeof *diff, response) : NULL;
    if (diff)
        *diff = (struct bothy_task_diff){ result_members(result_pool(diff), response, "changes", &task_change_type),
                                          response->unlisted_count };
    return diff;
}

static void describe_item(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__TraceItem *from = message;
    *(struct bothy_trace_item *)item = (struct bothy_trace_item){
        .id = from->id,
        .kind = result_word(pool, &bothy__v1__trace_kind__descriptor, (int)from->kind),
        .method = from->method,
        .principal = from->principal,
        .result = from->result,
        .detail = from->detail,
        .host = from->host,
        .model = from->model,
        .paths = result_os_strings(pool, from->paths, from->n_paths),
        .tokens = result_member(pool, from->tokens, &model_tokens_type),
        .time_us = result_time_us(from->time),
        .duration_ms = result_duration_ms(from->duration),
        .path_count = from->path_count,
        .request_bytes = from->request_bytes,
        .response_bytes = from->response_bytes,
        .retry = from->retry,
        .port = from->port,
        .count = from->count,
        .exit_code = from->exit_code,
        .exited = from->exited,
        .changed_outcome = from->changed_outcome,
    };
}
RESULT_TYPE(trace_item, describe_item);

const struct bothy_trace_item_list *bothy_task_list_trace(struct bothy *client, const char *task,
                                                          struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    return client_list(client, METHOD_TASK_LIST_TRACE, request_of(&pool, METHOD_TASK_LIST_TRACE, task),
                       &trace_item_type, error);
}

const struct bothy_task *bothy_task_waive(struct bothy *client, const char *task, const char *reason,
                                          struct bothy_error *error) {
    RETURN_GET(client, METHOD_TASK_WAIVE, &task_type, error, task, reason);
}

const struct bothy_task *bothy_task_accept(struct bothy *client, const char *task, struct bothy_error *error) {
    RETURN_GET(client, METHOD_TASK_ACCEPT, &task_type, error, task);
}

const struct bothy_task *bothy_task_revise(struct bothy *client, const char *task, const char *message,
                                           const struct bothy_task_budget *budget, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__TaskServiceReviseRequest *request = request_of(&pool, METHOD_TASK_REVISE, task, message);
    struct err err;
    if (read_budget(&pool, budget, &request->budget, &err) < 0) return client_refuse(client, &err, error);
    return client_get(client, METHOD_TASK_REVISE, request, &task_type, error);
}

const struct bothy_task *bothy_task_rollback(struct bothy *client, const char *task, struct bothy_error *error) {
    RETURN_GET(client, METHOD_TASK_ROLLBACK, &task_type, error, task);
}

static void describe_group(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__TaskGroup *from = message;
    *(struct bothy_task_group *)item = (struct bothy_task_group){
        .key = from->key,
        .amount_per_accepted = from->amount_per_accepted,
        .wasted_amount = from->wasted_amount,
        .task_count = from->task_count,
        .accepted_count = from->accepted_count,
        .rolled_back_count = from->rolled_back_count,
        .open_count = from->open_count,
        .revision_count = from->revision_count,
        .spend = result_member(pool, OR_EMPTY(from->spend, task_spend), &task_spend_type),
    };
}
RESULT_TYPE(task_group, describe_group);

const struct bothy_task_group_list *bothy_task_compare(struct bothy *client, const struct bothy_task_comparison *given,
                                                       struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    struct bothy_task_comparison query;
    struct err err;
    if (options_read(&query, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__TaskServiceCompareRequest *request =
        request_of(&pool, METHOD_TASK_COMPARE, query.group_by, query.project);
    request->start_time = request_time(&pool, query.start_time_us);
    request->end_time = request_time(&pool, query.end_time_us);
    return result_list(client_ask(client, METHOD_TASK_COMPARE, request, error), &task_group_type);
}

int bothy_task_delete(struct bothy *client, const char *task, struct bothy_error *error) {
    RETURN_TELL(client, METHOD_TASK_DELETE, error, task);
}
