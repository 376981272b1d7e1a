/* `bothy environment`. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/container.h"
#include "tools/cli/remote/session.h"

#define COUNT_MAX 1000 /* The cluster's limits are lower, and it names them. */

static void print_environment(const void *result) {
    const struct bothy_environment *environment = result;
    output_field("name", "%s", environment->name);
    output_field("project", "%s", environment->project);
    output_field("url", "%s", environment->url);
    output_field("visibility", "%s", environment->visibility);
    output_field("release", "%s", environment->release);
    output_field("replicas", "%u", environment->replicas);
    output_words("needs steps", environment->rule->steps);
    if (environment->rule->approvals) output_field("approvals", "%u", environment->rule->approvals);
    output_field("drain", "%s", duration_text(environment->drain_timeout_ms).text);
    output_field("sleep after", "%s", duration_text(environment->sleep_after_ms).text);
    output_fields("env", environment->env);
    warn_of_edges(environment->unconfirmed_edges);
}

/* The API replaces a whole rule, so the half that was not typed is sent as it is. */
static int rule_from_args(struct session *session, const struct args *args, const char *const *steps,
                          struct bothy_release_rule *rule) {
    const struct bothy_environment *old = ASK(session, bothy_environment_get, project_from_args(args), args->words[0]);
    if (!old && session->err->reason != ERR_ENVIRONMENT_NOT_FOUND && session->err->reason != ERR_PROJECT_NOT_FOUND)
        return -1;
    if (old && !args_flag(args, "no-rule")) *rule = *old->rule;
    if (steps[0]) rule->steps = steps;
    return args_number(args, "approvals", 0, COUNT_MAX, &rule->approvals, session->err);
}

static int set(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **env = args_values(args, "env"), **removed = args_values(args, "remove-env"),
                                **steps = list_from_args(args, "require");
    bool is_public = args_flag(args, "public"), is_private = args_flag(args, "private");
    bool sets_rule = steps[0] || args_flag(args, "approvals") || args_flag(args, "no-rule");
    struct bothy_release_rule rule = { sizeof rule };
    struct bothy_environment_options options = { sizeof options,
                                                 project_from_args(args),
                                                 args_value(args, "route", NULL),
                                                 is_public    ? "public"
                                                 : is_private ? "private"
                                                              : NULL,
                                                 env,
                                                 removed,
                                                 sets_rule ? &rule : NULL };
    if (is_public && is_private)
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0, "give --public or --private, not both");
    if (args_number(args, "replicas", 1, COUNT_MAX, &options.replicas, session->err) < 0 ||
        duration_or_never_from_args(args, "drain", &options.drain_timeout_ms, session->err) < 0 ||
        duration_or_never_from_args(args, "idle", &options.sleep_after_ms, session->err) < 0 ||
        (sets_rule && rule_from_args(session, args, steps, &rule) < 0))
        return -1;
    return session_show(session, ASK(session, bothy_environment_set, args->words[0], &options), print_environment);
}

const struct command environment_set_command = {
    .name = "environment set",
    .summary = "make or change a place for releases",
    .details = "  bothy environment set production --route shop --public --replicas 2 --require test --approvals 1\n\n"
               "What is not given stays as it is. The replicas, the variables and --idle hold from the next release.\n"
               "Only an admin may set a rule, or change an environment that has one.\n",
    OPTIONS({ "route", "NAME", "its name in its URL, or a domain of the tenant's", 0 },
            { "public", NULL, "let anyone in", 0 }, { "private", NULL, "let in only the tenant (the default)", 0 },
            { "replicas", "N", "how many copies serve (default 1)", 0 }, ENV_OPTION,
            { "remove-env", "KEY", "remove a variable; may be repeated", 0 },
            { "require", "STEP", "a release's build must have passed this step; may be repeated", 0 },
            { "approvals", "N", "so many who are not its authors must approve a release", 0 },
            { "no-rule", NULL, "drop the steps and the approvals that it needs", 0 },
            { "drain", "TIME", "how long old replicas may finish their requests, or `off` (default 30s)", 0 },
            { "idle", "TIME", "put a replica to sleep when it has been idle this long (default never)", 0 },
            PROJECT_OPTION),
    ONE_WORD("ENVIRONMENT"),
    .call = set,
    .audience = FOR_A_TENANT,
};

static int get(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_environment_get, project_from_args(args), args->words[0]),
                        print_environment);
}

const struct command environment_get_command = { .name = "environment get",
                                                 .summary = "show an environment",
                                                 OPTIONS(PROJECT_OPTION),
                                                 ONE_WORD("ENVIRONMENT"),
                                                 .call = get,
                                                 .audience = FOR_A_TENANT };

static void add_row(struct table *table, const void *item) {
    const struct bothy_environment *environment = item;
    table_add(table, "%s", environment->name);
    table_add(table, "%s", environment->project);
    table_add(table, "%s", environment->release[0] ? environment->release : "-");
    table_add(table, "%u", environment->replicas);
    table_add(table, "%s", environment->visibility);
    table_add(table, "%s", environment->url);
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_environment_list, project_from_args(args)),
                        "NAME PROJECT RELEASE REPLICAS ACCESS URL", add_row);
}

const struct command environment_ls_command = { .name = "environment ls",
                                                .summary = "list the environments",
                                                OPTIONS(ONLY_PROJECT_OPTION),
                                                .call = ls,
                                                .audience = FOR_A_TENANT };

static int rm(struct session *session, const struct args *args) {
    const struct bothy_revocation *done =
        ASK(session, bothy_environment_delete, project_from_args(args), args->words[0]);
    if (done) warn_of_edges(done->unconfirmed_edges);
    return session_show(session, done, NULL);
}

const struct command environment_rm_command = { .name = "environment rm",
                                                .summary = "delete one, with its releases and replicas",
                                                OPTIONS(PROJECT_OPTION),
                                                ONE_WORD("ENVIRONMENT"),
                                                .call = rm,
                                                .audience = FOR_A_TENANT };
