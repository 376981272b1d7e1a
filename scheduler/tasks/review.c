/* ReviewService. A link is a minted token for a few of one task's methods. It does not itself open the app: the app's
 * pages can read the URL that opened them, and must not be able to comment. */
#include "common/base/clock.h"
#include "proto/wire/caller.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/comment.h"
#include "scheduler/state/route.h"
#include "scheduler/tasks/api.h"

#define LIFETIME_MS_DEFAULT (7 * 24 * 3600 * UINT64_C(1000))
#define APP_LIFETIME_MS (24 * 3600 * UINT64_C(1000))
#define APP_RENEWAL_S 3600 /* One with less left is not given again. */
#define APP_LINK_NAME "for a review"

static const char *const link_methods[] = {
    "TaskService/Get",       "TaskService/GetDiff", "TaskService/ListTrace",
    "CommentService/Create", "CommentService/List", "CommentService/Resolve",
    "ReviewService/OpenApp", "VisitService/List",   NULL,
};

static Bothy__V1__Review describe(const Token *token) {
    Bothy__V1__Review review = BOTHY__V1__REVIEW__INIT;
    review.id = token->id;
    review.task = token->task;
    review.reviewer = token->name;
    review.principal = token->principal;
    review.create_time = token->create_time;
    review.expire_time = token->expire_time;
    return review;
}

static void find_links(const struct state *state, const StoredTask *task, struct map *links) {
    struct key prefix = state_key(task->tenant, "");
    int64_t now_us = clock_wall_us();
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_TOKEN], prefix.text) {
        Token *token = ((const StoredToken *)entry->value)->token;
        if (token->review && text_equal(token->task, task->name) && timestamp_us(token->expire_time) > now_us)
            map_put(links, token->id, token);
    }
}

/* The one that was chosen, or else the first. */
static int find_app(const struct state *state, const Task *task, uint32_t port, const char *name,
                    struct route_label *ret_label, struct err *err) {
    const struct workspace *workspace = state_workspace(state, task->workspace_id);
    if (!workspace || workspace->stored->deleting)
        return err_set(err, ERR_WORKSPACE_NOT_FOUND, 0, "the task's workspace has been deleted");
    if (port || name[0]) return route_find(state, workspace, name, port, ret_label, err);
    for (size_t i = 0; i < workspace->stored->n_ports; i++)
        if (workspace->stored->ports[i]->port)
            return route_find(state, workspace, "", workspace->stored->ports[i]->port, ret_label, err);
    struct key prefix = state_key(task->workspace_id, "");
    MAP_FOREACH_PREFIX(entry, &state->workspace_routes, prefix.text)
        if (route_find(state, workspace, ((const StoredName *)entry->value)->name, 0, ret_label, err) == 0) return 0;
    return err_set(err, ERR_ROUTE_NOT_FOUND, 0, "%s has no route; `bothy expose %s PORT` makes one", task->workspace,
                   task->workspace);
}

/* A review outlasts a task's own token. */
static const char *parent_for_link(const struct state *state, const char *token_id) {
    for (const StoredToken *stored; (stored = map_get(&state->token_ids, token_id)) && stored->token->task[0];)
        token_id = stored->token->parent_id;
    return token_id;
}

static const StoredToken *make_link(struct scheduler *scheduler, const CallHeader *caller, const StoredTask *stored,
                                    const Bothy__V1__ReviewServiceCreateRequest *request,
                                    const struct token_secret *secret, struct err *err) {
    struct state *state = &scheduler->state;
    const Task *task = stored->task;
    struct grant grant = { parent_for_link(state, caller->token_id),
                           task->tenant,
                           task->project,
                           task->workspace_id,
                           request->reviewer,
                           LIFETIME_MS_DEFAULT,
                           link_methods,
                           .task = task->id,
                           .is_review = true };
    struct route_label name = { "" }, label;
    scoped(map_drop) struct map links = { 0 };
    find_links(state, stored, &links);
    if (links.count >= REVIEWS_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a task has at most %d links; revoke one", REVIEWS_MAX), NULL;
    if (access_read_link_lifetime(request->lifetime, &grant.lifetime_ms, err) < 0 ||
        task_check_text("path", request->path, ANCHOR_BYTES_MAX, false, err) < 0 ||
        (request->route[0] && route_read_name(request->route, scheduler->settings->workspace_domain, &name, err) < 0) ||
        ((request->port || name.text[0]) && find_app(state, task, request->port, name.text, &label, err) < 0))
        return NULL;
    struct sha256_hex hash = crypto_sha256_hex(slice_str(secret->text));
    const StoredToken *made =
        access_grant(state, &grant, &(struct token_mark){ secret->id, hash.text, clock_wall_us() }, err);
    if (!made) return NULL;
    scoped(drop_mem) char *path = mem_printf("/%s", request->path + strspn(request->path, "/"));
    StoredToken marked = *made;
    marked.app_port = request->port;
    marked.app_route = name.text;
    marked.app_path = path;
    return state_put(state, KIND_TOKEN, &marked);
}

void api_review_create(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const StoredTask *task = api_find_task(scheduler, call, request);
    if (!task) return;
    struct token_secret secret = crypto_new_token();
    struct err err;
    const StoredToken *stored = make_link(scheduler, call_header(call), task, request, &secret, &err);
    if (!stored) return call_close(call, &err);
    Bothy__V1__Review review = describe(stored->token);
    scoped(drop_mem) char *url = review.url =
        mem_printf("%s" REVIEW_PATH "%s", scheduler->settings->api_url, secret.text);
    Bothy__V1__ReviewServiceCreateResponse response = BOTHY__V1__REVIEW_SERVICE_CREATE_RESPONSE__INIT;
    response.review = &review;
    waiter_reply_when_saved(scheduler, call, &response);
}

static void *describe_listed(const void *token, const void *ctx) {
    Bothy__V1__Review review = describe(token);
    return message_clone(&review);
}

void api_review_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const StoredTask *task = api_find_task(scheduler, call, request);
    if (!task) return;
    scoped(map_drop) struct map links = { 0 };
    find_links(&scheduler->state, task, &links);
    page_reply(call, request, &links, "", describe_listed, NULL);
}

