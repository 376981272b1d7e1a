/* Booting a container and shutting it down. Init is asked, and given a bounded time; whatever it answers, the action
 * then ends. */
#include "common/base/clock.h"
#include "common/base/log.h"
#include "nodelet/workspace/workspace.h"

#include "nodelet/egress/environment.h"
#include <sys/param.h>

#define BOOT_WAIT_MS 10000
#define HALT_GRACE_MS 2000
/* After the grace period, for init to kill what is left and say so. */
#define SHUTDOWN_SLACK_MS 2000
/* After that answer, for open calls to pass on how their commands ended. */
#define LAST_WORDS_MS 500
#define LAST_WORDS_LOOK_MS 5
/* Time after a boot for CPU use to show. */
#define SETTLE_MS 3000

typedef Bothy__Internal__V1__InitServiceBootRequest__EnvEntry EnvEntry;

void errand_free(struct errand *errand) {
    call_close(take_ptr(&errand->call), NULL);
    timer_free(take_ptr(&errand->timer));
}

static void finish(struct workspace *workspace) {
    struct errand *errand = &workspace->errand;
    errand_free(errand);
    if (!errand->ends_action) return;
    if (workspace->life.busy == ACTION_BOOT) {
        errand->booted_ms = clock_monotonic_ms();
        workspace->rest.not_before_ms = errand->booted_ms + MIN(workspace->rest.policy.sleep_ms, SETTLE_MS);
    }
    workspace_action_done(workspace, NULL);
}

static bool has_listeners(const struct workspace *workspace) {
    const struct hold *hold;
    LIST_FOREACH(hold, &workspace->holds, link) {
        if (hold->has_called_init) return true;
    }
    return false;
}

static void on_timer(void *ctx) {
    struct workspace *workspace = ctx;
    struct errand *errand = &workspace->errand;
    if (!errand->call && has_listeners(workspace) && clock_monotonic_ms() < errand->deadline_ms)
        return timer_start(errand->timer, LAST_WORDS_LOOK_MS);
    if (errand->call && !lifecycle_is_impatient(workspace->life))
        log_warn("%s: its init did not answer %s in time", workspace->id, method_name(call_method(errand->call)).text);
    finish(workspace);
}

static void ask(struct workspace *workspace, enum method_id method, const void *request, uint64_t wait_ms,
                call_answer_fn *answer) {
    struct errand *errand = &workspace->errand;
    errand_free(errand);
    errand->ends_action = workspace->life.busy != ACTION_NONE;
    errand->deadline_ms = clock_monotonic_ms() + wait_ms;
    errand->timer = timer_new(workspace->set->loop, on_timer, workspace);
    timer_start(errand->timer, wait_ms);
    Pressure pressure = workspace_pressure(workspace);
    CallHeader header = CALL_HEADER_INIT;
    header.pressure = &pressure;
    errand->call = workspace_call_init(workspace, method, &header);
    call_ask(errand->call, request, answer, workspace);
}

void errand_hurry(struct workspace *workspace, uint64_t within_ms) {
    struct errand *errand = &workspace->errand;
    uint64_t deadline_ms = clock_monotonic_ms() + within_ms;
    if (!errand->timer || deadline_ms >= errand->deadline_ms) return;
    errand->deadline_ms = deadline_ms;
    if (errand->call) timer_start(errand->timer, within_ms);
}

static void on_booted(void *ctx, const void *message, const struct err *err) {
    struct workspace *workspace = ctx;
    struct errand *errand = &workspace->errand;
    const Bothy__Internal__V1__InitServiceBootResponse *response = message;
    if (err && workspace->init) log_warn("%s: its services may not have started: %s", workspace->id, err->text);
    errand->has_services = response && response->service_count > 0;
    for (size_t i = 0; response && i < response->n_ports && errand->port_count < BOOT_PORTS_MAX; i++)
        errand->ports[errand->port_count++] = (uint16_t)response->ports[i];
    finish(workspace);
}

