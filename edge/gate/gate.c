#include "edge/gate/gate.h"

#include "common/base/clock.h"
#include "proto/wire/caller.h"

#define SWEEP_MS 10000
/* Timers follow the monotonic clock and tokens expire by the wall clock, which may be set forward meanwhile. */
#define EXPIRY_CHECK_MS_MAX 10000
/* Longer than any name or id, so what is cut to this matches none. */
#define NAME_BYTES_MAX 100

/* The listings that a pass rests on. */
enum tie { TIE_TOKEN, TIE_TENANT, TIE_WORKSPACE, TIE_ROUTE, TIE_COUNT };

struct gate {
    struct loop *loop;
    struct gate_options options;
    struct timer *sweep;
    size_t pass_count;
    struct map crowds[TIE_COUNT];
    LIST_HEAD(, pass) due; /* For a new decision. */
};

/* The passes that rest on one listing, so that a change costs in proportion to the passes that it affects. */
struct crowd {
    struct gate *gate;
    enum tie tie;
    LIST_HEAD(, pass) passes;
    TokenListing *token; /* A copy, so that the audit log can name a token that has been revoked. */
    struct timer *expiry;
    char key[];
};

struct pass {
    struct gate *gate;
    struct claim claim;
    char message_tenant[NAME_BYTES_MAX], workspace[NAME_BYTES_MAX];
    const char *address;
    pass_cut_fn *cut;
    struct directory_query query;
    struct seat seat;

    struct crowd *crowds[TIE_COUNT];
    LIST_ENTRY(pass) ties[TIE_COUNT], due_link;
    bool due, is_unrated;
    uint64_t generation;

    const void *request;
    void *request_copy; /* A reading call's, for the log if its owner refuses it. These are small. */
    struct audit_note *note;
    bool answered;

    struct trace *trace;
    bool owns_trace, trace_has_request;
    uint64_t request_bytes;
};

static const struct catalog *catalog_of(const struct gate *gate) { return directory_catalog(gate->options.directory); }

/* ---- Crowds ---- */

static void crowd_mark_due(struct crowd *crowd) {
    if (!crowd) return;
    struct pass *pass;
    LIST_FOREACH(pass, &crowd->passes, ties[crowd->tie]) {
        if (!pass->due) LIST_INSERT_HEAD(&crowd->gate->due, pass, due_link);
        pass->due = true;
    }
}

static void review_due(struct gate *gate);

static void await_expiry(struct crowd *crowd) {
    int64_t left_ms = (crowd->token->expire_time_us - clock_wall_us()) / 1000 + 1;
    if (left_ms > 0)
        timer_start(crowd->expiry, left_ms < EXPIRY_CHECK_MS_MAX ? (uint64_t)left_ms : EXPIRY_CHECK_MS_MAX);
}

static void on_expiry_check(void *ctx) {
    struct crowd *crowd = ctx;
    await_expiry(crowd);
    if (crowd->token->expire_time_us > clock_wall_us()) return;
    crowd_mark_due(crowd);
    review_due(crowd->gate);
}

/* A pass keeps its first tie of each kind: a claim never comes to mean another token, tenant or workspace. */
static struct crowd *join(struct pass *pass, enum tie tie, const char *key) {
    if (pass->crowds[tie]) return pass->crowds[tie];
    struct crowd *crowd = map_get(&pass->gate->crowds[tie], key);
    if (!crowd) {
        crowd = mem_alloc(1, sizeof *crowd + strlen(key) + 1);
        *crowd = (struct crowd){ .gate = pass->gate, .tie = tie };
        memcpy(crowd->key, key, strlen(key) + 1);
        map_put(&pass->gate->crowds[tie], key, crowd);
    }
    LIST_INSERT_HEAD(&crowd->passes, pass, ties[tie]);
    return pass->crowds[tie] = crowd;
}

static void join_all(struct pass *pass, const struct admission *found) {
    if (found->tenant) join(pass, TIE_TENANT, found->tenant);
    if (found->workspace) {
        join(pass, TIE_WORKSPACE, found->workspace->id);
        text_copy(pass->workspace, found->workspace->id); /* Its name, or its route's, may pass to another. */
        if (pass->claim.route[0]) join(pass, TIE_ROUTE, pass->claim.route);
    }
    struct crowd *crowd = found->token ? join(pass, TIE_TOKEN, found->token->hash) : NULL;
    if (!crowd || crowd->token) return;
    crowd->token = message_clone(found->token);
    if (!crowd->token->expire_time_us) return;
    crowd->expiry = timer_new(pass->gate->loop, on_expiry_check, crowd);
    timer_start(crowd->expiry, 0);
}