void api_review_revoke(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const CallHeader *caller = call_header(call);
    const char *given = message_get_string(request, "review");
    struct short_text id = api_token_id_in(text_after(strstr(given, REVIEW_PATH) ?: "", REVIEW_PATH) ?: given);
    const StoredToken *stored = map_get(&scheduler->state.token_ids, id.text);
    const Token *token = stored ? stored->token : NULL;
    if (!token || !token->review || !caller_reaches(caller, token->tenant, token->project, token->workspace_id) ||
        !(caller->scopes & SCOPE_WRITE || access_may_revoke(&scheduler->state, caller, token)))
        return call_refuse(
            call, ERR_REVIEW_NOT_FOUND,
            "there is no review link \"%s\" that this token may revoke; `bothy task links ID` lists them", id.text);
    access_revoke(&scheduler->state, stored);
    waiter_reply_when_saved(scheduler, call,
                            &(Bothy__V1__ReviewServiceRevokeResponse)BOTHY__V1__REVIEW_SERVICE_REVOKE_RESPONSE__INIT);
}

/* Its secret follows from its id, so that opening the page again and again makes no more tokens. */
static const Token *app_link(struct scheduler *scheduler, const Token *parent, const Task *task, const char *route,
                             struct token_secret *secret, struct err *err) {
    struct state *state = &scheduler->state;
    const char *key = scheduler->lasting_key.text;
    int64_t now_us = clock_wall_us();
    struct key prefix = state_key(parent->id, "");
    MAP_FOREACH_PREFIX(entry, &state->children, prefix.text) {
        const StoredToken *child = entry->value;
        if (!text_equal(child->token->route, route) || !text_equal(child->token->name, APP_LINK_NAME)) continue;
        bool lasts = child->token->expire_time->seconds > now_us / US_PER_S + APP_RENEWAL_S ||
                     (parent->expire_time && message_equal(parent->expire_time, child->token->expire_time));
        *secret = crypto_derive_token(key, child->token->id);
        if (lasts && text_equal(child->hash, crypto_sha256_hex(slice_str(secret->text)).text)) return child->token;
    }
    *secret = crypto_derive_token(key, crypto_new_token().id);
    struct sha256_hex hash = crypto_sha256_hex(slice_str(secret->text));
    struct grant grant = { parent->id,    task->tenant,    task->project, task->workspace_id,
                           APP_LINK_NAME, APP_LIFETIME_MS, .route = route };
    const StoredToken *made = access_grant(state, &grant, &(struct token_mark){ secret->id, hash.text, now_us }, err);
    return made ? made->token : NULL;
}

void api_review_open_app(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const StoredTask *task = api_find_task(scheduler, call, request);
    if (!task) return;
    scoped(drop_message) StoredToken *caller =
        message_clone(map_get(&scheduler->state.token_ids, call_header(call)->token_id));
    struct route_label label;
    struct token_secret secret;
    struct err err;
    const Token *link;
    if (find_app(&scheduler->state, task->task, caller->app_port, caller->app_route, &label, &err) < 0 ||
        !(link = app_link(scheduler, caller->token, task->task, label.text, &secret, &err)))
        return call_close(call, &err);
    Bothy__V1__ReviewServiceOpenAppResponse response = BOTHY__V1__REVIEW_SERVICE_OPEN_APP_RESPONSE__INIT;
    scoped(drop_mem) char *url = response.url = api_route_url(scheduler, label.text);
    response.path = caller->app_path[0] ? caller->app_path : "/";
    response.secret = secret.text;
    response.share_id = link->id;
    waiter_reply_when_saved(scheduler, call, &response);
}
