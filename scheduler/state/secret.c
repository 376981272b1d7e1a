#include "scheduler/state/secret.h"

#include "proto/egress/rule.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

const StoredSecret *secret_find(const struct state *state, const char *tenant, const char *project, const char *name,
                                struct err *err) {
    const StoredSecret *stored = state_get(state, KIND_SECRET, state_key(tenant, state_key(project, name).text).text);
    if (!stored)
        err_set(err, ERR_SECRET_NOT_FOUND, 0, "the project %.80s has no secret \"%.80s\"; `bothy secret ls` lists them",
                project, name);
    return stored;
}

Secret *secret_describe(const StoredSecret *stored) {
    struct err damage;
    scoped(drop_message) Secret *secret =
        message_unpack(&bothy__v1__secret__descriptor, slice_of_bytes(stored->description), &damage);
    bool is_its_own = secret && text_equal(secret->tenant, stored->tenant) &&
                      text_equal(state_key(secret->project, secret->name).text, stored->name);
    return is_its_own ? take_ptr(&secret) : NULL;
}

char *secret_default_env(const char *name) {
    char *env = mem_printf("%s%s", isdigit((unsigned char)name[0]) ? "_" : "", name);
    for (char *c = env; *c; c++) *c = isalnum((unsigned char)*c) ? (char)toupper((unsigned char)*c) : '_';
    return env;
}

static bool is_made_of(const char *text, const char *alphabet) { return text[0] && !text[strspn(text, alphabet)]; }

static bool is_one_line(const char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f) return false;
    return true;
}

/* These belong to one hop, or to the gateway. */
static bool is_reserved(const char *header) {
    static const char *const names[] = { "host",       "content-length",   "transfer-encoding", "connection",
                                         "keep-alive", "proxy-connection", "upgrade",           "expect",
                                         "te",         "bothy-identity" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(header, names[i]) == 0) return true;
    return false;
}

static int check_scope(const Bothy__V1__SecretRule *rule, struct err *err) {
    struct rule host;
    if (rule_parse_https(rule->host, &host, err) < 0) return -1;
    for (size_t i = 0; i < rule->n_methods; i++)
        if (!is_made_of(rule->methods[i], LETTERS "-"))
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.40s\" is not an HTTP method; give one such as GET",
                           rule->methods[i]);
    for (size_t i = 0; i < rule->n_paths; i++) {
        const char *path = rule->paths[i], *mark = strpbrk(path, "*?# ");
        if (path[0] != '/' || !is_one_line(path) || (mark && !text_equal(mark, "*")))
            return err_set(err, ERR_INVALID_ARGUMENT, 0,
                           "\"%.100s\" is not a rule's path; start with /, give no query, and use * only at the end",
                           path);
    }
    return 0;
}

static int check_header(const Bothy__V1__SecretRule *rule, struct err *err) {
    const char *gap = strstr(rule->format, "{}");
    if (rule->header[0] && (!is_made_of(rule->header, LETTERS DIGITS "-_") || is_reserved(rule->header)))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "the gateway cannot set the header \"%.60s\"; name one such as X-Api-Key", rule->header);
    if (rule->format[0] && rule->basic_user[0])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a rule has both `format` and `basic_user`; give one of them");
    if (rule->format[0] && (!gap || strstr(gap + 2, "{}") || !is_one_line(rule->format)))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "a rule's `format` is one line with one {} in it, as in \"Token {}\"");
    if (strchr(rule->basic_user, ':') || !is_one_line(rule->basic_user))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "a rule's `basic_user` is one line with no colon; give the name alone");
    return 0;
}

static int check_value(const Secret *secret, const char *value, struct err *err) {
    size_t len = strlen(value);
    if (len == 0) return err_set(err, ERR_INVALID_ARGUMENT, 0, "the secret's value is empty; give one");
    if (len > SECRET_VALUE_BYTES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "the secret's value is over %s; give a key, not a file",
                       text_size(SECRET_VALUE_BYTES_MAX).text);
    if (secret->exposed && len < SECRET_EXPOSED_BYTES_MIN)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a value of under %d bytes cannot be masked; use a plain variable",
                       SECRET_EXPOSED_BYTES_MIN);
    if (!secret->exposed && !is_one_line(value))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "the value has a line break or a control character, which no header can; take that out");
    return 0;
}

static int check_room(const struct state *state, const Secret *secret, struct err *err) {
    if (secret_find(state, secret->tenant, secret->project, secret->name, err)) return 0;
    struct key prefix = state_key(secret->tenant, state_key(secret->project, "").text);
    const struct account *account = map_get(&state->accounts, secret->tenant);
    size_t count = 0;
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_SECRET], prefix.text) count++;
    if (count < SECRETS_PER_PROJECT_MAX && (!account || account->counts[KIND_SECRET] < SECRETS_PER_TENANT_MAX))
        return 0;
    return err_set(err, ERR_QUOTA_EXCEEDED, 0, "a project has at most %d secrets, and a tenant %d; delete one",
                   SECRETS_PER_PROJECT_MAX, SECRETS_PER_TENANT_MAX);
}

int secret_check(const struct state *state, const Secret *secret, const char *value, struct err *err) {
    if (name_check("a secret's name", secret->name, err) < 0 ||
        name_check("a project's name", secret->project, err) < 0)
        return -1;
    if (!is_made_of(secret->env, LETTERS DIGITS "_") || isdigit((unsigned char)secret->env[0]) ||
        strlen(secret->env) > TEXT_BYTES_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "`env` cannot name a variable; use letters, digits and underscores");
    if (!secret->exposed == !secret->n_rules)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "a secret is either bound to hosts by rules, or exposed to workspaces; choose one of the two");
    size_t rules_bytes = 0;
    for (size_t i = 0; i < secret->n_rules; i++) {
        rules_bytes += protobuf_c_message_get_packed_size(&secret->rules[i]->base);
        if (i == SECRET_RULES_MAX || rules_bytes > SECRET_RULES_BYTES_MAX)
            return err_set(err, ERR_TOO_BIG, 0, "a secret has at most %d rules, of %s together; use wildcards",
                           SECRET_RULES_MAX, text_size(SECRET_RULES_BYTES_MAX).text);
        if (check_scope(secret->rules[i], err) < 0 || check_header(secret->rules[i], err) < 0) return -1;
    }
    return check_value(secret, value, err) < 0 ? -1 : check_room(state, secret, err);
}
