/* ShareService. A link is a minted token that opens one route, so it expires and is revoked as any token is. */
#include "common/base/clock.h"
#include "common/crypto.h"
#include "proto/wire/caller.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/access.h"
#include "scheduler/state/route.h"

static Bothy__V1__Share describe(const Token *token, char *url) {
    Bothy__V1__Share share = BOTHY__V1__SHARE__INIT;
    share.id = token->id;
    share.url = url;
    share.workspace_id = token->workspace_id;
    share.principal = token->principal;
    share.note = token->name;
    share.create_time = token->create_time;
    share.expire_time = token->expire_time;
    return share;
}

static void append_encoded(struct buf *url, const char *text, size_t len) {
    for (const uint8_t *c = (const uint8_t *)text; c < (const uint8_t *)text + len; c++)
        buf_printf(url, *c <= ' ' || *c > '~' || strchr("\"<>\\^`{|}", *c) ? "%%%02X" : "%c", *c);
}

static void write_link(const char *route_url, const char *path, const char *secret, struct buf *url) {
    size_t len = strcspn(path, "#");
    buf_printf(url, "%s%s", route_url, path[0] == '/' ? "" : "/");
    append_encoded(url, path, len);
    buf_printf(url, "%c" SHARE_PARAMETER "=%s", memchr(path, '?', len) ? '&' : '?', secret);
    append_encoded(url, path + len, strlen(path + len));
}

static const StoredToken *make(struct scheduler *scheduler, const CallHeader *caller,
                               const Bothy__V1__ShareServiceCreateRequest *request, const struct token_secret *secret,
                               struct err *err) {
    struct state *state = &scheduler->state;
    struct route_label name = { "" }, label;
    const struct workspace *workspace = state_find_workspace(state, caller, request->workspace, err);
    if (!workspace ||
        (request->route[0] && route_read_name(request->route, scheduler->settings->workspace_domain, &name, err) < 0) ||
        route_find(state, workspace, name.text, request->port, &label, err) < 0)
        return NULL;
    struct share_order order = { workspace->stored->placement, label.text, request->note, request->lifetime };
    return access_share(state, caller, &order, secret->id, crypto_sha256_hex(slice_str(secret->text)).text,
                        clock_wall_us(), err);
}

void api_share_create(void *scheduler, struct call *call, const void *message) {
    const Bothy__V1__ShareServiceCreateRequest *request = message;
    struct token_secret secret = crypto_new_token();
    struct err err;
    const StoredToken *stored = make(scheduler, call_header(call), request, &secret, &err);
    if (!stored) return call_close(call, &err);
    scoped(drop_mem) char *route_url = api_route_url(scheduler, stored->token->route);
    scoped(buf_free) struct buf url = { 0 };
    write_link(route_url, request->path, secret.text, &url);
    Bothy__V1__Share share = describe(stored->token, (char *)buf_cstr(&url));
    Bothy__V1__ShareServiceCreateResponse response = BOTHY__V1__SHARE_SERVICE_CREATE_RESPONSE__INIT;
    response.share = &share;
    waiter_reply_when_saved(scheduler, call, &response);
}

static void *describe_listed(const void *token, const void *scheduler) {
    scoped(drop_mem) char *url = api_route_url(scheduler, ((const Token *)token)->route);
    Bothy__V1__Share share = describe(token, url);
    return message_clone(&share);
}

void api_share_list(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__ShareServiceListRequest *request = message;
    struct err err;
    const struct workspace *workspace =
        state_find_workspace(&scheduler->state, call_header(call), request->workspace, &err);
    if (!workspace) return call_close(call, &err);
    struct map links = { 0 };
    struct key prefix = page_prefix(call);
    int64_t now_us = clock_wall_us();
    MAP_FOREACH_PREFIX(entry, &scheduler->state.tables[KIND_TOKEN], prefix.text) {
        Token *token = ((const StoredToken *)entry->value)->token;
        if (token->route[0] && text_equal(token->workspace_id, workspace->stored->placement->id) &&
            timestamp_us(token->expire_time) > now_us)
            map_put(&links, token->id, token);
    }
    page_reply(call, request, &links, "", describe_listed, scheduler);
    map_clear(&links, NULL);
}

void api_share_revoke(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const CallHeader *caller = call_header(call);
    const char *given = ((const Bothy__V1__ShareServiceRevokeRequest *)message)->share;
    struct short_text id = api_token_id_in(share_secret_in(given));
    const StoredToken *stored = map_get(&scheduler->state.token_ids, id.text);
    const Token *token = stored ? stored->token : NULL;
    if (!token || !token->route[0] || !caller_reaches(caller, token->tenant, token->project, token->workspace_id) ||
        !(caller->scopes & SCOPE_WRITE || access_may_revoke(&scheduler->state, caller, token)))
        return call_refuse(call, ERR_SHARE_NOT_FOUND,
                           "there is no share link \"%s\" that this token may revoke; `bothy share ls NAME` lists them",
                           id.text);
    access_revoke(&scheduler->state, stored);
    Bothy__V1__ShareServiceRevokeResponse response = BOTHY__V1__SHARE_SERVICE_REVOKE_RESPONSE__INIT;
    waiter_reply_when_saved(scheduler, call, &response);
}
