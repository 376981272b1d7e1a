#include "scheduler/metrics.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/metric.h"
#include "scheduler/saving/saver.h"
#include "scheduler/scheduler.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/member.h"
#include "scheduler/state/state.h"
#include "scheduler/webhook/webhooks.h"

#include <string.h>
#include <sys/param.h>

METRIC(lost_moves, counter, "bothy_workspace_moves_total", "Workspaces that were placed anew.", "reason=\"lost\"")
METRIC(planned_moves, counter, "bothy_workspace_moves_total", "", "reason=\"planned\"")

void metrics_count_step(const Transaction *step) {
    for (size_t i = 0; i < step->n_events; i++)
        if (text_equal(step->events[i]->type, "workspace.moved"))
            metric_add(strstr(step->events[i]->reason, "LOST") ? &lost_moves : &planned_moves, 1);
}

/* `counts` is by the values of that enum, from 1. */
static void write_states(struct buf *out, const char *name, const char *help, const ProtobufCEnumDescriptor *states,
                         const size_t *counts) {
    metrics_write_head(out, "gauge", name, help);
    for (unsigned i = 1; i < states->n_values; i++) {
        scoped(drop_mem) char *word = mem_strdup(strrchr(states->values[i].name, '_') + 1);
        text_lower(word);
        buf_printf(out, "%s{state=\"%s\"} %zu\n", name, word, counts[states->values[i].value]);
    }
}

static void write_nodes(const struct state *state, struct buf *out) {
    size_t counts[BOTHY__V1__NODE_STATE__NODE_STATE_REVOKED + 1] = { 0 }, sandboxes = 0;
    double cpu[2] = { 0 }, memory[2] = { 0 }; /* Reserved, and the most that may be. */
    MAP_FOREACH(entry, &state->tables[KIND_NODE]) {
        const struct node *node = map_get(&state->nodes, entry->key);
        counts[member_state(node)]++;
        if (!node->ready || node->stored->cordoned) continue;
        sandboxes += node->sandbox_load.count;
        cpu[0] += (double)(node->workspace_load.cpu_millicores + node->sandbox_load.cpu_millicores);
        cpu[1] += node->info->cpu_millicores * (double)state->cpu_overcommit_permille / 1000;
        memory[0] += (double)(node->workspace_load.memory_bytes + node->sandbox_load.memory_bytes);
        memory[1] += (double)node->info->memory_bytes * (double)state->memory_overcommit_permille / 1000;
    }
    write_states(out, "bothy_nodes", "Nodes.", &bothy__v1__node_state__descriptor, counts);
    metrics_write_gauge(out, "bothy_sandboxes", "Sandboxes on the nodes that take work.", (double)sandboxes);
    metrics_write_gauge(out, "bothy_cpu_reserved_ratio", "The share of what may be placed that is.",
                        cpu[1] ? cpu[0] / cpu[1] : 1);
    metrics_write_gauge(out, "bothy_memory_reserved_ratio", "The same for memory.",
                        memory[1] ? memory[0] / memory[1] : 1);
}

void metrics_of_scheduler(void *ctx, struct buf *out) {
    const struct scheduler *scheduler = ctx;
    size_t counts[WORKSPACE_STATE(FAILED) + 1] = { 0 };
    MAP_FOREACH(entry, &scheduler->state.names)
        counts[MIN((size_t)lifecycle_standing(entry->value).state, COUNT_OF(counts) - 1)]++;
    write_states(out, "bothy_workspaces", "Workspaces.", &bothy__v1__workspace_state__descriptor, counts);
    write_nodes(&scheduler->state, out);
    metrics_write_gauge(out, "bothy_queued_requests", "Requests that wait for room.", (double)scheduler->queue.count);
    metrics_write_gauge(out, "bothy_builds_running", "Builds that a worker has.", (double)scheduler->jobs.count);
    metrics_write_gauge(out, "bothy_builds_open", "Builds that wait or run.",
                        (double)scheduler->state.open_builds.count);
    metrics_write_gauge(out, "bothy_worker_attends", "1 while there is a worker.", !LIST_EMPTY(&scheduler->workers));
    metrics_write_gauge(out, "bothy_scheduler_can_save", "1 while Redis and the store both answer.",
                        !saver_trouble(scheduler->saver));
    metrics_write_gauge(out, "bothy_webhooks_failing", "Webhooks whose last request failed.",
                        (double)webhooks_count_failing(scheduler->webhooks));
}
