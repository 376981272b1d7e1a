/* A sandbox's life: create, connect, timeout, pause, fork and kill. */
#include "edge/e2b/ask.h"
#include "edge/e2b/metadata.h"

#include <sys/param.h>

#define TIMEOUT_S_DEFAULT 300
#define TIMEOUT_S_MAX (365 * 24 * 3600)
#define FORKS_MAX 20
#define READY_S_MAX 50
#define LOCAL_HOST_MASK "localhost:${PORT}"

#define STATE(name) BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_##name
typedef Bothy__V1__Workspace Workspace;

const char *sandbox_label(const Workspace *workspace) {
    bool is_going = text_equal(workspace->state_reason, "EXPIRED") || text_equal(workspace->state_reason, "DELETING");
    return is_going ? NULL : message_pairs_get(MESSAGE_PAIRS(workspace->labels), workspace->n_labels, SANDBOX_LABEL);
}

bool sandbox_is_paused(const Workspace *workspace) {
    return workspace->state == STATE(ASLEEP) || workspace->state == STATE(STOPPED) ||
           text_equal(workspace->state_reason, "STOPPING");
}

Workspace *sandbox_get(struct ask *ask, const char *id) {
    scoped(drop_message) Bothy__V1__WorkspaceServiceGetResponse *got = ASK(ask, WORKSPACE_GET, "{ss}", "workspace", id);
    if (got && sandbox_label(got->workspace)) return message_clone(got->workspace);
    if (got || ask->err->reason == ERR_WORKSPACE_NOT_FOUND)
        REFUSE(ask, WORKSPACE_NOT_FOUND, "there is no sandbox \"%.80s\"", id);
    return NULL;
}

/* ---- Its timeout ---- */

static int read_timeout(struct ask *ask, uint64_t *ret_s) {
    *ret_s = TIMEOUT_S_DEFAULT;
    if (number_in(ask, ask->body, "timeout", TIMEOUT_S_MAX, ret_s) < 0) return -1;
    *ret_s = MAX(*ret_s, 1);
    return 0;
}

static json_t *limit_json(const char *label, uint64_t timeout_s) {
    const char *step = text_after(label, "sleep")  ? "IDLE_STEP_SLEEP"
                       : text_after(label, "stop") ? "IDLE_STEP_STOP"
                                                   : "IDLE_STEP_EXPIRE";
    return json_pack("{so ss}", "after", seconds_json(timeout_s), "step", step);
}

/* This never comes before the limit. It is for a sandbox that a request has woken from a pause, and so has none. */
static json_t *idle_json(uint64_t timeout_s) {
    return json_pack("{so ss}", "sleep_after", seconds_json(MAX(timeout_s, TIMEOUT_S_DEFAULT)), "stop_after", "0s");
}

static int set_limit(struct ask *ask, const Workspace *workspace, uint64_t timeout_s) {
    return ask_revise(ask, METHOD_WORKSPACE_UPDATE,
                      json_pack("{ss so so}", "workspace", workspace->id, "time_limit",
                                limit_json(sandbox_label(workspace), timeout_s), "idle", idle_json(timeout_s)));
}

static int set_timeout(struct ask *ask) {
    uint64_t timeout_s;
    scoped(drop_message) Workspace *workspace =
        read_timeout(ask, &timeout_s) < 0 ? NULL : sandbox_get(ask, ask->words[0]);
    if (!workspace) return -1;
    if (sandbox_is_paused(workspace))
        return REFUSE(ask, WORKSPACE_NOT_FOUND, "the sandbox is paused; connect to it first");
    return set_limit(ask, workspace, timeout_s) < 0 ? -1 : ask_reply(ask, 204, NULL);
}

/* ---- Reaching it ---- */

static json_t *mint(struct ask *ask, const char *id, const char *name, json_t *methods) {
    scoped(drop_message) Bothy__V1__TokenServiceMintResponse *minted =
        ASK(ask, TOKEN_MINT, "{ss ss so sb}", "workspace", id, "name", name, "methods", methods, "lasting", true);
    return minted ? json_string(minted->secret) : NULL;
}

