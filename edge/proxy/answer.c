#include "edge/proxy/answer.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "edge/api/codec.h"
#include "edge/api/failure.h"
#include "edge/proxy/page.h"
#include "edge/proxy/policy.h"

#define PAGE_TYPE "text/html; charset=utf-8"

/* Whole, since a path that starts with two slashes would name another host. */
static char *own_url(const struct http_head *request) {
    scoped(buf_free) struct buf stripped = { 0 };
    const char *path = credential_strip_path(request->path, &stripped) ? buf_cstr(&stripped) : request->path;
    return mem_printf("https://%s%s", request->authority, path[0] == '/' ? path : "/");
}

static void answer_with_page(struct http_exchange *exchange, const char *template, struct page page) {
    const struct http_head *request = http_head(exchange);
    enum err_reason reason = page.err->reason;
    bool offers_click = reason == ERR_CROSS_ORIGIN && credential_judge_cookie(request) == COOKIE_NEEDS_A_CLICK;
    scoped(drop_mem) char *url = offers_click ? own_url(request) : NULL;
    page.onward_url = url;
    scoped(buf_free) struct buf body = { 0 };
    page_write(template, &page, &body);
    struct failure_fields fields = {
        { { "content-type", PAGE_TYPE }, { "cache-control", "no-store" }, { "referrer-policy", "no-referrer" } }, 3
    };
    if (page.status == 401) fields.items[fields.count++] = (struct http_field){ "www-authenticate", FAILURE_CHALLENGE };
    if ((reason == ERR_WORKSPACE_WAKING || reason == ERR_NOTHING_LISTENS) && text_equal(request->method, "GET"))
        fields.items[fields.count++] = (struct http_field){ "refresh", reason == ERR_WORKSPACE_WAKING ? "1" : "3" };
    failure_add_fields(&fields, page.err);
    http_reply(exchange, page.status, (struct http_fields){ fields.items, fields.count }, buf_slice(&body));
}

void answer_failure(struct http_exchange *exchange, const char *template, const struct err *err) {
    const struct http_head *request = http_head(exchange);
    const struct format *grpc = http_version(exchange) == 20 ? format_of_grpc(request) : NULL;
    int status = policy_status(err);
    if (grpc)
        codec_grpc.end(&(struct reply){ .exchange = exchange, .format = grpc }, err);
    else if (policy_wants_page(request))
        answer_with_page(exchange, template, (struct page){ status, err, request->authority });
    else
        failure_reply(exchange, status, err, NULL);
}

void answer_link(struct http_exchange *exchange, enum link_use use, int64_t lifetime_s) {
    const struct http_head *request = http_head(exchange);
    scoped(drop_mem) char *url = own_url(request);
    scoped(buf_free) struct buf cookie = { 0 }, body = { 0 };
    char token[CREDENTIAL_BYTES_MAX + 1];
    (void)credential_find(request, token);
    credential_write_cookie(token, lifetime_s, &cookie);
    if (use == LINK_BOUNCES) page_write_bounce(url, &body);
    struct http_fields fields = HTTP_FIELDS({ "cache-control", "no-store" }, { "referrer-policy", "no-referrer" },
                                            use == LINK_BOUNCES ? (struct http_field){ "content-type", PAGE_TYPE }
                                                                : (struct http_field){ "location", url },
                                            { "set-cookie", buf_cstr(&cookie) });
    fields.count -= lifetime_s <= 0;
    http_reply(exchange, answer_link_status(use), fields, buf_slice(&body));
}
