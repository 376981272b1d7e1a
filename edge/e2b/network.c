/* E2B's network settings as an egress policy. Its default is the whole internet, and its header rules are secrets. */
#include "common/crypto.h"
#include "edge/e2b/ask.h"

#define ALL_TRAFFIC "0.0.0.0/0"
#define SECRET_PREFIX "e2b-"
#define SECRET_NAME_DIGITS 24
#define RULES_MAX 64
/* A secret that is newer may be about to get its sandbox. */
#define SECRET_GRACE_US (60 * (int64_t)US_PER_S)

static bool has(const json_t *list, const char *text) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (text_equal(json_string_value(json_array_get(list, i)) ?: "", text)) return true;
    return false;
}

/* ---- Header rules ---- */

static int note_unused(void *names, const void *item, struct err *err) {
    const Bothy__V1__Secret *secret = item;
    if (text_after(secret->name, SECRET_PREFIX) && strlen(secret->name) == strlen(SECRET_PREFIX) + SECRET_NAME_DIGITS &&
        timestamp_us(secret->update_time) < clock_wall_us() - SECRET_GRACE_US)
        json_object_set_new(names, secret->name, json_true());
    return 0;
}

static int note_used(void *names, const void *item, struct err *err) {
    const Bothy__V1__EgressPolicy *policy = ((const Bothy__V1__Workspace *)item)->egress;
    for (size_t i = 0; policy && i < policy->n_secrets; i++) json_object_del(names, policy->secrets[i]);
    return 0;
}

static int delete_unused(struct ask *ask) {
    json_auto_t *names = json_object();
    if (ask_pages(ask, METHOD_SECRET_LIST, json_pack("{ss}", "project", ask_project(ask)), "secrets", note_unused,
                  names) < 0 ||
        ask_pages(ask, METHOD_WORKSPACE_LIST, json_pack("{ss}", "project", ask_project(ask)), "workspaces", note_used,
                  names) < 0)
        return -1;
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        if (TELL(ask, SECRET_DELETE, "{ss}", "name", json_object_iter_key(at)) < 0 &&
            ask->err->reason != ERR_SECRET_NOT_FOUND)
            return -1;
    return 0;
}

/* Sandboxes with the same rule share a secret. Its name tells nothing of its value. */
static int add_secret(struct ask *ask, const char *host, const char *header, const char *value, json_t *names) {
    if (strstr(value, "${e2b."))
        return REFUSE(ask, UNIMPLEMENTED, "bothy fills no ${e2b...} in a rule; give the header's value itself");
    if (json_array_size(names) == RULES_MAX)
        return REFUSE(ask, INVALID_ARGUMENT, "the rules set over %d headers; give fewer", RULES_MAX);
    scoped(drop_mem) char *rule = mem_printf("rule/%s/%s\n%s\n%s", errand_token_hash(ask->errand), host, header, value);
    struct sha256 digest =
        crypto_hmac(slice_str(directory_lasting_key(errand_targets(ask->errand)->directory)), slice_str(rule));
    char name[sizeof SECRET_PREFIX + SECRET_NAME_DIGITS] = SECRET_PREFIX;
    text_hex(slice_of(digest.bytes, SECRET_NAME_DIGITS / 2), name + strlen(SECRET_PREFIX));
    json_array_append_new(names, json_string(name));
    json_auto_t *request = json_pack("{ss ss s[{ss ss ss}]}", "name", name, "value", value, "rules", "host", host,
                                     "header", header, "format", "{}");
    if (errand_tell(ask->errand, METHOD_SECRET_SET, json_incref(request), ask->err) == 0) return 0;
    if (ask->err->reason != ERR_RESOURCE_EXHAUSTED || delete_unused(ask) < 0) return -1;
    return errand_tell(ask->errand, METHOD_SECRET_SET, json_incref(request), ask->err);
}

