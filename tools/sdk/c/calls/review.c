/* ReviewService and CommentService. */
#include "common/base/clock.h"
#include "tools/sdk/c/calls/build.h"

#include <sys/param.h>

#define WAIT_MS 50000

static void describe_review(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Review *from = message;
    *(struct bothy_review *)item = (struct bothy_review){ from->id,
                                                          from->url,
                                                          from->task,
                                                          from->reviewer,
                                                          from->principal,
                                                          result_time_us(from->create_time),
                                                          result_time_us(from->expire_time) };
}

static const struct result_type review_type = { sizeof(struct bothy_review), describe_review };

const struct bothy_review *bothy_review_create(struct bothy *client, const char *task,
                                               const struct bothy_review_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    struct bothy_review_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__ReviewServiceCreateRequest *request = request_of(&pool, METHOD_REVIEW_CREATE, task, options.reviewer);
    request->port = options.port;
    request->route = request_text(&pool, options.route);
    request->path = request_text(&pool, options.path);
    request->lifetime = request_duration(&pool, options.lifetime_ms);
    return client_get(client, METHOD_REVIEW_CREATE, request, &review_type, error);
}

const struct bothy_review_list *bothy_review_list(struct bothy *client, const char *task, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    return client_list(client, METHOD_REVIEW_LIST, request_of(&pool, METHOD_REVIEW_LIST, task), &review_type, error);
}

const struct bothy_revocation *bothy_review_revoke(struct bothy *client, const char *review,
                                                   struct bothy_error *error) {
    RETURN_GET(client, METHOD_REVIEW_REVOKE, &revocation_type, error, review);
}

static void describe_app(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__ReviewServiceOpenAppResponse *from = response;
    *(struct bothy_review_app *)item = (struct bothy_review_app){ from->url, from->path, from->secret, from->share_id };
}

const struct bothy_review_app *bothy_review_open_app(struct bothy *client, const char *task,
                                                     struct bothy_error *error) {
    static const struct result_type opened_type = { sizeof(struct bothy_review_app), describe_app };
    RETURN_GET(client, METHOD_REVIEW_OPEN_APP, &opened_type, error, task);
}

static void describe_comment(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Comment *from = message;
    const Bothy__V1__CommentAnchor *anchor =
        from->anchor ?: request_message(pool, &bothy__v1__comment_anchor__descriptor);
    *(struct bothy_comment *)item = (struct bothy_comment){
        .number = from->number,
        .reply_to = from->reply_to,
        .round = from->round,
        .line = anchor->line,
        .author = from->author,
        .author_kind = result_word(pool, &bothy__v1__author_kind__descriptor, (int)from->author_kind),
        .text = from->text,
        .page = anchor->page,
        .path = result_os_text(pool, anchor->path),
        .resolver = from->resolver,
        .before = anchor->before,
        .resolved = from->resolved,
        .create_time_us = result_time_us(from->create_time),
    };
}

static const struct result_type comment_type = { sizeof(struct bothy_comment), describe_comment };

const struct bothy_comment *bothy_comment_create(struct bothy *client, const char *task, const char *text,
                                                 const struct bothy_comment_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    struct bothy_comment_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    Bothy__V1__CommentServiceCreateRequest *request = request_of(&pool, METHOD_COMMENT_CREATE, task, text);
    request->anchor = request_message(&pool, &bothy__v1__comment_anchor__descriptor);
    request->anchor->page = request_text(&pool, options.page);
    request->anchor->path = request_text(&pool, options.path);
    request->anchor->line = options.line;
    request->anchor->before = options.before;
    request->reply_to = options.reply_to;
    request->resolve = options.resolve;
    request->author = request_text(&pool, options.author);
    return client_get(client, METHOD_COMMENT_CREATE, request, &comment_type, error);
}

const struct bothy_comment_list *bothy_comment_list(struct bothy *client, const char *task, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    return client_list(client, METHOD_COMMENT_LIST, request_of(&pool, METHOD_COMMENT_LIST, task), &comment_type, error);
}

const struct bothy_feedback *bothy_comment_wait(struct bothy *client, const char *task, uint64_t timeout_ms,
                                                struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__CommentServiceWaitRequest *request = request_of(&pool, METHOD_COMMENT_WAIT, task);
    for (uint64_t start_ms = clock_monotonic_ms();;) {
        uint64_t left_ms = timeout_ms ? timeout_ms - MIN(clock_monotonic_ms() - start_ms, timeout_ms - 1) : UINT64_MAX;
        Google__Protobuf__Duration timeout = duration_from_ms(MIN(left_ms, WAIT_MS));
        request->timeout = &timeout;
        scoped(drop_message) Bothy__V1__CommentServiceWaitResponse *response =
            client_ask(client, METHOD_COMMENT_WAIT, request, error);
        if (!response) return NULL;
        if (!response->n_comments && response->task && !response->task->close_time && left_ms > WAIT_MS) continue;
        struct bothy_feedback *feedback = result_new(sizeof *feedback, response);
        struct pool *own = result_pool(feedback);
        feedback->comments = result_members(own, response, "comments", &comment_type);
        feedback->task =
            result_member(own, response->task ?: request_message(own, &bothy__v1__task__descriptor), &task_type);
        response = NULL;
        return feedback;
    }
}

const struct bothy_comment *bothy_comment_resolve(struct bothy *client, const char *task, uint32_t comment, bool reopen,
                                                  struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__CommentServiceResolveRequest *request = request_of(&pool, METHOD_COMMENT_RESOLVE, task);
    request->comment = comment;
    request->reopen = reopen;
    return client_get(client, METHOD_COMMENT_RESOLVE, request, &comment_type, error);
}