/* What the SDK needs to use it. Its calls about contexts have only the token for traffic. */
static json_t *hand_over(struct ask *ask, const Workspace *workspace) {
    json_auto_t *daemon =
        mint(ask, workspace->id, "E2B's daemon",
             json_pack("[ssss]", "ProcessService/*", "FileService/*", "CodeService/*", "WorkspaceService/Get"));
    json_t *traffic =
        daemon ? mint(ask, workspace->id, "E2B's traffic",
                      json_pack("[ssss]", "preview", "CodeService/Create", "CodeService/List", "CodeService/Delete"))
               : NULL;
    if (!traffic) return NULL;
    return json_pack("{ss so ss ss ss sO so}", "sandboxID", workspace->id, "templateID", template_of(workspace->image),
                     "clientID", "bothy", "envdVersion", DAEMON_VERSION, "domain",
                     errand_targets(ask->errand)->workspace_domain, "envdAccessToken", daemon, "trafficAccessToken",
                     traffic);
}

json_t *sandbox_traffic(struct ask *ask, const char *id) {
    scoped(drop_message) Bothy__V1__RouteServiceListResponse *page =
        ASK(ask, ROUTE_LIST, "{ss si}", "workspace", id, "page_size", 1);
    if (!page) return NULL;
    const Bothy__V1__Route *every = page->n_routes && page->routes[0]->every_port ? page->routes[0] : NULL;
    return json_pack("{sb ss*}", "allowPublicTraffic", every && every->public_, "maskRequestHost",
                     every && every->host_header == BOTHY__V1__HOST_HEADER__HOST_HEADER_LOCAL ? LOCAL_HOST_MASK : NULL);
}

static json_t *open_up(struct ask *ask, const Workspace *workspace, const json_t *traffic) {
    if (TELL(ask, ROUTE_CREATE, "{ss sb sb ss}", "workspace", workspace->id, "every_port", true, "public",
             !json_is_false(json_object_get(traffic, "allowPublicTraffic")), "host_header",
             text_in(traffic, "maskRequestHost")[0] ? "HOST_HEADER_LOCAL" : "HOST_HEADER_PUBLIC") < 0)
        return NULL;
    return hand_over(ask, workspace);
}

/* If this fails too, its time limit sees to it. */
static void take_back(struct ask *ask, const Workspace *workspace) {
    (void)errand_tell(ask->errand, METHOD_WORKSPACE_DELETE, json_pack("{ss}", "workspace", workspace->id),
                      &(struct err){ 0 });
}

/* ---- Create ---- */

static int check_options(struct ask *ask) {
    const char *mask = text_in(json_object_get(ask->body, "network"), "maskRequestHost");
    if (json_is_object(json_object_get(ask->body, "mcp")))
        return REFUSE(ask, UNIMPLEMENTED,
                      "bothy has no MCP gateway inside sandboxes; leave out `mcp`, and see docs/mcp.md");
    if (json_is_object(json_object_get(ask->body, "iam")))
        return REFUSE(ask, UNIMPLEMENTED,
                      "bothy does not serve `iam`; leave it out, and see identities in docs/secrets.md");
    if (mask[0] && !text_equal(mask, LOCAL_HOST_MASK))
        return REFUSE(ask, UNIMPLEMENTED, "the only `maskRequestHost` that bothy has is " LOCAL_HOST_MASK);
    return 0;
}

static json_t *labels_json(struct ask *ask) {
    json_t *labels = metadata_to_labels(json_object_get(ask->body, "metadata"), ask->err);
    const char *step = !json_is_true(json_object_get(ask->body, "autoPause"))         ? "expire"
                       : json_is_false(json_object_get(ask->body, "autoPauseMemory")) ? "stop"
                                                                                      : "sleep";
    bool resumes = json_is_true(json_object_get(json_object_get(ask->body, "autoResume"), "enabled"));
    if (labels) json_object_set_new(labels, SANDBOX_LABEL, json_sprintf("%s%s", step, resumes ? SANDBOX_RESUMES : ""));
    return labels;
}

static json_t *mounts_json(struct ask *ask) {
    json_auto_t *mounts = json_array();
    const json_t *given = json_object_get(ask->body, "volumeMounts");
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *name = text_in(json_array_get(given, i), "name");
        if (volume_release(ask, name) < 0) return NULL;
        json_array_append_new(mounts,
                              json_pack("{ss ss}", "volume", name, "path", text_in(json_array_get(given, i), "path")));
    }
    return json_incref(mounts);
}

