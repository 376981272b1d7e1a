/* `bothy egress`: policies and bounds. */
#include "tools/cli/remote/egress.h"
#include "tools/cli/remote/commands.h"

#include "tools/cli/remote/container.h"
#include "tools/cli/remote/values.h"
#include "tools/sdk/c/include/bothy.h"

#include <strings.h>

#define RULE_HELP \
    "A RULE is a host (api.example.com), the hosts beneath one ('*.example.com'), an address or range\n" \
    "(203.0.113.0/24), or a preset: npm, pypi, apt, github, project (its workspaces, as NAME.bothy.internal)\n" \
    "or public (the whole internet). It covers every port, unless :PORT or :FIRST-LAST follows. A change\n" \
    "applies to open connections too.\n"
#define NAME_AND_RULES .words = "NAME RULE...", .words_min = 2, .words_max = SIZE_MAX

static void print_list(const char *name, const char *const *list) {
    scoped(drop_mem) char *text = output_join(list, " ");
    output_field(name, "%s", text);
}

void egress_print_policy(const struct bothy_egress_policy *policy) {
    bool is_closed = !policy->allow[0] && !policy->secrets[0] && !policy->identity_hosts[0];
    is_closed ? output_field("allow", "nothing") : print_list("allow", policy->allow);
    print_list("deny", policy->deny);
    print_list("secrets", policy->secrets);
    print_list("identity", policy->identity_hosts);
    if (policy->bytes_per_second) output_field("bandwidth", "%s a second", text_size(policy->bytes_per_second).text);
    if (policy->connections) output_field("connections", "%u", policy->connections);
}

static void add_bound(struct table *table, const void *item) {
    const struct bothy_egress_bound *bound = item;
    table_add(table, "%s", bound->level);
    bound->allow[0] ? table_add_list(table, bound->allow) : table_add(table, "nothing");
    table_add_list(table, bound->deny);
    table_add_list(table, bound->open);
    table_add(table, "%s", bound->bytes_per_second ? text_size(bound->bytes_per_second).text : "");
    bound->connections ? table_add(table, "%u", bound->connections) : table_add(table, "%s", "");
}

#define BOUND_HEADING "BOUND ALLOW DENY OPEN BANDWIDTH CONNECTIONS"

static int show(struct session *session, const struct args *args) {
    const struct bothy_egress *egress = ASK(session, bothy_egress_get, args->words[0]);
    if (!egress || session->json) return session_show(session, egress, NULL);
    egress_print_policy(egress->policy);
    output_line("%s", "");
    struct table table = session_table(session, BOUND_HEADING);
    for (const struct bothy_egress_bound *const *bound = egress->bounds; *bound; bound++) add_bound(&table, *bound);
    table_print(&table);
    return 0;
}

const struct command egress_show_command = {
    .name = "egress show",
    .summary = "show what a workspace may reach, and the bounds on that",
    ONE_WORD("NAME"),
    .call = show,
    .audience = FOR_A_TENANT,
};

static void print_policy(const void *policy) { egress_print_policy(policy); }

static int update(struct session *session, const struct args *args, const char *change,
                  const struct bothy_egress_policy *policy) {
    return session_show(session, ASK(session, bothy_egress_update, args->words[0], change, policy), print_policy);
}

static int allow(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **rules = words_split(args->words + 1);
    return update(session, args, "add", BOTHY_OPTIONS(bothy_egress_policy, .allow = rules));
}

const struct command egress_allow_command = {
    .name = "egress allow",
    .summary = "let a workspace reach hosts",
    .details = "  bothy egress allow dev pypi api.example.com db.example.com:5432\n\n" RULE_HELP,
    NAME_AND_RULES,
    .call = allow,
    .audience = FOR_A_TENANT,
};

static int deny(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **rules = words_split(args->words + 1);
    return update(session, args, "add", BOTHY_OPTIONS(bothy_egress_policy, .deny = rules));
}

const struct command egress_deny_command = {
    .name = "egress deny",
    .summary = "keep a workspace from hosts, whatever it is allowed",
    .details = RULE_HELP,
    NAME_AND_RULES,
    .call = deny,
    .audience = FOR_A_TENANT,
};

static int update_from_args(struct session *session, const struct args *args, const char *change) {
    scoped(egress_free) struct bothy_egress_policy policy = { 0 };
    return egress_from_args(args, &policy, session->err) < 0 ? -1 : update(session, args, change, &policy);
}

static int add(struct session *session, const struct args *args) { return update_from_args(session, args, "add"); }
static int set(struct session *session, const struct args *args) { return update_from_args(session, args, "replace"); }

const struct command egress_add_command = {
    .name = "egress add",
    .summary = "add rules, secrets or limits to a workspace's policy",
    .details = "  bothy egress add dev --secret github --bandwidth 10M\n\n" RULE_HELP,
    .options = (const struct command_option[]){ EGRESS_OPTIONS, { 0 } },
    ONE_WORD("NAME"),
    .call = add,
    .audience = FOR_A_TENANT,
};

const struct command egress_set_command = {
    .name = "egress set",
    .summary = "replace a workspace's whole policy",
    .details = "With no option, it can then reach nothing.\n\n" RULE_HELP,
    .options = (const struct command_option[]){ EGRESS_OPTIONS, { 0 } },
    ONE_WORD("NAME"),
    .call = set,
    .audience = FOR_A_TENANT,
};