static void leave(struct pass *pass, enum tie tie) {
    struct crowd *crowd = pass->crowds[tie];
    if (!crowd) return;
    LIST_REMOVE(pass, ties[tie]);
    if (!LIST_EMPTY(&crowd->passes)) return;
    map_remove(&pass->gate->crowds[tie], crowd->key);
    message_free(crowd->token);
    timer_free(crowd->expiry);
    free(crowd);
}

/* ---- Deciding ---- */

static int decide(struct pass *pass, struct admission *out, struct err *err) {
    struct gate *gate = pass->gate;
    struct moment moment = { .wall_us = clock_wall_us(),
                             .cut_off = directory_is_cut_off(gate->options.directory),
                             .token_was_known = pass->crowds[TIE_TOKEN] != NULL };
    int rc = admission_decide(catalog_of(gate), &pass->claim, moment, out, err);
    join_all(pass, out);
    return rc;
}

int pass_miss(struct pass *pass, struct err *err) { return directory_miss(&pass->query, !pass->seat.share, err); }

int pass_admit(struct pass *pass, struct admission *out, struct err *err) {
    struct gate *gate = pass->gate;
    if (pass->claim.token_hash.text[0] && directory_await_first_word(&pass->query)) return 0;
    if (decide(pass, out, err) < 0) return out->unknown ? pass_miss(pass, err) : -1;
    const char *payer = out->payer ? out->payer->name : "";
    uint32_t per_second = out->payer && !pass->is_unrated ? out->payer->requests_per_second : 0;
    return share_take_seat(gate->options.shares, &pass->seat, payer, per_second, clock_monotonic_us(), err) < 0 ? -1
                                                                                                                : 1;
}

int pass_hold(struct pass *pass, size_t bytes, struct err *err) {
    return pass->seat.share ? share_hold(pass->gate->options.shares, &pass->seat, bytes, err) : 0;
}

/* A change that the scheduler has been given is made by now, so ending its call would only hide the outcome. It may be
 * the very change that ends the caller's access, as when a token revokes itself. */
static bool only_awaits_outcome(const struct pass *pass) {
    const struct method *method = pass->claim.method;
    return pass->note && method->owner == OWNER_SCHEDULER && method->shape == SHAPE_UNARY;
}

static void leave_due(struct pass *pass) {
    if (pass->due) LIST_REMOVE(pass, due_link);
    pass->due = false;
}

static int check_generation(const struct pass *pass, const struct admission *found, struct err *err) {
    if (!pass->generation || !found->workspace || found->workspace->generation == pass->generation) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0, "the workspace moved to another node during the call; try again");
}

static void review_due(struct gate *gate) {
    for (struct pass *pass; (pass = LIST_FIRST(&gate->due));) {
        leave_due(pass);
        struct admission found;
        struct err err;
        if (only_awaits_outcome(pass) || (decide(pass, &found, &err) == 0 && check_generation(pass, &found, &err) == 0))
            continue;
        /* One that waits for the scheduler is decided when that answers. */
        if (!found.unknown || pass->query.state != QUERY_WAITING) pass->cut(pass->query.ctx, &err);
    }
}

void gate_review(struct gate *gate, const Listing *changed) {
    struct map *crowds = gate->crowds;
    if (!changed) {
        for (size_t tie = 0; tie < TIE_COUNT; tie++)
            MAP_FOREACH(entry, &crowds[tie]) crowd_mark_due(entry->value);
    } else if (changed->item_case == BOTHY__INTERNAL__V1__LISTING__ITEM_TOKEN) {
        crowd_mark_due(map_get(&crowds[TIE_TOKEN], changed->token->hash));
    } else if (changed->item_case == BOTHY__INTERNAL__V1__LISTING__ITEM_TENANT) {
        crowd_mark_due(map_get(&crowds[TIE_TENANT], changed->tenant->name));
    } else if (changed->item_case == BOTHY__INTERNAL__V1__LISTING__ITEM_WORKSPACE) {
        crowd_mark_due(map_get(&crowds[TIE_WORKSPACE], changed->workspace->id));
    } else if (changed->item_case == BOTHY__INTERNAL__V1__LISTING__ITEM_NAME) {
        crowd_mark_due(map_get(&crowds[TIE_ROUTE], changed->name->name));
    }
    review_due(gate);
}

/* ---- A pass's life, and what the audit log hears of it ---- */

