#include "scheduler/state/egress.h"

#include "scheduler/state/secret.h"

#define LEVEL(name) BOTHY__V1__EGRESS_LEVEL__EGRESS_LEVEL_##name

struct list {
    char *const *items;
    size_t count;
};
#define LIST_OF(message, field) ((struct list){ (message)->field, (message)->n_##field })

static int check_rules(const char *field, struct list list, enum rule_kind kinds, struct err *err) {
    struct rule rule;
    if (list.count > RULES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "`%s` would have over %d rules; use wildcards or ranges", field, RULES_MAX);
    for (size_t i = 0; i < list.count; i++)
        if (rule_parse(list.items[i], kinds, &rule, err) < 0) return -1;
    return 0;
}

static int check_limits(const void *message, uint64_t bytes_per_second, uint32_t connections, struct err *err) {
    if (bytes_per_second && bytes_per_second < BYTES_PER_SECOND_MIN)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%ju bytes a second is too little; ask for at least 1K",
                       (uintmax_t)bytes_per_second);
    if (connections > CONNECTIONS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%u connections are too many; ask for at most %d", connections,
                       CONNECTIONS_MAX);
    if (protobuf_c_message_get_packed_size(message) <= POLICY_BYTES_MAX) return 0;
    return err_set(err, ERR_TOO_BIG, 0, "the rules would be over %s together; use wildcards or ranges",
                   text_size(POLICY_BYTES_MAX).text);
}

static int check_policy(const EgressPolicy *policy, struct err *err) {
    if (check_rules("allow", LIST_OF(policy, allow), RULE_ANY, err) < 0 ||
        check_rules("deny", LIST_OF(policy, deny), RULE_ANY, err) < 0 ||
        check_rules("identity_hosts", LIST_OF(policy, identity_hosts), RULE_ANY_NAME, err) < 0)
        return -1;
    if (policy->n_secrets > POLICY_SECRETS_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "a policy names at most %d secrets; take some out", POLICY_SECRETS_MAX);
    return check_limits(policy, policy->bytes_per_second, policy->connections, err);
}

typedef int compare_fn(const char *a, const char *b);

static bool has(struct list list, const char *item, compare_fn *compare) {
    for (size_t i = 0; i < list.count; i++)
        if (compare(list.items[i], item) == 0) return true;
    return false;
}

/* `old` without `dropped`, and then `added`, each once. The caller frees the array. */
static char **combine(struct list old, struct list dropped, struct list added, compare_fn *compare, size_t *ret_count) {
    char **items = mem_alloc(old.count + added.count + 1, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; i < old.count; i++)
        if (!has(dropped, old.items[i], compare)) items[count++] = old.items[i];
    for (size_t i = 0; i < added.count; i++)
        if (!has((struct list){ items, count }, added.items[i], compare)) items[count++] = added.items[i];
    *ret_count = count;
    return items;
}

static const EgressPolicy nothing = BOTHY__V1__EGRESS_POLICY__INIT;

EgressPolicy *egress_change(const EgressPolicy *old, const EgressPolicy *given, Bothy__V1__EgressChange change,
                            struct err *err) {
    given = given ?: &nothing;
    if ((unsigned)change > EGRESS_CHANGE(REPLACE)) {
        err_set(err, ERR_INVALID_ARGUMENT, 0,
                "`change` is not one that this version knows; use ADD, REMOVE or REPLACE");
        return NULL;
    }
    if (check_policy(given, err) < 0) return NULL; /* First, since it bounds the work below. */
    if (!old || change == EGRESS_CHANGE(REPLACE)) old = &nothing;
    bool removes = change == EGRESS_CHANGE(REMOVE);
    const EgressPolicy *added = removes ? &nothing : given, *dropped = removes ? given : &nothing;
    EgressPolicy new = nothing;
    scoped(drop_mem) void *allow = new.allow =
        combine(LIST_OF(old, allow), removes ? LIST_OF(given, allow) : LIST_OF(given, deny), LIST_OF(added, allow),
                strcasecmp, &new.n_allow);
    scoped(drop_mem) void *deny = new.deny =
        combine(LIST_OF(old, deny), removes ? LIST_OF(given, deny) : LIST_OF(given, allow), LIST_OF(added, deny),
                strcasecmp, &new.n_deny);
    scoped(drop_mem) void *secrets = new.secrets =
        combine(LIST_OF(old, secrets), LIST_OF(dropped, secrets), LIST_OF(added, secrets), strcmp, &new.n_secrets);
    scoped(drop_mem) void *hosts = new.identity_hosts =
        combine(LIST_OF(old, identity_hosts), LIST_OF(dropped, identity_hosts), LIST_OF(added, identity_hosts),
                strcasecmp, &new.n_identity_hosts);
    new.bytes_per_second = dropped->bytes_per_second ? 0 : added->bytes_per_second ?: old->bytes_per_second;
    new.connections = dropped->connections ? 0 : added->connections ?: old->connections;
    return check_policy(&new, err) < 0 ? NULL : message_clone(&new);
}