static void ask_to_boot(struct workspace *workspace, const struct image *image) {
    const Placement *placement = workspace->placement;
    struct map env = { 0 };
    environment_fill(&env, &image->env, placement, egress_charter(workspace->set->egress, placement));
    scoped(drop_mem) EnvEntry *entries = mem_alloc(env.count, sizeof *entries);
    scoped(drop_mem) EnvEntry **pointers = mem_alloc(env.count, sizeof *pointers);
    Bothy__Internal__V1__InitServiceBootRequest request = BOTHY__INTERNAL__V1__INIT_SERVICE_BOOT_REQUEST__INIT;
    request.cwd = image->workdir;
    request.user = image->user;
    request.env = pointers;
    MAP_FOREACH(variable, &env) {
        EnvEntry *entry = pointers[request.n_env] = &entries[request.n_env];
        bothy__internal__v1__init_service_boot_request__env_entry__init(entry);
        entry->key = variable->key;
        entry->value = variable->value;
        request.n_env++;
    }
    workspace->errand.has_services = workspace->errand.boot_is_due = false;
    workspace->errand.port_count = 0;
    ask(workspace, METHOD_INIT_BOOT, &request, BOOT_WAIT_MS, on_booted);
    map_clear(&env, NULL);
}

static void on_mounted(void *ctx, const struct err *err) {
    struct workspace *workspace = ctx;
    if (workspace->set->closed) return;
    if (err || !workspace->init || lifecycle_is_impatient(workspace->life))
        return workspace_action_done(workspace, err);
    if (workspace->life.sandbox) {
        charge_begin(workspace);
        return workspace_action_done(workspace, NULL);
    }
    struct err failure;
    const struct image *image = images_get(workspace->set->images, workspace->placement->image_digest, &failure);
    if (!image || container_mark_booted(workspace->container, &failure) < 0)
        return workspace_action_done(workspace, &failure);
    charge_begin(workspace);
    /* Its services wait for its secrets. */
    workspace->errand.boot_is_due = workspace_lacks_secrets(workspace);
    workspace->errand.boot_is_due ? workspace_action_done(workspace, NULL) : ask_to_boot(workspace, image);
}

void errand_boot(struct workspace *workspace) {
    if (workspace->placement->n_attachments == 0) return on_mounted(workspace, NULL);
    volumes_apply(workspace->set->volumes, workspace->placement, workspace->container, on_mounted, workspace);
}

void errand_boot_if_due(struct workspace *workspace) {
    struct lifecycle life = workspace->life;
    if (!workspace->errand.boot_is_due || life.container != LIFE_CONTAINER_BOOTED || life.mode != MODE_AWAKE ||
        life.goal != GOAL_RUN || life.stopping || life.busy != ACTION_NONE || workspace_lacks_secrets(workspace))
        return;
    struct err missing;
    const struct image *image = images_get(workspace->set->images, workspace->placement->image_digest, &missing);
    if (image) ask_to_boot(workspace, image);
    workspace->rest.not_before_ms = clock_monotonic_ms() + SETTLE_MS; /* And for clients to come back. */
}

static void on_shut_down(void *ctx, const void *response, const struct err *err) {
    struct workspace *workspace = ctx;
    struct errand *errand = &workspace->errand;
    if (err && workspace->init) log_warn("%s: its processes are killed without notice: %s", workspace->id, err->text);
    call_close(take_ptr(&errand->call), NULL);
    errand->deadline_ms = err ? 0 : clock_monotonic_ms() + LAST_WORDS_MS;
    on_timer(workspace);
}

void errand_shut_down(struct workspace *workspace) {
    Bothy__Internal__V1__InitServiceShutdownRequest request = BOTHY__INTERNAL__V1__INIT_SERVICE_SHUTDOWN_REQUEST__INIT;
    request.grace_ms = moving_has_halted(workspace)        ? HOLD_GRACE_MS_DEFAULT
                       : workspace->life.goal == GOAL_HALT ? HALT_GRACE_MS
                                                           : (uint32_t)workspace->rest.grace_ms;
    ask(workspace, METHOD_INIT_SHUTDOWN, &request, request.grace_ms + SHUTDOWN_SLACK_MS, on_shut_down);
}