static json_int_t size_of(const Bothy__V1__Image *image, const char *key, uint64_t unit) {
    uint64_t count = 0;
    return text_parse_u64(template_label(image, key), &count) ? (json_int_t)(MIN(count, UINT32_MAX) * unit) : 0;
}

static json_t *command_of(const Bothy__V1__Image *image, const char *key) {
    scoped(buf_free) struct buf text = { 0 };
    return base64_decode(slice_str(template_label(image, key)), &text) && text.len ? json_string(buf_cstr(&text))
                                                                                   : NULL;
}

static int run_start_command(struct ask *ask, const Bothy__V1__Image *image, const char *id) {
    json_auto_t *start = command_of(image, "e2b.start"), *ready = command_of(image, "e2b.ready");
    if (start && TELL(ask, SERVICE_CREATE, "{ss ss s{sO ss} sb}", "workspace", id, "name", "start", "spec", "shell",
                      start, "restart", "RESTART_POLICY_NEVER", "replace", true) < 0)
        return -1;
    if (!ready) return 0;
    scoped(drop_message) Bothy__V1__ProcessServiceRunResponse *ran =
        ASK(ask, PROCESS_RUN, "{ss ss s{sO} so}", "workspace", id, "shell",
            "until (eval \"$READY\") >/dev/null 2>&1; do sleep 0.05; done", "env", "READY", ready, "timeout",
            seconds_json(READY_S_MAX));
    if (!ran || !ran->exit_code) return ran ? 0 : -1;
    return REFUSE(ask, FAILED_PRECONDITION, "the template's ready command did not succeed in %d seconds: %s",
                  READY_S_MAX, json_string_value(ready));
}

static int create(struct ask *ask) {
    uint64_t timeout_s;
    if (read_timeout(ask, &timeout_s) < 0 || check_options(ask) < 0) return -1;
    const char *template = text_in(ask->body, "templateID");
    const json_t *network = json_object_get(ask->body, "network");
    json_auto_t *labels = labels_json(ask);
    scoped(drop_message) Bothy__V1__Image *image = labels ? template_find(ask, template[0] ? template : "base") : NULL;
    json_auto_t *egress =
        image ? network_policy(ask, network, json_object_get(ask->body, "allow_internet_access")) : NULL;
    json_auto_t *mounts = egress ? mounts_json(ask) : NULL;
    if (!mounts) return -1;
    json_int_t memory_bytes = size_of(image, "e2b.memory", MIB)
                                  ?: text_equal(image->name, "e2b-data") ? (json_int_t)GIB
                                                                         : 0;
    scoped(drop_message) Bothy__V1__WorkspaceServiceCreateResponse *made =
        ASK(ask, WORKSPACE_CREATE, "{ss s{sI sI sI} sO* sO sO sO so so}", "image", image->name, "resources",
            "cpu_millicores", size_of(image, "e2b.cpu", 1000), "memory_bytes", memory_bytes, "disk_bytes",
            size_of(image, "e2b.disk", MIB), "env", json_object_get(ask->body, "envVars"), "labels", labels, "egress",
            egress, "mounts", mounts, "time_limit", limit_json(text_in(labels, SANDBOX_LABEL), timeout_s), "idle",
            idle_json(timeout_s));
    if (!made) return -1;
    json_t *sandbox =
        run_start_command(ask, image, made->workspace->id) < 0 ? NULL : open_up(ask, made->workspace, network);
    return sandbox ? ask_reply(ask, 201, sandbox) : (take_back(ask, made->workspace), -1);
}

static int fork_sandbox(struct ask *ask) {
    uint64_t timeout_s, count = 1;
    if (read_timeout(ask, &timeout_s) < 0 || number_in(ask, ask->body, "count", FORKS_MAX, &count) < 0) return -1;
    scoped(drop_message) Workspace *origin = sandbox_get(ask, ask->words[0]);
    json_auto_t *traffic = origin ? sandbox_traffic(ask, origin->id) : NULL, *forks = json_array();
    scoped(drop_message) Bothy__V1__WorkspaceServiceForkResponse *made =
        traffic ? ASK(ask, WORKSPACE_FORK, "{ss si so}", "workspace", origin->id, "count", (int)count, "time_limit",
                      limit_json(sandbox_label(origin), timeout_s))
                : NULL;
    if (!made) return -1;
    for (size_t i = 0; i < made->n_workspaces; i++) {
        const Workspace *fork = made->workspaces[i];
        bool sleeps_early = (uint64_t)fork->idle->sleep_after->seconds < timeout_s;
        json_t *sandbox = sleeps_early && set_limit(ask, fork, timeout_s) < 0 ? NULL : open_up(ask, fork, traffic);
        if (!sandbox) take_back(ask, fork);
        json_array_append_new(forks, sandbox
                                         ? json_pack("{so}", "sandbox", sandbox)
                                         : json_pack("{s{si ss}}", "error", "code", 500, "message", ask->err->text));
    }
    return ask_reply(ask, 201, json_incref(forks));
}

