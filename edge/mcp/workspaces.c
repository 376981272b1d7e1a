/* The tools for workspaces as wholes. */
#include "common/base/clock.h"
#include "edge/mcp/tool.h"

#include <sys/param.h>

#define LISTED_MAX 100

static void say_workspace(struct use *use, const Bothy__V1__Workspace *workspace) {
    if (!workspace) return;
    SAY(use, "%s is ", workspace->name);
    say_word(use, &bothy__v1__workspace_state__descriptor, (int)workspace->state);
    SAY(use, ", in the project %s, on the image %s.\n", workspace->project, workspace->image);
}

static int create(struct use *use) {
    json_t *resources =
        json_pack("{sI}", "memory_bytes", (json_int_t)(MIN(use_number(use, "memory_mib", 0), UINT32_MAX) * MIB));
    json_t *egress = ARGUMENT(use, "allow_hosts") ? json_pack("{sO}", "allow", ARGUMENT(use, "allow_hosts")) : NULL;
    scoped(drop_message) Bothy__V1__WorkspaceServiceCreateResponse *made =
        ASK(use, WORKSPACE_CREATE, "{ss sO* sO* so so*}", "name", use->workspace, "image", ARGUMENT(use, "image"),
            "project", ARGUMENT(use, "project"), "resources", resources, "egress", egress);
    if (!made) return -1;
    say_workspace(use, made->workspace);
    if (!made->created) SAY(use, "It was there already, with its files.\n");
    return 0;
}

static int list(struct use *use) {
    scoped(drop_message) Bothy__V1__WorkspaceServiceListResponse *page =
        ASK(use, WORKSPACE_LIST, "{sO* si}", "project", ARGUMENT(use, "project"), "page_size", LISTED_MAX);
    if (!page) return -1;
    for (size_t i = 0; i < page->n_workspaces; i++) say_workspace(use, page->workspaces[i]);
    SAY(use, "%s",
        page->next_page_token[0] ? "[There are more; give a project.]\n"
        : page->n_workspaces     ? ""
                                 : "There are none.\n");
    return 0;
}

/* What the token may not see is left out. */
#define LOOK(use, method, ...) (errand_may((use)->errand, METHOD_##method) ? ASK(use, method, __VA_ARGS__) : NULL)

static int get(struct use *use) {
    const char *name = use->workspace;
    scoped(drop_message) Bothy__V1__WorkspaceServiceGetResponse *got =
        ASK(use, WORKSPACE_GET, "{ss}", "workspace", name);
    if (!got || !got->workspace) return -1;
    say_workspace(use, got->workspace);
    const Bothy__V1__EgressPolicy *egress = got->workspace->egress;
    for (size_t i = 0; egress && i < egress->n_allow && i < LISTED_MAX; i++)
        SAY(use, "It may reach %s\n", egress->allow[i]);
    scoped(drop_message) Bothy__V1__ServiceServiceListResponse *services =
        LOOK(use, SERVICE_LIST, "{ss}", "workspace", name);
    for (size_t i = 0; services && i < services->n_services; i++) {
        SAY(use, "The service %s is ", services->services[i]->name);
        say_word(use, &bothy__v1__service_state__descriptor, (int)services->services[i]->state);
        SAY(use, "\n");
    }
    scoped(drop_message) Bothy__V1__RouteServiceListResponse *routes = LOOK(use, ROUTE_LIST, "{ss}", "workspace", name);
    for (size_t i = 0; routes && i < routes->n_routes; i++)
        SAY(use, "Port %u is at %s\n", routes->routes[i]->port, routes->routes[i]->url);
    scoped(drop_message) Bothy__V1__SnapshotServiceListResponse *snapshots =
        LOOK(use, SNAPSHOT_LIST, "{ss}", "workspace", name);
    for (size_t i = 0; snapshots && i < snapshots->n_snapshots; i++)
        SAY(use, "It has the snapshot %s\n", snapshots->snapshots[i]->name);
    scoped(drop_message) Bothy__V1__UsageServiceGetCostResponse *usage =
        LOOK(use, USAGE_GET_COST, "{ss}", "workspace", got->workspace->id);
    if (usage && usage->cost) SAY(use, "It has cost %s %s this month.\n", usage->cost->amount, usage->cost->currency);
    return 0;
}

static int done(struct use *use, int rc) {
    if (rc == 0) SAY(use, "Done.\n");
    return rc;
}

static int delete_one(struct use *use) {
    return done(use, TELL(use, WORKSPACE_DELETE, "{ss}", "workspace", use->workspace));
}

static int allow_hosts(struct use *use) {
    return done(use, TELL(use, EGRESS_UPDATE, "{ss s{sO} ss}", "workspace", use->workspace, "policy", "allow",
                          ARGUMENT(use, "hosts"), "change", "EGRESS_CHANGE_ADD"));
}

