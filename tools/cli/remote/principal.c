/* `bothy principal`, and `bothy admin principal` for the operator's own. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#define ROLE_OPTION { "role", "ROLE", "admin, developer, reviewer or finance (required)", 0 }
#define ROLES_HELP \
    "  admin      all that a developer may; and principals, keys and the audit log\n" \
    "  developer  projects, workspaces, sandboxes, files, routes and usage\n" \
    "  reviewer   sees workspaces and events and uses private routes, but changes nothing\n" \
    "  finance    usage and the quota alone\n"
#define OPERATOR_ROLES_HELP \
    "Its role holds in every tenant, and only an admin manages tenants and nodes.\n\n" ROLES_HELP

static const struct command_option create_options[] = {
    ROLE_OPTION,
    { "kind", "KIND", "person or agent (default agent)", 0 },
    { 0 },
};
static const struct command_option update_options[] = { ROLE_OPTION, { 0 } };

static int read_role(const struct args *args, struct bothy_principal_options *options, struct err *err) {
    options->size = sizeof *options;
    if ((options->role = args_value(args, "role", NULL))) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "a principal needs a role; add --role admin, developer, reviewer or finance");
}

static void print_created(const void *result) {
    const struct bothy_principal *principal = result;
    output_line("%s", principal->name);
    if (!principal->created) output_note("bothy: that principal was there already");
}

static int create(struct session *session, const struct args *args) {
    struct bothy_principal_options options = { .kind = args_value(args, "kind", NULL) };
    if (read_role(args, &options, session->err) < 0) return -1;
    return session_show(session, ASK(session, bothy_principal_create, args->words[0], &options), print_created);
}

static void add_row(struct table *table, const void *item) {
    const struct bothy_principal *principal = item;
    table_add(table, "%s", principal->name);
    table_add(table, "%s", principal->kind);
    table_add(table, "%s", principal->role);
    table_add(table, "%s", age_text(principal->create_time_us, clock_wall_us()).text);
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_principal_list), "NAME KIND ROLE AGE", add_row);
}

static int update(struct session *session, const struct args *args) {
    struct bothy_principal_options options = { 0 };
    if (read_role(args, &options, session->err) < 0) return -1;
    const struct bothy_principal *principal = ASK(session, bothy_principal_update, args->words[0], &options);
    if (principal) warn_of_edges(principal->unconfirmed_edges);
    return session_show(session, principal, NULL);
}

static int rm(struct session *session, const struct args *args) {
    return session_revoked(session, ASK(session, bothy_principal_delete, args->words[0]));
}

const struct command principal_create_command = {
    .name = "principal create",
    .summary = "add a person or agent, with a role",
    .details = "`bothy token create --principal NAME` then makes a key for it.\n\n" ROLES_HELP,
    .options = create_options,
    ONE_WORD("NAME"),
    .call = create,
    .audience = FOR_A_TENANT,
};

const struct command principal_ls_command = {
    .name = "principal ls",
    .summary = "list the people and agents",
    .call = ls,
    .audience = FOR_A_TENANT,
};

const struct command principal_update_command = {
    .name = "principal update",
    .summary = "change a principal's role, for the tokens that it has too",
    .details = ROLES_HELP,
    .options = update_options,
    ONE_WORD("NAME"),
    .call = update,
    .audience = FOR_A_TENANT,
};

const struct command principal_rm_command = {
    .name = "principal rm",
    .summary = "delete a principal, and revoke its tokens",
    ONE_WORD("NAME"),
    .call = rm,
    .audience = FOR_A_TENANT,
};

const struct command admin_principal_create_command = {
    .name = "admin principal create",
    .summary = "add a person or agent of the operator's, with a role",
    .details = "`bothy admin token create --operator --principal NAME` then makes a key for it.\n" OPERATOR_ROLES_HELP,
    .options = create_options,
    ONE_WORD("NAME"),
    .call = create,
    .audience = FOR_THE_OPERATOR,
};

const struct command admin_principal_ls_command = {
    .name = "admin principal ls",
    .summary = "list the operator's people and agents",
    .call = ls,
    .audience = FOR_THE_OPERATOR,
};

const struct command admin_principal_update_command = {
    .name = "admin principal update",
    .summary = "change the role of one of them",
    .details = OPERATOR_ROLES_HELP,
    .options = update_options,
    ONE_WORD("NAME"),
    .call = update,
    .audience = FOR_THE_OPERATOR,
};

const struct command admin_principal_rm_command = {
    .name = "admin principal rm",
    .summary = "delete one of them, and revoke its tokens",
    ONE_WORD("NAME"),
    .call = rm,
    .audience = FOR_THE_OPERATOR,
};