/* A secret of ours would allow its host, which a rule of E2B's does not. */
static bool allows(const json_t *allow, const char *host) {
    for (const char *dot = host; (dot = strchr(dot + 1, '.'));) {
        scoped(drop_mem) char *wildcard = mem_printf("*%s", dot);
        if (has(allow, wildcard)) return true;
    }
    return has(allow, host) || has(allow, "public");
}

static json_t *secrets_for(struct ask *ask, json_t *rules, const json_t *allow) {
    json_auto_t *names = json_array();
    const char *host, *header;
    json_t *list, *value;
    json_object_foreach(rules, host, list) {
        for (size_t i = 0; host[0] && allows(allow, host) && i < json_array_size(list); i++) {
            json_t *headers = json_object_get(json_object_get(json_array_get(list, i), "transform"), "headers");
            json_object_foreach(headers, header, value)
                if (add_secret(ask, host, header, json_string_value(value) ?: "", names) < 0) return NULL;
        }
    }
    return json_incref(names);
}

/* ---- The policy ---- */

json_t *network_policy(struct ask *ask, const json_t *network, const json_t *allows_internet) {
    if (json_is_object(json_object_get(network, "egressProxy")))
        return REFUSE(ask, UNIMPLEMENTED,
                      "a sandbox cannot choose an `egressProxy`; the operator sets one for the gateway"),
               NULL;
    if (json_array_size(json_object_get(network, "httpsPorts")))
        return REFUSE(ask, UNIMPLEMENTED, "bothy has no `httpsPorts`; let the app listen without TLS"), NULL;
    const json_t *allowed = json_object_get(network, "allowOut"), *denied = json_object_get(network, "denyOut");
    bool is_closed = json_is_false(allows_internet) || has(denied, ALL_TRAFFIC);
    json_auto_t *allow = json_array(), *deny = json_array();
    for (size_t i = 0; i < json_array_size(allowed); i++)
        if (!text_equal(json_string_value(json_array_get(allowed, i)) ?: "", ALL_TRAFFIC))
            json_array_append(allow, json_array_get(allowed, i));
    if (!is_closed || has(allowed, ALL_TRAFFIC)) json_array_append_new(allow, json_string("public"));
    for (size_t i = 0; !is_closed && i < json_array_size(denied); i++)
        if (!has(allowed, json_string_value(json_array_get(denied, i)) ?: ""))
            json_array_append(deny, json_array_get(denied, i));
    json_t *secrets = secrets_for(ask, json_object_get(network, "rules"), allow);
    return secrets ? json_pack("{sO sO so}", "allow", allow, "deny", deny, "secrets", secrets) : NULL;
}

void network_describe(const Bothy__V1__EgressPolicy *policy, json_t *network) {
    json_t *allowed = json_array(), *denied = json_array();
    bool is_open = false;
    for (size_t i = 0; policy && i < policy->n_allow; i++) {
        bool is_all = text_equal(policy->allow[i], "public");
        if (!is_all) json_array_append_new(allowed, json_string(policy->allow[i]));
        is_open |= is_all;
    }
    for (size_t i = 0; policy && i < policy->n_deny; i++) json_array_append_new(denied, json_string(policy->deny[i]));
    if (!is_open) json_array_append_new(denied, json_string(ALL_TRAFFIC));
    json_object_set_new(network, "allowOut", allowed);
    json_object_set_new(network, "denyOut", denied);
}

int network_update(struct ask *ask) {
    scoped(drop_message) Bothy__V1__Workspace *workspace = sandbox_get(ask, ask->words[0]);
    json_t *policy =
        workspace ? network_policy(ask, ask->body, json_object_get(ask->body, "allow_internet_access")) : NULL;
    if (!policy || ask_revise(ask, METHOD_EGRESS_UPDATE,
                              json_pack("{ss so ss}", "workspace", workspace->id, "policy", policy, "change",
                                        "EGRESS_CHANGE_REPLACE")) < 0)
        return -1;
    return ask_reply(ask, 204, NULL);
}