bool egress_has(const EgressPolicy *policy, const EgressPolicy *wanted) {
    struct err err;
    scoped(drop_message) EgressPolicy *more = egress_change(policy, wanted, EGRESS_CHANGE(ADD), &err);
    return more && message_equal(more, policy ?: &nothing);
}

int egress_check_secrets(const struct state *state, const Placement *placement, const EgressPolicy *policy,
                         struct err *err) {
    for (size_t i = 0; policy && i < policy->n_secrets; i++)
        if (!secret_find(state, placement->tenant, placement->project, policy->secrets[i], err)) return -1;
    return 0;
}

static Bothy__V1__EgressLevel level_of(const char *name) {
    return text_equal(name, BOUND_OPERATOR) ? LEVEL(OPERATOR)
           : text_equal(name, BOUND_TENANT) ? LEVEL(TENANT)
                                            : LEVEL(PROJECT);
}

int egress_check_bound(const char *name, const EgressBound *bound, struct err *err) {
    if (bound->n_open && level_of(name) != LEVEL(OPERATOR))
        return err_set(err, ERR_PERMISSION_DENIED, 0, "only the operator can open a closed address; leave `open` out");
    if (check_rules("allow", LIST_OF(bound, allow), RULE_ANY, err) < 0 ||
        check_rules("deny", LIST_OF(bound, deny), RULE_ANY, err) < 0 ||
        check_rules("open", LIST_OF(bound, open), RULE_RANGE, err) < 0)
        return -1;
    return check_limits(bound, bound->bytes_per_second, bound->connections, err);
}

void egress_set_bound(struct state *state, const char *tenant, const char *name, const EgressBound *given) {
    const StoredBound *old = state_get(state, KIND_BOUND, state_key(tenant, name).text);
    if (!given) return old ? state_remove(state, KIND_BOUND, old) : (void)0;
    EgressBound bound = *given;
    bound.base.n_unknown_fields = 0;
    bound.level = level_of(name);
    StoredBound stored = BOTHY__INTERNAL__V1__STORED_BOUND__INIT;
    stored.tenant = (char *)tenant;
    stored.name = (char *)name;
    stored.bound = &bound;
    state_put(state, KIND_BOUND, &stored);
}

EgressBound *egress_bound(const struct state *state, const char *tenant, const char *name) {
    static char *everything[] = { "public", "project" };
#define UNSET(name) \
    [LEVEL(name)] = { PROTOBUF_C_MESSAGE_INIT(&bothy__v1__egress_bound__descriptor), .level = LEVEL(name), \
                      .n_allow = COUNT_OF(everything), .allow = everything }
    static EgressBound defaults[] = { UNSET(OPERATOR), UNSET(TENANT), UNSET(PROJECT) };
#undef UNSET
    const StoredBound *stored = state_get(state, KIND_BOUND, state_key(tenant, name).text);
    return stored ? stored->bound : &defaults[level_of(name)];
}

size_t egress_bounds(const struct state *state, const char *tenant, const char *project, EgressBound *out[BOUNDS_MAX]) {
    out[0] = egress_bound(state, tenant, BOUND_OPERATOR);
    out[1] = egress_bound(state, tenant, BOUND_TENANT);
    if (!project[0]) return 2;
    out[2] = egress_bound(state, tenant, project);
    return BOUNDS_MAX;
}
