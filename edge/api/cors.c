#include "edge/api/cors.h"

#include "common/base/text.h"
#include "edge/api/failure.h"

#define PREFLIGHT_KEPT_S "7200"

int cors_check_origins(const struct map *origins, struct err *err) {
    MAP_FOREACH(entry, origins) {
        const char *host = text_after(entry->key, "https://") ?: text_after(entry->key, "http://");
        if (text_equal(entry->key, "*") ||
            (host && host[0] && !host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789-.:[]")]))
            continue;
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "`api_origins` has \"%s\"; write each as a browser does, like https://app.example.com: in lower "
                       "case, and with no path or last slash",
                       entry->key);
    }
    return 0;
}

bool cors_serve(const struct map *origins, struct http_exchange *exchange) {
    const struct http_head *head = http_head(exchange);
    const char *origin = http_field(head->fields, "origin");
    if (!origin) return false;
    bool is_listed = map_get(origins, origin) || map_get(origins, "*");
    if (is_listed)
        http_add_fields(exchange,
                        HTTP_FIELDS({ "access-control-allow-origin", origin }, { "vary", "origin" },
                                    { "access-control-expose-headers", REASON_FIELD ", retry-after, x-request-id" }));
    if (!text_equal(head->method, "OPTIONS") || !http_field(head->fields, "access-control-request-method"))
        return false;
    if (is_listed) {
        const char *asked = http_field(head->fields, "access-control-request-headers");
        http_reply(exchange, 204,
                   HTTP_FIELDS({ "access-control-allow-methods", "GET, POST" },
                               { "access-control-allow-headers", asked ?: "authorization" },
                               { "access-control-max-age", PREFLIGHT_KEPT_S }),
                   slice_str(""));
        return true;
    }
    struct err err;
    err_set(&err, ERR_CROSS_ORIGIN, 0,
            "pages of %.200s may not call the API; ask the operator to add it to `api_origins`", origin);
    failure_reply(exchange, failure_status(&err), &err, NULL);
    return true;
}
