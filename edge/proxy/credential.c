#include "edge/proxy/credential.h"

#include "common/base/text.h"
#include "edge/gate/admission.h"
#include "proto/wire/caller.h"

#include <inttypes.h>
#include <strings.h>

#define TOKEN_PREFIX "bothy_"

/* ---- Lists of NAME=VALUE: a query, and cookies ---- */

/* Takes the next item off the front, without the space before it. False at the end. */
static bool next_item(const char **list, const char *separator, struct slice *ret_item) {
    if (!*list) return false;
    const char *start = *list + strspn(*list, " \t");
    *ret_item = slice_of(start, strcspn(start, separator));
    *list = start[ret_item->len] ? start + ret_item->len + 1 : NULL;
    return true;
}

static bool starts_with(struct slice item, const char *start) {
    return item.len >= strlen(start) && memcmp(item.ptr, start, strlen(start)) == 0;
}

static bool find_value(const char *list, const char *separator, const char *start, char *token) {
    for (struct slice item; next_item(&list, separator, &item);) {
        if (!starts_with(item, start)) continue;
        size_t len = item.len - strlen(start);
        text_copy_into(token, (len < CREDENTIAL_BYTES_MAX ? len : CREDENTIAL_BYTES_MAX) + 1,
                       (const char *)item.ptr + strlen(start));
        return true;
    }
    return false;
}

static void append_others(const char *list, const char *separator, const char *start, const char *before_first,
                          const char *between, struct buf *out) {
    const char *before = before_first;
    for (struct slice item; next_item(&list, separator, &item);) {
        if (starts_with(item, start)) continue;
        buf_printf(out, "%s%.*s", before, SLICE_ARG(item));
        before = between;
    }
}

static const char *query_of(const char *path) {
    const char *mark = strchr(path, '?');
    return mark ? mark + 1 : NULL;
}

/* ---- Finding and removing ---- */

bool credential_is_ours(const char *authorization) { return strstr(authorization, TOKEN_PREFIX); }

enum credential_source credential_find(const struct http_head *request, char token[CREDENTIAL_BYTES_MAX + 1]) {
    const char *own = http_field(request->fields, CREDENTIAL_FIELD)
                          ?: http_field(request->fields, CREDENTIAL_FIELD_OF_E2B),
               *bearer = admission_bearer(http_field(request->fields, "authorization"));
    text_copy_into(token, CREDENTIAL_BYTES_MAX + 1, own ?: bearer ?: "");
    if (own) return FROM_FIELD;
    if (find_value(query_of(request->path), "&", SHARE_PARAMETER "=", token)) return FROM_LINK;
    /* Beside a cookie, any other bearer token is the app's own. */
    if (bearer && credential_is_ours(bearer)) return FROM_AUTHORIZATION;
    if (find_value(http_field(request->fields, "cookie"), ";", CREDENTIAL_COOKIE "=", token)) return FROM_COOKIE;
    return bearer ? FROM_AUTHORIZATION : FROM_NOWHERE;
}

bool credential_strip_path(const char *path, struct buf *out) {
    const char *query = query_of(path);
    char token[CREDENTIAL_BYTES_MAX + 1];
    if (!find_value(query, "&", SHARE_PARAMETER "=", token)) return false;
    buf_append(out, slice_of(path, (size_t)(query - 1 - path)));
    append_others(query, "&", SHARE_PARAMETER "=", "?", "&", out);
    return true;
}

bool credential_strip_cookies(const char *cookies, struct buf *out) {
    if (!strstr(cookies, CREDENTIAL_COOKIE "=")) return false;
    append_others(cookies, ";", CREDENTIAL_COOKIE "=", "", "; ", out);
    return true;
}

/* A cookie with no name is sent back as its bare value, which could then read as ours. */
bool credential_is_set_by(const char *set_cookie) {
    const char *rest = text_after(set_cookie + strspn(set_cookie, "= \t"), CREDENTIAL_COOKIE);
    return rest && rest[strspn(rest, " \t")] == '=';
}

/* Partitioned, so that a browser which blocks third-party cookies keeps it, for the embedding site alone. */
void credential_write_cookie(const char *token, int64_t lifetime_s, struct buf *out) {
    buf_printf(out, CREDENTIAL_COOKIE "=%s; Max-Age=%" PRId64 "; Path=/; Secure; HttpOnly; SameSite=None; Partitioned",
               token, lifetime_s);
}

/* ---- Who made the request ---- */

bool credential_is_own_origin(const char *origin, const char *authority) {
    const char *host = text_after(origin, "https://");
    return host && strcasecmp(host, authority) == 0;
}

static bool says(const struct http_head *request, const char *name, const char *value) {
    return text_equal(http_field(request->fields, name) ?: "", value);
}

static bool comes_from_elsewhere(const struct http_head *request) {
    if (http_field(request->fields, "sec-fetch-site"))
        return !says(request, "sec-fetch-site", "same-origin") && !says(request, "sec-fetch-site", "none");
    /* A WebSocket has only this. With neither, the client is no browser, and has no other page's cookies. */
    const char *origin = http_field(request->fields, "origin");
    return origin && !credential_is_own_origin(origin, request->authority);
}

enum cookie_use credential_judge_cookie(const struct http_head *request) {
    if (!comes_from_elsewhere(request)) return COOKIE_COUNTS;
    if (!text_equal(request->method, "GET") || !says(request, "sec-fetch-dest", "document")) return COOKIE_IS_FOREIGN;
    return says(request, "sec-fetch-user", "?1") ? COOKIE_COUNTS : COOKIE_NEEDS_A_CLICK;
}

enum link_use credential_judge_link(const struct http_head *request) {
    bool navigates = !http_field(request->fields, "sec-fetch-mode") || says(request, "sec-fetch-mode", "navigate");
    if (!navigates || request->upgrade || !text_equal(request->method, "GET")) return LINK_PASSES;
    return comes_from_elsewhere(request) ? LINK_BOUNCES : LINK_REDIRECTS;
}