struct pass *pass_new(struct gate *gate, const struct applicant *applicant, loop_fn *retry, pass_cut_fn *cut,
                      void *ctx) {
    struct pass *pass = mem_new(struct pass);
    *pass = (struct pass){
        .gate = gate,
        .claim = { .token_hash = admission_hash(applicant->token),
                   .method = applicant->method,
                   .header_tenant = applicant->tenant ?: "",
                   .message_tenant = pass->message_tenant,
                   .workspace = pass->workspace,
                   .port = applicant->port,
                   .route = applicant->route ?: "",
                   .turn = gate->pass_count++ },
        .address = applicant->address,
        .cut = cut,
        .is_unrated = applicant->is_unrated,
        .trace = applicant->within,
        .query = { .directory = gate->options.directory, .retry = retry, .ctx = ctx },
        .seat = { .kind = applicant->method ? SHARE_CALLS : SHARE_ROUTE_REQUESTS },
    };
    if (applicant->token_hash) text_copy(pass->claim.token_hash.text, applicant->token_hash);
    text_copy(pass->workspace, applicant->workspace_id ?: "");
    return pass;
}

void pass_present(struct pass *pass, const void *request) {
    pass->request = request;
    pass->claim.has_message = true;
    text_copy(pass->message_tenant, message_get_string(request, "tenant"));
    text_copy(pass->workspace, message_get_string(request, "workspace"));
    /* The message may come much later than the head, and name something newer than the scheduler's last answer. */
    directory_query_reset(&pass->query);
}

static struct audit_call describe(const struct pass *pass) {
    const TokenListing *token = pass->crowds[TIE_TOKEN] ? pass->crowds[TIE_TOKEN]->token : NULL;
    const char *tenant = pass->crowds[TIE_TENANT] ? pass->crowds[TIE_TENANT]->key : NULL;
    if (token && token->tenant[0]) tenant = token->tenant;
    return (struct audit_call){
        .token = token,
        .tenant = tenant,
        .method = pass->claim.method,
        .address = pass->address,
        .request = pass->request,
        /* Among that tenant's only, or its log would show it the name of another's. */
        .workspace = tenant ? catalog_tenant_workspace(catalog_of(pass->gate), tenant, pass->workspace) : NULL,
        .port = pass->claim.port,
        .route = pass->claim.route,
    };
}

void pass_tie_to_generation(struct pass *pass, uint64_t generation) { pass->generation = generation; }

/* As it is now, if it is a task's own; or else as it was, if it has been revoked. */
static const TokenListing *task_token(const struct pass *pass) {
    const TokenListing *token = pass->crowds[TIE_TOKEN] ? pass->crowds[TIE_TOKEN]->token : NULL;
    return token && token->task[0] && !token->review ? catalog_token(catalog_of(pass->gate), token->hash) ?: token
                                                     : NULL;
}

static void open_trace(struct pass *pass, struct trace_subject subject) {
    struct method_path name =
        pass->claim.method ? method_name(pass->claim.method) : (struct method_path){ METHOD_NAME_PREVIEW };
    subject.name = name.text;
    pass->trace = trace_new(pass->gate->options.audit, &subject);
    pass->owns_trace = true;
}

/* An errand's own pass stands for no call. */
static void trace_if_of_task(struct pass *pass) {
    const TokenListing *token = pass->trace || pass->is_unrated ? NULL : task_token(pass);
    if (token) open_trace(pass, (struct trace_subject){ token->tenant, token->task });
}

static void trace_first_request(struct pass *pass) {
    if (pass->trace && pass->request && !pass->trace_has_request)
        trace_take_request(pass->trace, pass->claim.method, pass->request);
    pass->trace_has_request = true;
}

static int count_tool_call(struct pass *pass, const struct method *method, struct trace *trace, struct err *err) {
    const TokenListing *token = task_token(pass);
    if (!token || token->task_halt[0] || !admission_is_tool_call(method)) return 0;
    if (ration_take(pass->gate->options.rations, token, clock_monotonic_us(), err) < 0) return -1;
    trace_count(trace);
    return 0;
}

int pass_begin_tool(struct pass *pass, const struct method *method, const char *name, struct slice arguments,
                    struct trace **ret_trace, struct err *err) {
    const TokenListing *token = task_token(pass);
    if (!token) return 0;
    *ret_trace = trace_new(pass->gate->options.audit,
                           &(struct trace_subject){ token->tenant, token->task, name, NULL, arguments });
    return count_tool_call(pass, method, *ret_trace, err);
}

