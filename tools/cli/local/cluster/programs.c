#include "tools/cli/local/cluster/programs.h"

#include "common/base/mem.h"
#include "tools/cli/local/machine/process.h"

#include <assert.h>
#include <stdio.h>

#define HALT_S 300

static const struct {
    const char *name, *executable, *package;
    uid_t uid;
} kinds[PROGRAM_KINDS] = {
    [PROGRAM_REDIS] = { "redis", "redis-server", "redis-server", CONTROL_UID },
    [PROGRAM_SCHEDULER] = { "scheduler", "bothy-scheduler", NULL, CONTROL_UID },
    [PROGRAM_BILLING] = { "billing", "bothy-billing", NULL, CONTROL_UID },
    [PROGRAM_GATEWAY] = { "gateway", "bothy-gateway", NULL, GATEWAY_UID },
    [PROGRAM_NODELET] = { "nodelet", "bothy-nodelet", NULL, 0 },
    [PROGRAM_EDGE] = { "edge", "bothy-edge", NULL, EDGE_UID },
    [PROGRAM_WORKER] = { "worker", "bothy-worker", NULL, WORKER_UID },
};

#define format_into(array, ...) (void)snprintf(array, sizeof(array), __VA_ARGS__)

static struct program describe(enum program_kind kind, unsigned node) {
    struct program program = { .kind = kind, .name = kinds[kind].name, .uid = kinds[kind].uid };
    if (node) format_into(program.node, "n%u", node);
    format_into(program.label, "%s%s%s", program.name, node ? "-" : "", program.node);
    format_into(program.config, "config/%s.%s", program.label, kind == PROGRAM_REDIS ? "conf" : "yaml");
    format_into(program.log, "logs/%s.log", program.label);
    format_into(program.lock, "run/%s.lock", program.label);
    format_into(program.key, "secrets/%s.key", program.label);
    return program;
}

struct programs programs_of(const struct cluster_settings *settings) {
    assert(settings->nodes <= NODES_MAX);
    struct programs programs = { 0 };
    for (enum program_kind kind = 0; kind < PROGRAM_KINDS; kind++) {
        bool per_node = kind == PROGRAM_GATEWAY || kind == PROGRAM_NODELET;
        if (!per_node) programs.items[programs.count++] = describe(kind, 0);
        for (unsigned node = 1; per_node && node <= settings->nodes; node++)
            programs.items[programs.count++] = describe(kind, node);
    }
    return programs;
}

char *program_find(const struct program *program, struct err *err) {
    return process_find(kinds[program->kind].executable, kinds[program->kind].package, err);
}

int programs_stop(const struct cluster_settings *settings, struct err *err) {
    if (process_stop(SUPERVISOR_LOCK, (PROGRAM_KINDS + 1) * PROGRAM_STOP_S, err) < 0) return -1;
    struct programs programs = programs_of(settings);
    for (size_t i = programs.count; i-- > 0;)
        if (process_stop(programs.items[i].lock, PROGRAM_STOP_S, err) < 0) return -1;
    return 0;
}

/* A nodelet's lock file is there from its start until its halt. Without one there is nothing to end, and there may be
 * no config: not yet, or no longer, if a purge was cut short. */
static int halt_node(const struct program *nodelet, struct err *err) {
    if (access(nodelet->lock, F_OK) < 0) return 0;
    scoped(drop_mem) char *path = program_find(nodelet, err);
    if (!path || process_check((const char *[]){ path, "--halt", "--config", nodelet->config, NULL }, HALT_S, err) < 0)
        return err_wrap(err, "cannot end the containers of node %s", nodelet->node);
    (void)unlink(nodelet->lock);
    return 0;
}

bool programs_may_have_containers(const struct cluster_settings *settings) {
    struct programs programs = programs_of(settings);
    for (size_t i = 0; i < programs.count; i++)
        if (programs.items[i].kind == PROGRAM_NODELET && access(programs.items[i].lock, F_OK) == 0) return true;
    return false;
}

int programs_halt(const struct cluster_settings *settings, struct err *err) {
    if (programs_stop(settings, err) < 0) return -1;
    struct programs programs = programs_of(settings);
    int rc = 0;
    for (size_t i = 0; i < programs.count; i++)
        if (programs.items[i].kind == PROGRAM_NODELET && halt_node(&programs.items[i], err) < 0) rc = -1;
    return rc;
}