static bool lists(const char *const *list, const char *item) {
    while (*list && strcasecmp(*list, item) != 0) list++;
    return *list;
}

/* Otherwise a slip of the hand would leave something allowed, and say nothing. */
static int require_listed(const char *const *wanted, const char *const *one, const char *const *other,
                          struct err *err) {
    for (; *wanted; wanted++)
        if (!lists(one, *wanted) && !lists(other, *wanted))
            return err_set(err, ERR_NOT_FOUND, 0, "the policy does not name %s; `bothy egress show` lists what it does",
                           *wanted);
    return 0;
}

static int rm(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **rules = words_split(args->words + 1), **secrets = list_from_args(args, "secret"),
                                **hosts = list_from_args(args, "identity");
    const struct bothy_egress *egress = ASK(session, bothy_egress_get, args->words[0]);
    const struct bothy_egress_policy *now = egress ? egress->policy : NULL;
    if (!now || require_listed(rules, now->allow, now->deny, session->err) < 0 ||
        require_listed(secrets, now->secrets, now->secrets, session->err) < 0 ||
        require_listed(hosts, now->identity_hosts, now->identity_hosts, session->err) < 0)
        return -1;
    return update(session, args, "remove",
                  BOTHY_OPTIONS(bothy_egress_policy, .allow = rules, .deny = rules, .secrets = secrets,
                                .identity_hosts = hosts,
                                .bytes_per_second = args_flag(args, "bandwidth") ? UINT64_MAX : 0,
                                .connections = args_flag(args, "connections")));
}

const struct command egress_rm_command = {
    .name = "egress rm",
    .words = "NAME [RULE...]",
    .summary = "take rules, secrets or limits out of a workspace's policy",
    .options =
        (const struct command_option[]){
            { "secret", "SECRET", "take this secret away; may be repeated", 0 },
            { "identity", "HOST", "take this host of its identity away; may be repeated", 0 },
            { "bandwidth", NULL, "take its limit of bytes a second away", 0 },
            { "connections", NULL, "put its limit of connections back to 512", 0 },
            { 0 },
        },
    .words_min = 1,
    .words_max = SIZE_MAX,
    .call = rm,
    .audience = FOR_A_TENANT,
};

static int bounds(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_egress_get_bounds, args_value(args, "project", NULL)),
                        BOUND_HEADING, add_bound);
}

const struct command egress_bounds_command = {
    .name = "egress bounds",
    .summary = "show the operator's and the tenant's bounds on egress",
    .options = (const struct command_option[]){ { "project", "NAME", "and this project's", 0 }, { 0 } },
    .call = bounds,
    .audience = FOR_A_TENANT,
};

/* clang-format off */
#define BOUND_OPTIONS \
    { "allow", "RULE", "the most that a policy can allow; may be repeated (default public and project)", 0 }, \
    { "deny", "RULE", "what no policy can allow; may be repeated", 0 }, \
    EGRESS_LIMIT_OPTIONS
/* clang-format on */
#define BOUND_HELP \
    "It replaces the whole bound, so with no option that goes back to its default. A bound allows nothing\n" \
    "by itself. The limits are for each workspace and sandbox.\n\n" RULE_HELP

static int set_bound(struct session *session, const struct args *args) {
    bool by_operator = args->command->audience == FOR_THE_OPERATOR;
    scoped(drop_mem) const char **allowed = list_from_args(args, "allow"), **denied = list_from_args(args, "deny"),
                                **opened = by_operator ? list_from_args(args, "open") : NULL;
    struct bothy_egress_bound bound = { sizeof bound, allowed[0] ? allowed : NULL, denied, opened };
    if (refuse_empty_words(args, session->err) < 0 ||
        egress_limits_from_args(args, &bound.bytes_per_second, &bound.connections, session->err) < 0)
        return -1;
    const struct bothy_egress_bound *result =
        by_operator ? ASK(session, bothy_egress_set_operator_bound, args->words[0], &bound)
                    : ASK(session, bothy_egress_set_bound, args_value(args, "project", NULL), &bound);
    if (result) warn_of_nodes(result->unconfirmed_nodes);
    if (!result || session->json) return session_show(session, result, NULL);
    struct table table = session_table(session, BOUND_HEADING);
    add_bound(&table, result);
    table_print(&table);
    return 0;
}

const struct command egress_bound_command = {
    .name = "egress bound",
    .summary = "bound what the tenant's workspaces, or a project's, can be allowed",
    .details = "  bothy egress bound --project ci --allow pypi,github\n\n" BOUND_HELP,
    .options =
        (const struct command_option[]){ BOUND_OPTIONS, { "project", "NAME", "bound this project alone", 0 }, { 0 } },
    .call = set_bound,
    .audience = FOR_A_TENANT,
};

const struct command admin_egress_bound_command = {
    .name = "admin egress bound",
    .summary = "bound what a tenant can allow, or open a closed address to it",
    .details = BOUND_HELP,
    .options =
        (const struct command_option[]){
            BOUND_OPTIONS,
            { "open", "RANGE", "count this private or local address as public for it; may be repeated", 0 },
            { 0 },
        },
    ONE_WORD("TENANT"),
    .call = set_bound,
    .audience = FOR_THE_OPERATOR,
};