/* ---- Pause, resume and kill ---- */

static int stop(struct ask *ask, const char *id) {
    return TELL(ask, WORKSPACE_STOP, "{ss ss}", "workspace", id, "grace_period", "1s");
}

static int connect_sandbox(struct ask *ask) {
    uint64_t timeout_s;
    scoped(drop_message) Workspace *workspace =
        read_timeout(ask, &timeout_s) < 0 ? NULL : sandbox_get(ask, ask->words[0]);
    if (!workspace) return -1;
    bool was_paused = sandbox_is_paused(workspace), reboots = json_is_false(json_object_get(ask->body, "memory"));
    bool lengthens =
        !workspace->limit_time || timestamp_us(workspace->limit_time) < clock_wall_us() + (int64_t)timeout_s * US_PER_S;
    if ((was_paused && reboots && stop(ask, workspace->id) < 0) ||
        (was_paused && TELL(ask, WORKSPACE_START, "{ss}", "workspace", workspace->id) < 0) ||
        ((was_paused || lengthens) && set_limit(ask, workspace, timeout_s) < 0))
        return -1;
    json_t *sandbox = hand_over(ask, workspace);
    return sandbox ? ask_reply(ask, was_paused ? 201 : 200, sandbox) : -1;
}

/* Its limit goes first, or that could kill it while it is paused. */
static int pause_sandbox(struct ask *ask) {
    scoped(drop_message) Workspace *workspace = sandbox_get(ask, ask->words[0]);
    if (!workspace) return -1;
    bool was_paused = sandbox_is_paused(workspace), keeps_memory = !json_is_false(json_object_get(ask->body, "memory"));
    if (workspace->limit_time &&
        ask_revise(ask, METHOD_WORKSPACE_UPDATE, json_pack("{ss s{}}", "workspace", workspace->id, "time_limit")) < 0)
        return -1;
    if (was_paused) return REFUSE(ask, ALREADY_EXISTS, "the sandbox is paused already");
    if ((keeps_memory ? TELL(ask, WORKSPACE_SLEEP, "{ss}", "workspace", workspace->id) : stop(ask, workspace->id)) < 0)
        return -1;
    return ask_reply(ask, 204, NULL);
}

static int kill_sandbox(struct ask *ask) {
    scoped(drop_message) Workspace *workspace = sandbox_get(ask, ask->words[0]);
    return !workspace || TELL(ask, WORKSPACE_DELETE, "{ss}", "workspace", workspace->id) < 0
               ? -1
               : ask_reply(ask, 204, NULL);
}

int sandbox_health(struct ask *ask) {
    scoped(drop_message) Workspace *workspace = sandbox_get(ask, ask->sandbox);
    if (!workspace) return -1;
    if (sandbox_is_paused(workspace)) return REFUSE(ask, WORKSPACE_NOT_RUNNING, "the sandbox is paused");
    if (workspace->state != STATE(RUNNING)) return REFUSE(ask, WORKSPACE_NOT_RUNNING, "%s", workspace->state_message);
    return ask_reply(ask, 204, NULL);
}

/* Earlier SDKs have no "/v2". */
const struct endpoint sandbox_endpoints[] = {
    { "POST", "/v2/sandboxes", create },
    { "POST", "/sandboxes", create },
    { "POST", "/v2/sandboxes/*/connect", connect_sandbox },
    { "POST", "/sandboxes/*/connect", connect_sandbox },
    { "POST", "/sandboxes/*/timeout", set_timeout },
    { "POST", "/sandboxes/*/pause", pause_sandbox },
    { "POST", "/sandboxes/*/fork", fork_sandbox },
    { "PUT", "/sandboxes/*/network", network_update },
    { "DELETE", "/sandboxes/*", kill_sandbox },
    { 0 },
};
