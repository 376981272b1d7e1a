#include "nodelet/gateway/judge/stamp.h"

#include "bothy/v1/secret.pb-c.h"
#include "common/base/buf.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef Bothy__V1__SecretRule SecretRule;

/* Servers differ in what they make of these, so a path that has one could lead out of the prefix that it shows. An
 * encoded slash alone cannot, and some APIs need it. */
static bool is_plain(const char *path) {
    static const char *const tricks[] = { "/..", "%2f..", "%2e", "%25", "%5c", "%00", "\\", ";", "#" };
    for (size_t i = 0; i < COUNT_OF(tricks); i++)
        if (strcasestr(path, tricks[i])) return false;
    return true;
}

static bool covers_path(const SecretRule *rule, const char *path_and_query) {
    scoped(drop_mem) char *path = mem_copy(path_and_query, strcspn(path_and_query, "?"));
    for (size_t i = 0; i < rule->n_paths; i++) {
        size_t len = strcspn(rule->paths[i], "*");
        if (strncmp(path, rule->paths[i], len) == 0 && (rule->paths[i][len] ? is_plain(path) : !path[len])) return true;
    }
    return rule->n_paths == 0;
}

/* Many frameworks let these stand in for the request line. */
static bool is_rerouted(const SecretRule *rule, struct http_fields fields) {
    static const char *const methods[] = { "x-http-method-override", "x-http-method", "x-method-override" };
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (rule->n_methods && http_field(fields, methods[i])) return true;
    return rule->n_paths && (http_field(fields, "x-original-url") || http_field(fields, "x-rewrite-url"));
}

static bool echoes(const char *method) { return strcasecmp(method, "TRACE") == 0; }

static bool covers(const SecretRule *rule, struct target target, const struct http_head *request) {
    struct rule host;
    struct err unreadable;
    bool has_method = rule->n_methods == 0;
    for (size_t i = 0; i < rule->n_methods; i++) has_method |= strcasecmp(rule->methods[i], request->method) == 0;
    return has_method && rule_parse_https(rule->host, &host, &unreadable) == 0 && rule_allows(&host, target) &&
           covers_path(rule, request->path) && !is_rerouted(rule, request->fields);
}

static char *value_of(const SecretRule *rule, const char *header, const char *secret) {
    if (rule->basic_user[0]) {
        scoped(drop_mem) char *pair = mem_printf("%s:%s", rule->basic_user, secret);
        scoped(buf_free) struct buf encoded = { 0 };
        base64_encode(slice_str(pair), &encoded);
        return mem_printf("Basic %s", buf_cstr(&encoded));
    }
    const char *format = rule->format[0] ? rule->format : text_equal(header, "authorization") ? "Bearer {}" : "{}";
    const char *gap = strstr(format, "{}");
    return gap ? mem_printf("%.*s%s%s", (int)(gap - format), format, secret, gap + 2) : mem_strdup(format);
}

static void apply_secret(struct stamped *stamped, const OpenSecret *open, struct target target,
                         const struct http_head *request) {
    for (size_t i = 0; i < open->secret->n_rules; i++) {
        const SecretRule *rule = open->secret->rules[i];
        scoped(drop_mem) char *header = mem_strdup(rule->header[0] ? rule->header : "authorization");
        text_lower(header);
        if (map_get(&stamped->set, header) || !covers(rule, target, request)) continue;
        map_put(&stamped->set, header, value_of(rule, header, open->value));
        map_put(&stamped->secrets, open->secret->name, (void *)open);
    }
}

struct stamped stamp_request(const Terms *terms, struct target target, const struct http_head *request,
                             const char *identity) {
    struct stamped stamped = { 0 };
    if (!echoes(request->method)) {
        if (identity) map_put(&stamped.set, IDENTITY_HEADER, mem_strdup(identity));
        for (size_t i = 0; i < terms->n_secrets; i++) apply_secret(&stamped, terms->secrets[i], target, request);
    }
    struct http_field *items = mem_alloc(request->fields.count + stamped.set.count + 1, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; i < request->fields.count; i++) {
        const char *name = request->fields.items[i].name;
        if (!map_get(&stamped.set, name) && !text_equal(name, IDENTITY_HEADER))
            items[count++] = request->fields.items[i];
    }
    MAP_FOREACH(entry, &stamped.set) items[count++] = (struct http_field){ entry->key, entry->value };
    stamped.fields = (struct http_fields){ items, count };
    return stamped;
}

void stamped_ask_for_plain_reply(struct stamped *stamped) {
    struct http_field *items = (struct http_field *)stamped->fields.items;
    for (size_t i = 0; i < stamped->fields.count; i++)
        if (text_equal(items[i].name, "accept-encoding")) items[i].value = "identity";
}

void stamped_free(struct stamped *stamped) {
    free((void *)stamped->fields.items);
    map_clear(&stamped->secrets, NULL);
    map_clear(&stamped->set, free);
}
