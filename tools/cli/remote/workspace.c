/* `bothy create`, `ls`, `get`, `update`, `resize` and `fork`. */
#include "common/base/clock.h"
#include "tools/cli/remote/billing.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/container.h"
#include "tools/cli/remote/egress.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/storage.h"
#include "tools/cli/remote/values.h"

static int create(struct session *session, const struct args *args) {
    scoped(container_free) struct container container = { 0 };
    if (container_from_args(args, &container, session->err) < 0 || policy_from_args(args, &container, session->err) < 0)
        return -1;
    container.scheduling.spread = args_value(args, "spread", NULL);
    container.scheduling.on_node_loss = args_value(args, "on-node-loss", NULL);
    const struct bothy_workspace *workspace = ASK(session, bothy_workspace_create, args->words[0], &container.options);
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
               "by a workspace that has what the options ask for, that one is kept.\n\n" IDLE_HELP,
    .options =
        (const struct command_option[]){
            CONTAINER_OPTIONS, POLICY_OPTIONS(WITH_DEFAULT), MOVE_OPTIONS(WITH_DEFAULT), { 0 } },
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
    table_add(table, "%s",
              text_after(workspace->image, "sha256:") ? digest_text(workspace->image).text : workspace->image);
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
    output_field("task", "%s", workspace->task);
    output_field("replica of", "%s", workspace->release);
    output_field("cpu", "%s", cores_text(workspace->cpu_millicores).text);
    output_field("memory", "%s", text_size(workspace->memory_bytes).text);
    output_field("disk", "%s", text_size(workspace->disk_bytes).text);
    output_field("processes", "%u", workspace->processes);
    output_field("shm", "%s", text_size(workspace->shm_bytes).text);
    output_field("kept output", "%s", text_size(workspace->output_bytes).text);
}

static void print_settings(const void *result) {
    const struct bothy_workspace *workspace = result;
    const struct bothy_retention *retention = workspace->retention;
    print_limits(workspace);
    output_field("sleep after", "%s", duration_text(workspace->idle->sleep_after_ms).text);
    output_field("stop after", "%s", duration_text(workspace->idle->stop_after_ms).text);
    output_field("expire after", "%s", duration_text(workspace->idle->expire_after_ms).text);
    if (workspace->limit_time_us)
        output_field("time limit", "%s at %s", workspace->limit_step, time_text(workspace->limit_time_us).text);
    if (retention->max_count) output_field("snapshots", "the newest %u are kept", retention->max_count);
    if (retention->max_age_ms)
        output_field("snapshots", "each is kept for %s", duration_text(retention->max_age_ms).text);
    for (const char *const *pair = workspace->scheduling->node_labels; *pair; pair++)
        output_field("node label", "%s", *pair);
    output_field("spread", "%s", workspace->scheduling->spread);
    output_field("on node loss", "%s", workspace->scheduling->on_node_loss);
    for (const char *const *pair = workspace->labels; *pair; pair++) output_field("label", "%s", *pair);
}

static void print_activity(const struct bothy_activity *activity) {
    int64_t now_us = clock_wall_us();
    if (activity->time_us)
        output_field("last active", "%s (%s ago), by %s%s%s", time_text(activity->time_us).text,
                     age_text(activity->time_us, now_us).text, activity->cause, activity->detail[0] ? ": " : "",
                     activity->detail);
    if (activity->deadline_time_us)
        output_field("deadline", "%s at %s (in %s)", activity->next_step, time_text(activity->deadline_time_us).text,
                     age_text(now_us, activity->deadline_time_us).text);
    else
        output_field("deadline", "none%s", activity->in_flight ? " while that goes on" : "");
}

