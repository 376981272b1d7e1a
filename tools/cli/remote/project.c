/* `bothy project`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

static void print_created(const void *result) {
    const struct bothy_project *project = result;
    output_line("%s", project->name);
    if (!project->created) output_note("bothy: that project was there already");
}

static int create(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_project_create, args->words[0]), print_created);
}

const struct command project_create_command = {
    .name = "project create",
    .summary = "add a project, which groups workspaces and sandboxes",
    .details = "Naming a new one in `bothy create --project` or `bothy run --project` makes it too.\n",
    ONE_WORD("NAME"),
    .call = create,
    .audience = FOR_A_TENANT,
};

static void add_row(struct table *table, const void *item) {
    const struct bothy_project *project = item;
    table_add(table, "%s", project->tenant);
    table_add(table, "%s", project->name);
    table_add(table, "%s", age_text(project->create_time_us, clock_wall_us()).text);
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_project_list), "TENANT NAME AGE", add_row);
}

const struct command project_ls_command = {
    .name = "project ls",
    .summary = "list the projects",
    .call = ls,
    .audience = FOR_ANY_TENANT,
};

static int rm(struct session *session, const struct args *args) {
    return session_done(session, bothy_project_delete(session->client, args->words[0], &session->error));
}

const struct command project_rm_command = {
    .name = "project rm",
    .summary = "delete an empty project, and revoke the tokens that are limited to it",
    ONE_WORD("NAME"),
    .call = rm,
    .audience = FOR_A_TENANT,
};