int pass_begin(struct pass *pass, struct err *err) {
    const struct method *method = pass->claim.method;
    struct audit_call call = describe(pass);
    trace_if_of_task(pass);
    if (pass->owns_trace && count_tool_call(pass, method, pass->trace, err) < 0) return -1;
    if (!pass->trace && call.token && call.workspace && call.workspace->task[0] && method->effect == EFFECT_CHANGES &&
        admission_is_tool_call(method))
        open_trace(pass, (struct trace_subject){ call.workspace->tenant, call.workspace->task,
                                                 .principal = call.token->principal });
    trace_first_request(pass);
    if (pass->trace) trace_begin_call(pass->trace, method);
    pass->note = audit_begin(pass->gate->options.audit, &call);
    pass->request = pass->request_copy = pass->note ? NULL : message_clone(pass->request);
    return 0;
}

void pass_ask(struct pass *pass, struct slice packed) {
    pass->request_bytes += packed.len;
    trace_if_of_task(pass);
    scoped(drop_message) void *request =
        pass->trace ? message_unpack(method_request(pass->claim.method), packed, &(struct err){ 0 }) : NULL;
    if (request) trace_take_request(pass->trace, pass->claim.method, request);
    pass->trace_has_request |= request != NULL;
}

void pass_answer(struct pass *pass, struct slice packed) {
    if (pass->trace) trace_take_response(pass->trace, pass->claim.method, packed);
    if (!pass->note || pass->answered) return;
    pass->answered = true;
    struct err ignored; /* The client is told, by whatever unpacks it next. */
    scoped(drop_message) void *response = message_unpack(method_response(pass->claim.method), packed, &ignored);
    if (response) audit_answer(pass->note, response);
}

void pass_end(struct pass *pass, const struct err *err) {
    trace_if_of_task(pass);
    trace_first_request(pass);
    if (pass->trace) trace_add_request_bytes(pass->trace, pass->request_bytes);
    if (pass->owns_trace) trace_end(pass->trace, err);
    if (pass->note) {
        audit_end(pass->note, err);
    } else if (err) {
        struct audit_call call = describe(pass);
        audit_refuse(pass->gate->options.audit, &call, err);
    }
    for (enum tie tie = 0; tie < TIE_COUNT; tie++) leave(pass, tie);
    leave_due(pass);
    share_leave_seat(pass->gate->options.shares, &pass->seat);
    directory_query_reset(&pass->query);
    message_free(pass->request_copy);
    free(pass);
}

/* ---- The gate ---- */

static void on_sweep(void *ctx) {
    struct gate *gate = ctx;
    shares_sweep(gate->options.shares, clock_monotonic_us());
    rations_sweep(gate->options.rations, clock_monotonic_us());
}

void gate_note_sign_in(struct gate *gate, const Bothy__V1__Token *session, const char *address) {
    TokenListing token = BOTHY__INTERNAL__V1__TOKEN_LISTING__INIT;
    token.id = session->id;
    token.tenant = session->tenant;
    token.principal = session->principal;
    token.by_operator = session->by_operator;
    struct audit_call call = { &token, .method = method_get(METHOD_SIGN_IN_FINISH), .address = address };
    audit_end(audit_begin(gate->options.audit, &call), NULL);
}

int gate_count_connection(struct gate *gate, void **tag, const char *tenant, struct err *err) {
    if (!tag || *tag) return 0;
    scoped(drop_mem) struct seat *seat = mem_new(struct seat);
    seat->kind = SHARE_CONNECTIONS;
    if (share_take_seat(gate->options.shares, seat, tenant, 0, 0, err) < 0) return -1;
    *tag = take_ptr(&seat);
    return 0;
}

void gate_forget_connection(struct gate *gate, void *tag) {
    if (tag) share_leave_seat(gate->options.shares, tag);
    free(tag);
}

struct gate *gate_new(struct loop *loop, const struct gate_options *options) {
    struct gate *gate = mem_new(struct gate);
    *gate = (struct gate){ .loop = loop, .options = *options, .sweep = timer_new(loop, on_sweep, gate) };
    timer_repeat(gate->sweep, SWEEP_MS);
    return gate;
}

void gate_free(struct gate *gate) {
    if (!gate) return;
    timer_free(gate->sweep);
    free(gate);
}

bool pass_may_call(const struct pass *pass, const struct method *method) {
    struct claim claim = pass->claim;
    claim.method = method;
    claim.has_message = false;
    struct err err;
    /* MCP's clients list the tools once, and a task may run again. */
    return admission_decide(catalog_of(pass->gate), &claim, (struct moment){ clock_wall_us() },
                            &(struct admission){ 0 }, &err) == 0 ||
           err.reason == ERR_TASK_NOT_RUNNING || (err.reason == ERR_OVER_BUDGET && task_token(pass));
}