static void print_workspace(const struct bothy_workspace *workspace, const struct bothy_route_list *routes,
                            const struct bothy_cost *cost) {
    output_field("name", "%s", workspace->name);
    output_field("id", "%s", workspace->id);
    output_field("state", "%s (%s)", workspace->state,
                 workspace->state_message[0] ? workspace->state_message : workspace->state_reason);
    if (workspace->activity) print_activity(workspace->activity);
    if (cost) output_field("cost", "%s this month, at list prices", cost_text(cost->amount, cost->currency).text);
    output_field("tenant", "%s", workspace->tenant);
    output_field("project", "%s", workspace->project);
    output_field("image", "%s", workspace->image);
    output_field("fork of", "%s%s%s", workspace->origin_workspace_id, workspace->origin_snapshot[0] ? " at " : "",
                 workspace->origin_snapshot);
    print_settings(workspace);
    output_field("node", "%s", workspace->node);
    storage_print(workspace->storage);
    output_field("created", "%s", time_text(workspace->create_time_us).text);
    for (const char *const *pair = workspace->env; *pair; pair++) output_field("env", "%s", *pair);
    for (const struct bothy_mount *const *at = workspace->mounts; *at; at++) {
        const struct bothy_mount *mount = *at;
        bool cache = mount->cache[0];
        output_field(cache ? "cache" : "volume", "%s:%s%s", cache ? mount->cache : mount->volume, mount->path,
                     mount->read_only ? ":ro" : "");
    }
    egress_print_policy(workspace->egress);
    for (size_t i = 0; i < routes->count; i++)
        output_field("route", "%s (%s)", routes->items[i]->url, routes->items[i]->is_public ? "public" : "private");
}

static int get(struct session *session, const struct args *args) {
    const struct bothy_workspace *workspace = ASK(session, bothy_workspace_get, args->words[0]);
    if (!workspace) return -1;
    const struct bothy_route_list *routes = ASK(session, bothy_route_list, workspace->id);
    if (!routes) return -1;
    /* A reviewer may not ask, and billing may be down. Neither is a reason to show nothing. */
    const struct bothy_cost *cost =
        ASK(session, bothy_usage_get_cost, BOTHY_OPTIONS(bothy_usage_query, .workspace = workspace->id));
    if (!cost && session->err->reason == ERR_CANCELED) return -1;
    if (!args->json) {
        print_workspace(workspace, routes, cost);
        return 0;
    }
    json_t *both = result_json(workspace);
    json_auto_t *list = result_json(routes);
    json_object_set(both, "routes", json_object_get(list, "routes"));
    json_auto_t *priced = cost ? result_json(cost) : NULL;
    if (priced) json_object_set(both, "cost", json_object_get(priced, "cost"));
    output_json(both);
    return 0;
}

const struct command get_command = {
    .name = "get",
    .summary = "show a workspace, its idle deadline, its cost so far and its routes",
    .details = "It neither wakes the workspace nor moves its deadline. `last active` is what moved that last.\n",
    ONE_WORD("NAME"),
    .call = get,
    .audience = FOR_A_TENANT,
};

/* The API replaces a retention whole, so the half that was not typed is read first. */
static int complete_retention(struct session *session, const struct args *args, struct bothy_retention *retention) {
    bool has_count = args_flag(args, "keep-snapshots"), has_age = args_flag(args, "snapshots-expire-after");
    if (has_count == has_age) return 0;
    const struct bothy_workspace *workspace = ASK(session, bothy_workspace_get, args->words[0]);
    if (!workspace) return -1;
    if (has_count) retention->max_age_ms = workspace->retention->max_age_ms;
    if (has_age) retention->max_count = workspace->retention->max_count;
    return 0;
}

/* Likewise its scheduling. */
static int complete_scheduling(struct session *session, const struct args *args, const char *const *node_labels,
                               struct container *changes) {
    bool forgets = args_flag(args, "any-node");
    if (!forgets && !node_labels[0] && !args_flag(args, "spread") && !args_flag(args, "on-node-loss")) return 0;
    const struct bothy_workspace *workspace = ASK(session, bothy_workspace_get, args->words[0]);
    if (!workspace) return -1;
    const struct bothy_scheduling *old = workspace->scheduling;
    changes->scheduling =
        (struct bothy_scheduling){ sizeof *old, forgets || node_labels[0] ? node_labels : old->node_labels,
                                   args_value(args, "spread", forgets ? "" : old->spread),
                                   args_value(args, "on-node-loss", old->on_node_loss) };
    changes->options.scheduling = &changes->scheduling;
    return 0;
}

