#include "edge/proxy/policy.h"

#include "common/base/text.h"
#include "edge/api/codec.h"
#include "edge/api/failure.h"
#include "edge/gate/admission.h"

#include <assert.h>

#define WEBSOCKET_KEY_BYTES 16
#define WAKING_RETRY_MS 1000

/* ---- Fields ---- */

/* CGI and its heirs read "_" in a name as "-", so a field could otherwise pass here and be believed there. */
static bool name_starts_with(const char *name, const char *prefix) {
    for (; *prefix; name++, prefix++)
        if (*name != *prefix && !(*name == '_' && *prefix == '-')) return false;
    return true;
}

static bool is_ours_to_say(const char *name) {
    return text_equal(name, "forwarded") || name_starts_with(name, "x-forwarded-") ||
           name_starts_with(name, "x-real-ip") || text_equal(name, CREDENTIAL_FIELD) ||
           text_equal(name, CREDENTIAL_FIELD_OF_E2B) || text_equal(name, WAIT_FIELD);
}

/* The operator's own token may have any form. */
static bool holds_our_token(const char *authorization, const struct catalog *catalog) {
    const char *token = admission_bearer(authorization);
    return credential_is_ours(authorization) || (token && catalog_token(catalog, admission_hash(token).text));
}

/* Development servers refuse a WebSocket or a script whose Origin is not localhost; but Next.js also refuses a server
 * action unless Origin is the forwarded host. So a page's own Origin stays on requests that may change something, and
 * leaves the rest, where its absence means the same. Next.js's own tools post too. Any other Origin always stays. */
static bool hides_origin(const struct http_head *request, const char *origin) {
    return credential_is_own_origin(origin, request->authority) &&
           (policy_is_safe_method(request->method) || text_after(request->path, "/__nextjs"));
}

static void start_head(const struct http_head *from, struct passed_head *out) {
    assert(from->fields.count <= HTTP_FIELDS_MAX);
    out->head = *from;
    out->head.fields = (struct http_fields){ out->fields, 0 };
}

static void add_field(struct passed_head *out, const char *name, const char *value) {
    out->fields[out->head.fields.count++] = (struct http_field){ name, value };
}

void passed_head_free(struct passed_head *passed) {
    buf_free(&passed->path);
    buf_free(&passed->cookies);
}

/* RFC 7239. The host is the client's text, so it is left out unless it is safe between quotes, and fits. */
static void write_forwarded(const char *address, const char *authority, struct passed_head *out) {
    bool v6 = strchr(address, ':');
    char *end = stpcpy(out->forwarded, v6 ? "for=\"[" : "for=");
    end = mempcpy(end, address[0] ? address : "unknown", strnlen(address[0] ? address : "unknown", 64));
    end = stpcpy(end, v6 ? "]\";proto=https" : ";proto=https");
    size_t room = sizeof out->forwarded - (size_t)(end - out->forwarded);
    if (!strpbrk(authority, "\"\\") && strlen(authority) + sizeof ";host=\"\"" <= room)
        stpcpy(stpcpy(stpcpy(end, ";host=\""), authority), "\"");
}

static void write_local_host(uint16_t port, struct passed_head *out) {
    char digits[sizeof "65535"] = "", *first = digits + sizeof digits - 1;
    do *--first = (char)('0' + port % 10);
    while (port /= 10);
    stpcpy(stpcpy(out->host, "localhost:"), first);
    out->head.authority = out->host;
}

/* HTTP/2 has no use for it, but the app's HTTP/1.1 insists. */
static void add_websocket_key(struct passed_head *out) {
    uint8_t bytes[WEBSOCKET_KEY_BYTES];
    crypto_random(bytes, sizeof bytes);
    scoped(buf_free) struct buf text = { 0 };
    base64_encode(slice_of(bytes, sizeof bytes), &text);
    text_copy(out->key, buf_cstr(&text));
    add_field(out, "sec-websocket-key", out->key);
}

void policy_request_head(const struct http_head *request, const struct passage *passage, const struct catalog *catalog,
                         struct passed_head *out) {
    start_head(request, out);
    bool opened_it = passage->source == FROM_AUTHORIZATION && !passage->public;
    for (size_t i = 0; i < request->fields.count; i++) {
        struct http_field field = request->fields.items[i];
        if (is_ours_to_say(field.name)) continue;
        if (text_equal(field.name, "authorization") && (opened_it || holds_our_token(field.value, catalog))) continue;
        if (text_equal(field.name, "origin") && !passage->keeps_host && hides_origin(request, field.value)) continue;
        if (text_equal(field.name, "cookie") && credential_strip_cookies(field.value, &out->cookies)) {
            if (out->cookies.len) add_field(out, field.name, buf_cstr(&out->cookies));
        } else {
            add_field(out, field.name, field.value);
        }
    }
    if (credential_strip_path(request->path, &out->path)) out->head.path = buf_cstr(&out->path);
    if (!passage->keeps_host) write_local_host(passage->port, out);
    if (request->upgrade && passage->client_version == 20 && !http_field(request->fields, "sec-websocket-key"))
        add_websocket_key(out);
    write_forwarded(passage->client_address, request->authority, out);
    add_field(out, "forwarded", out->forwarded);
    add_field(out, "x-forwarded-for", passage->client_address);
    add_field(out, "x-forwarded-host", request->authority);
    add_field(out, "x-forwarded-proto", "https");
}