static int snapshot(struct use *use) {
    return done(use,
                TELL(use, SNAPSHOT_CREATE, "{ss sO}", "workspace", use->workspace, "name", ARGUMENT(use, "snapshot")));
}

static int restore(struct use *use) {
    return done(use, TELL(use, SNAPSHOT_RESTORE, "{ss sO}", "workspace", use->workspace, "snapshot",
                          ARGUMENT(use, "snapshot")));
}

static int fork_one(struct use *use) {
    scoped(drop_message) Bothy__V1__WorkspaceServiceForkResponse *made =
        ASK(use, WORKSPACE_FORK, "{ss s[O] sO*}", "workspace", use->workspace, "names", ARGUMENT(use, "new_name"),
            "snapshot", ARGUMENT(use, "snapshot"));
    for (size_t i = 0; made && i < made->n_workspaces; i++) say_workspace(use, made->workspaces[i]);
    return made ? 0 : -1;
}

static int share_link(struct use *use) {
    scoped(drop_message) Bothy__V1__ShareServiceCreateResponse *made =
        ASK(use, SHARE_CREATE, "{ss sO sO* so*}", "workspace", use->workspace, "port", ARGUMENT(use, "port"), "path",
            ARGUMENT(use, "path"), "lifetime", use_duration(use, "minutes", 60));
    if (made && made->share)
        SAY(use, "%s\nWhoever has it can open the app, until %s.\n", made->share->url,
            clock_format(timestamp_us(made->share->expire_time)).text);
    return made ? 0 : -1;
}

/* clang-format off */
#define HOSTS "Such as api.example.com or *.example.com; or the presets pypi, npm, apt and github."

const struct tool workspace_tools[] = {
    { "create_workspace",
      "Makes a Linux workspace whose files last, in well under a second. If that name is taken by one like it, gives "
      "that one.",
      PARAMETERS({ "workspace", TAKES_TEXT, "Its name: letters, digits and hyphens.", true },
                 { "allow_hosts", TAKES_TEXTS, "What it may reach. Default nothing. " HOSTS },
                 { "memory_mib", TAKES_NUMBER, "Default 512." },
                 { "image", TAKES_TEXT, "Default Debian, with Python, Node, git and a C compiler. `data` adds pandas and matplotlib." },
                 { "project", TAKES_TEXT, "What it is grouped and charged under." }),
      METHOD_WORKSPACE_CREATE, ONLY_ADDS, create },
    { "list_workspaces", "Lists the workspaces, and their states.",
      PARAMETERS({ "project", TAKES_TEXT, "Only this project's." }),
      METHOD_WORKSPACE_LIST, ONLY_READS, list },
    { "get_workspace", "Gives a workspace's state, allowed hosts, services, URLs, snapshots and cost.",
      PARAMETERS(WORKSPACE_PARAMETER),
      METHOD_WORKSPACE_GET, ONLY_READS, get },
    { "allow_hosts", "Lets a workspace reach more of the network, at once.",
      PARAMETERS(WORKSPACE_PARAMETER, { "hosts", TAKES_TEXTS, HOSTS, true }),
      METHOD_EGRESS_UPDATE, ONLY_ADDS, allow_hosts },
    { "share_link", "Gives a link by which a person with no account can open a private URL, for a while.",
      PARAMETERS(WORKSPACE_PARAMETER,
                 { "port", TAKES_NUMBER, "As it was given to start_service.", true },
                 { "path", TAKES_TEXT, "The page that it opens. Default /." },
                 { "minutes", TAKES_NUMBER, "How long it works." }),
      METHOD_SHARE_CREATE, ONLY_ADDS, share_link },
    { "snapshot", "Saves a workspace's whole disk as it is now, to restore or fork later. Its processes go on.",
      PARAMETERS(WORKSPACE_PARAMETER, { "snapshot", TAKES_TEXT, "A new name.", true }),
      METHOD_SNAPSHOT_CREATE, ONLY_ADDS, snapshot },
    { "restore",
      "Puts a workspace's disk back as it was at a snapshot. All later changes are lost, and its services start again.",
      PARAMETERS(WORKSPACE_PARAMETER, { "snapshot", TAKES_TEXT, "Its name.", true }),
      METHOD_SNAPSHOT_RESTORE, MAY_DESTROY, restore },
    { "fork_workspace", "Makes a new workspace with a copy of another's disk and services, to try something apart.",
      PARAMETERS(WORKSPACE_PARAMETER,
                 { "new_name", TAKES_TEXT, "The copy's name.", true },
                 { "snapshot", TAKES_TEXT, "Default the disk as it is now." }),
      METHOD_WORKSPACE_FORK, ONLY_ADDS, fork_one },
    { "delete_workspace", "Deletes a workspace for good, with its files, snapshots and URLs.",
      PARAMETERS(WORKSPACE_PARAMETER),
      METHOD_WORKSPACE_DELETE, MAY_DESTROY, delete_one },
    { 0 },
};
/* clang-format on */