static int change(struct session *session, const struct args *args, const struct bothy_container *changes,
                  void (*print)(const void *result)) {
    if (!(changes->cpu_millicores | changes->memory_bytes | changes->disk_bytes | changes->processes |
          changes->shm_bytes | changes->output_bytes) &&
        !changes->idle && !changes->time_limit && !changes->retention && !changes->scheduling && !changes->labels &&
        !changes->remove_labels)
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "there is nothing to change; give an option, such as --memory 2G");
    return session_show(session, ASK(session, bothy_workspace_update, args->words[0], changes), print);
}

static int update(struct session *session, const struct args *args) {
    struct container changes = { 0 };
    if (limits_from_args(args, &changes.options, session->err) < 0 ||
        policy_from_args(args, &changes, session->err) < 0 || complete_retention(session, args, &changes.retention) < 0)
        return -1;
    scoped(drop_mem) const char **labels = args_values(args, "label"), **removed = args_values(args, "unlabel");
    scoped(drop_mem) const char **node_labels = args_values(args, "node-label");
    if (complete_scheduling(session, args, node_labels, &changes) < 0) return -1;
    changes.options.labels = labels[0] ? labels : NULL;
    changes.options.remove_labels = removed[0] ? removed : NULL;
    return change(session, args, &changes.options, print_settings);
}

const struct command update_command = {
    .name = "update",
    .summary = "change a workspace's limits, idle times, retention, labels or scheduling",
    .details = "In any state. Prints them once they are in force. Those that are not given stay.\n\n" IDLE_HELP,
    .options = (const struct command_option[]){ LIMIT_OPTIONS(WITHOUT_DEFAULT),
                                                POLICY_OPTIONS(WITHOUT_DEFAULT),
                                                MOVE_OPTIONS(WITHOUT_DEFAULT),
                                                NODE_LABEL_OPTION,
                                                { "any-node", NULL, "forget its node labels and its spread", 0 },
                                                LABEL_OPTION,
                                                { "unlabel", "KEY", "remove a label; may be repeated", 0 },
                                                { 0 } },
    ONE_WORD("NAME"),
    .call = update,
    .audience = FOR_A_TENANT,
};

static int resize(struct session *session, const struct args *args) {
    struct bothy_container limits = { 0 };
    return limits_from_args(args, &limits, session->err) < 0 ? -1 : change(session, args, &limits, print_limits);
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

static void print_names(const void *result) {
    const struct bothy_workspace_list *list = result;
    for (size_t i = 0; i < list->count; i++) output_line("%s", list->items[i]->name);
}

static int make_forks(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **env = args_values(args, "env");
    scoped(drop_mem) const char **labels = args_values(args, "label");
    struct bothy_fork_options options = { .size = sizeof options,
                                          .snapshot = args_value(args, "snapshot", NULL),
                                          .names = args->words + 1,
                                          .env = env,
                                          .labels = labels };
    struct bothy_time_limit limit;
    int limits = time_limit_from_args(args, &limit, session->err);
    if (limits > 0) options.time_limit = &limit;
    if (limits < 0 || refuse_empty_words(args, session->err) < 0 ||
        args_number(args, "count", 1, UINT32_MAX, &options.count, session->err) < 0)
        return -1;
    if (options.count && options.names[0])
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "each name makes one fork; leave out the names or --count");
    return session_show(session, ASK(session, bothy_workspace_fork, args->words[0], &options), print_names);
}

const struct command fork_command = {
    .name = "fork",
    .words = "NAME [NEW]...",
    .summary = "make new workspaces from a copy of one's disk",
    .details = "  bothy fork dev try-a try-b\n"
               "  bothy fork dev --count 20 --snapshot clean\n\n"
               "Prints their names once all are running. If one cannot be made, none is kept. A fork has its\n"
               "origin's settings and services, and none of its processes, snapshots or routes.\n",
    .options =
        (const struct command_option[]){
            { "count", "N", "instead of names: so many, each named after its id (default 1)", 'n' },
            { "snapshot", "SNAP", "copy this snapshot (default the disk as it is now)", 0 },
            TIME_LIMIT_OPTIONS,
            ENV_OPTION,
            LABEL_OPTION,
            { 0 },
        },
    .words_min = 1,
    .words_max = SIZE_MAX,
    .call = make_forks,
    .audience = FOR_A_TENANT,
};
