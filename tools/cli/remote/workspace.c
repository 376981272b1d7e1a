/* `bothy create`, `ls`, `get`, `resize` and `rm`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

static int create(struct session *session, const struct args *args) {
    scoped(container_free) struct bothy_container container = { 0 };
    if (container_from_args(args, &container, session->err) < 0) return -1;
    const struct bothy_workspace *workspace = ASK(session, bothy_workspace_create, args->words[0], &container);
    if (!workspace) return -1;
    args->json ? output_json(result_json(workspace)) : output_line("%s", workspace->name);
    if (!args->json && !workspace->created)
        output_note("bothy: that workspace was there already, and is %s", workspace->state);
    return 0;
}

const struct command create_command = {
    .name = "create",
    .words = "[NAME]",
    .summary = "make a workspace, whose files and processes last",
    .details = "Prints its name once it is running. Without NAME, it is named after its id. If the name is taken\n"
               "by a workspace that has what the options ask for, that one is kept.\n",
    .options = (const struct command_option[]){ CONTAINER_OPTIONS, { 0 } },
    .words_max = 1,
    .call = create,
    .audience = FOR_A_TENANT,
};

static void add_row(struct table *table, const void *item) {
    const struct bothy_workspace *workspace = item;
    table_add(table, "%s", workspace->tenant);
    table_add(table, "%s", workspace->name);
    table_add(table, "%s", workspace->state);
    table_add(table, "%s", workspace->project);
    table_add(table, "%s", workspace->image);
    table_add(table, "%s", cores_text(workspace->cpu_millicores).text);
    table_add(table, "%s", text_size(workspace->memory_bytes).text);
    table_add(table, "%s", workspace->node);
    table_add(table, "%s", age_text(workspace->create_time_us, clock_wall_us()).text);
}

static int ls(struct session *session, const struct args *args) {
    struct bothy_workspace_filter filter = { .size = sizeof filter, .project = args_value(args, "project", NULL) };
    return session_list(session, ASK(session, bothy_workspace_list, &filter),
                        "TENANT NAME STATE PROJECT IMAGE CPU MEMORY NODE AGE", add_row);
}

const struct command ls_command = {
    .name = "ls",
    .summary = "list the workspaces",
    .options = (const struct command_option[]){ { "project", "NAME", "only this project's", 0 }, { 0 } },
    .call = ls,
    .audience = FOR_ANY_TENANT,
};

static void print_limits(const void *result) {
    const struct bothy_workspace *workspace = result;
    output_field("cpu", "%s", cores_text(workspace->cpu_millicores).text);
    output_field("memory", "%s", text_size(workspace->memory_bytes).text);
    output_field("disk", "%s", text_size(workspace->disk_bytes).text);
    output_field("processes", "%u", workspace->processes);
    output_field("shm", "%s", text_size(workspace->shm_bytes).text);
    output_field("kept output", "%s", text_size(workspace->output_bytes).text);
}

static void print_workspace(const struct bothy_workspace *workspace, const struct bothy_route_list *routes) {
    output_field("name", "%s", workspace->name);
    output_field("id", "%s", workspace->id);
    output_field("state", "%s (%s)", workspace->state,
                 workspace->state_message[0] ? workspace->state_message : workspace->state_reason);
    output_field("tenant", "%s", workspace->tenant);
    output_field("project", "%s", workspace->project);
    output_field("image", "%s", workspace->image);
    print_limits(workspace);
    output_field("node", "%s", workspace->node);
    output_field("created", "%s", time_text(workspace->create_time_us).text);
    for (const char *const *pair = workspace->env; *pair; pair++) output_field("env", "%s", *pair);
    for (const char *const *pair = workspace->labels; *pair; pair++) output_field("label", "%s", *pair);
    for (size_t i = 0; i < routes->count; i++)
        output_field("route", "%s (%s)", routes->items[i]->url, routes->items[i]->is_public ? "public" : "private");
}

static int get(struct session *session, const struct args *args) {
    const struct bothy_workspace *workspace = ASK(session, bothy_workspace_get, args->words[0]);
    if (!workspace) return -1;
    const struct bothy_route_list *routes = ASK(session, bothy_route_list, workspace->id);
    if (!routes) return -1;
    if (!args->json) {
        print_workspace(workspace, routes);
        return 0;
    }
    json_t *both = result_json(workspace);
    json_auto_t *list = result_json(routes);
    json_object_set(both, "routes", json_object_get(list, "routes"));
    output_json(both);
    return 0;
}

const struct command get_command = {
    .name = "get",
    .summary = "show a workspace and its routes",
    ONE_WORD("NAME"),
    .call = get,
    .audience = FOR_A_TENANT,
};

static int resize(struct session *session, const struct args *args) {
    struct bothy_container limits = { 0 };
    if (limits_from_args(args, &limits, session->err) < 0) return -1;
    if (!(limits.cpu_millicores | limits.memory_bytes | limits.disk_bytes | limits.processes | limits.shm_bytes |
          limits.output_bytes))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "there is nothing to change; give a limit, such as --memory 2G");
    return session_show(session, ASK(session, bothy_workspace_update, args->words[0], &limits), print_limits);
}

const struct command resize_command = {
    .name = "resize",
    .summary = "change a workspace's limits while it runs",
    .details = "Prints the limits once they are in force. Those that are not given stay. If memory or disk would be\n"
               "less than is in use, nothing changes.\n",
    .options = (const struct command_option[]){ LIMIT_OPTIONS(WITHOUT_DEFAULT), { 0 } },
    ONE_WORD("NAME"),
    .call = resize,
    .audience = FOR_A_TENANT,
};

static int rm(struct session *session, const struct args *args) {
    int status = 0;
    for (const char **name = args->words; *name; name++) {
        if (bothy_workspace_delete(session->client, *name, &session->error) == 0) continue;
        session_fail(session);
        /* One wrong name does not spare the others, but any other failure would only repeat. */
        if (session->err->reason != ERR_WORKSPACE_NOT_FOUND) return -1;
        output_error(session->err, args->json);
        status = EXIT_BOTHY_FAILED;
    }
    return status ?: session_done(session, 0);
}

const struct command rm_command = {
    .name = "rm",
    .words = "NAME...",
    .summary = "delete workspaces, with their files and routes",
    .details = "Their processes are ended, and their usage stays on record.\n",
    .words_min = 1,
    .words_max = SIZE_MAX,
    .call = rm,
    .audience = FOR_A_TENANT,
};