void policy_request_trailers(struct http_fields trailers, struct passed_head *out) {
    start_head(&(struct http_head){ .fields = trailers }, out);
    for (size_t i = 0; i < trailers.count; i++) {
        const char *name = trailers.items[i].name;
        if (!is_ours_to_say(name) && !text_equal(name, "authorization") && !text_equal(name, "cookie"))
            add_field(out, name, trailers.items[i].value);
    }
}

int policy_response_head(const struct http_head *request, int client_version, const struct http_head *response,
                         struct passed_head *out, struct err *err) {
    bool is_extended_connect = request->upgrade && client_version == 20;
    if (response->status == 101 && (!request->upgrade || !response->upgrade))
        return err_set(err, ERR_MALFORMED, 0, "it switched protocols without an Upgrade field on both sides");
    if (is_extended_connect && response->status / 100 == 2)
        return err_set(err, ERR_MALFORMED, 0, "it answered a WebSocket's handshake with %d", response->status);
    start_head(response, out);
    for (size_t i = 0; i < response->fields.count; i++) {
        struct http_field field = response->fields.items[i];
        if (text_equal(field.name, REASON_FIELD)) continue; /* Clients tell our errors from an app's by it. */
        if (text_equal(field.name, "set-cookie") && credential_is_set_by(field.value)) continue;
        if (is_extended_connect && text_equal(field.name, "sec-websocket-accept")) continue;
        add_field(out, field.name, field.value);
    }
    return 0;
}

/* ---- Kinds of request ---- */

int policy_app_version(const struct http_head *request, const PortListing *route) {
    if (request->upgrade || route->protocol == BOTHY__V1__APP_PROTOCOL__APP_PROTOCOL_HTTP1) return 11;
    return route->protocol == BOTHY__V1__APP_PROTOCOL__APP_PROTOCOL_HTTP2 || format_of_grpc(request) ? 20 : 11;
}

bool policy_is_safe_method(const char *method) {
    return text_equal(method, "GET") || text_equal(method, "HEAD") || text_equal(method, "OPTIONS");
}

bool policy_wants_page(const struct http_head *request) {
    return !request->upgrade && strcasestr(http_field(request->fields, "accept") ?: "", "text/html");
}

bool policy_may_be_silent(const struct http_head *response) {
    static const char events[] = "text/event-stream";
    const char *type = http_field(response->fields, "content-type");
    return response->status == 101 || (type && strncasecmp(type, events, strlen(events)) == 0);
}

int policy_status(const struct err *err) {
    if (err->reason == ERR_NOTHING_LISTENS || err->reason == ERR_BAD_APP_RESPONSE) return 502;
    if (err->reason == ERR_OVER_BUDGET) return 402;
    if (err->reason == ERR_CLIENT_TOO_SLOW) return 408;
    /* To the API a stopped workspace is the caller's mistake. To a visitor it is an outage. */
    return err_code(err->reason) == CODE_FAILED_PRECONDITION ? 503 : failure_status(err);
}

/* ---- Time ---- */

/* A browser can be shown a page that asks again, where a program is better served by waiting. */
static uint64_t dial_wait_ms(const struct http_head *request) {
    uint64_t asked_s;
    if (text_parse_u64(http_field(request->fields, WAIT_FIELD) ?: "", &asked_s))
        return asked_s < DIAL_WAIT_MS / 1000 ? asked_s * 1000 : DIAL_WAIT_MS;
    return text_equal(request->method, "GET") && policy_wants_page(request) ? WAKING_PAGE_MS : DIAL_WAIT_MS;
}

int policy_check_wait(const struct patience *patience, const struct http_head *request, uint16_t port,
                      enum awaited awaited, uint64_t waited_ms, struct err *err) {
    uintmax_t waited_s = waited_ms / 1000;
    switch (awaited) {
    case AWAITS_CONNECTION:
        if (waited_ms < dial_wait_ms(request)) return 0;
        err_set(err, ERR_WORKSPACE_WAKING, 0,
                "the workspace is waking, or its server on port %u is still starting; try again in a moment", port);
        err->retry_after_ms = WAKING_RETRY_MS;
        return -1;
    case AWAITS_CLIENT_BODY:
    case AWAITS_CLIENT_READING:
        if (waited_ms < patience->client_ms) return 0;
        return err_set(err, ERR_CLIENT_TOO_SLOW, 0, "the client %s nothing for %ju seconds; check its connection",
                       awaited == AWAITS_CLIENT_BODY ? "sent" : "read", waited_s);
    case AWAITS_APP:
        if (waited_ms < patience->app_ms) return 0;
        return err_set(err, ERR_DEADLINE_EXCEEDED, 0,
                       "the app on port %u did not answer in %ju seconds; check that it is not stuck", port, waited_s);
    case AWAITS_EITHER: break;
    }
    if (waited_ms < patience->stream_ms) return 0;
    return err_set(err, ERR_DEADLINE_EXCEEDED, 0, "nothing passed to or from port %u for %ju seconds; send a heartbeat",
                   port, waited_s);
}
