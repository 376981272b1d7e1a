#include "edge/proxy/policy.h"

#include "common/base/text.h"
#include "edge/api/failure.h"
#include "edge/gate/admission.h"

#include <assert.h>
#include <stdio.h>

#define TOKEN_PREFIX "bothy_"

/* CGI and its heirs read "_" in a name as "-", so a field could otherwise pass here and be believed there. */
static bool name_starts_with(const char *name, const char *prefix) {
    for (; *prefix; name++, prefix++)
        if (*name != *prefix && !(*name == '_' && *prefix == '-')) return false;
    return true;
}

static bool tells_origin(const char *name) {
    return text_equal(name, "forwarded") || name_starts_with(name, "x-forwarded-") ||
           name_starts_with(name, "x-real-ip");
}

/* By its prefix too, since a token may be too new for the catalog, or another cluster's. */
static bool holds_our_token(const char *authorization, const struct catalog *catalog) {
    const char *token = admission_bearer(authorization);
    return strstr(authorization, TOKEN_PREFIX) || (token && catalog_token(catalog, admission_hash(token).text));
}

static void start_head(const struct http_head *from, struct passed_head *out) {
    assert(from->fields.count <= HTTP_FIELDS_MAX);
    out->head = *from;
    out->head.fields = (struct http_fields){ out->fields, 0 };
}

static void add_field(struct passed_head *out, const char *name, const char *value) {
    out->fields[out->head.fields.count++] = (struct http_field){ name, value };
}

/* RFC 7239. The host is the client's text, so it is left out unless it is safe between quotes, and fits. */
static void write_forwarded(const char *address, const char *authority, struct passed_head *out) {
    bool v6 = strchr(address, ':');
    size_t len = (size_t)snprintf(out->forwarded, sizeof out->forwarded, "for=%s%.64s%s;proto=https", v6 ? "\"[" : "",
                                  address[0] ? address : "unknown", v6 ? "]\"" : "");
    if (!strpbrk(authority, "\"\\") && strlen(authority) + sizeof ";host=\"\"" <= sizeof out->forwarded - len)
        (void)snprintf(out->forwarded + len, sizeof out->forwarded - len, ";host=\"%s\"", authority);
}

void policy_request_head(const struct http_head *request, const char *client_address, bool public,
                         const struct catalog *catalog, struct passed_head *out) {
    start_head(request, out);
    for (size_t i = 0; i < request->fields.count; i++) {
        struct http_field field = request->fields.items[i];
        if (tells_origin(field.name)) continue;
        if (text_equal(field.name, "authorization") && (!public || holds_our_token(field.value, catalog))) continue;
        add_field(out, field.name, field.value);
    }
    write_forwarded(client_address, request->authority, out);
    add_field(out, "forwarded", out->forwarded);
    add_field(out, "x-forwarded-for", client_address);
    add_field(out, "x-forwarded-host", request->authority);
    add_field(out, "x-forwarded-proto", "https");
}

int policy_response_head(const struct http_head *request, const struct http_head *response, struct passed_head *out,
                         struct err *err) {
    if (response->status == 101 && (!request->upgrade || !response->upgrade))
        return err_set(err, ERR_MALFORMED, 0, "it switched protocols without an Upgrade field on both sides");
    start_head(response, out);
    /* Clients tell our errors from an app's by the reason. */
    for (size_t i = 0; i < response->fields.count; i++)
        if (!text_equal(response->fields.items[i].name, REASON_FIELD))
            add_field(out, response->fields.items[i].name, response->fields.items[i].value);
    return 0;
}

bool policy_is_safe_method(const char *method) {
    return text_equal(method, "GET") || text_equal(method, "HEAD") || text_equal(method, "OPTIONS");
}

bool policy_may_be_silent(const struct http_head *response) {
    static const char events[] = "text/event-stream";
    const char *type = http_field(response->fields, "content-type");
    return response->status == 101 || (type && strncasecmp(type, events, strlen(events)) == 0);
}

int policy_status(const struct err *err) {
    if (err->reason == ERR_NOTHING_LISTENS || err->reason == ERR_BAD_APP_RESPONSE) return 502;
    /* To the API a stopped workspace is the caller's mistake. To a visitor it is an outage. */
    return err_code(err->reason) == CODE_FAILED_PRECONDITION ? 503 : failure_status(err);
}
