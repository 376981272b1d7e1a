/* Metrics, in Prometheus's text format. docs/monitoring.md lists them. Threads: any, except where it says. */
#pragma once

#include "common/base/buf.h"

struct metric {
    const char *type, *name, *help;
    const char *label; /* Like `reason="full"`, or NULL. Metrics that share a name are defined one after the other. */
    _Atomic int64_t value;
    struct metric *next;
};

/* Defines a static one: METRIC(moves, counter, "bothy_moves_total", "Workspaces that have moved.") */
#define METRIC(variable, kind, ...) \
    static struct metric variable = { #kind, __VA_ARGS__ }; \
    __attribute__((constructor)) static void enrol_##variable(void) { metric_enrol(&(variable)); }
void metric_enrol(struct metric *metric);

static inline void metric_add(struct metric *metric, int64_t amount) { metric->value += amount; }
static inline void metric_set(struct metric *metric, int64_t value) { metric->value = value; }

/* For what is cheaper to work out when asked. It runs on the main loop, and sets metrics or appends its own. */
struct metrics_source {
    void (*write)(void *ctx, struct buf *out);
    void *ctx;
    struct metrics_source *next;
};
void metrics_add_source(struct metrics_source *source);    /* Borrowed. These three are for the main thread. */
void metrics_remove_source(struct metrics_source *source); /* Harmless if it was never added. */
void metrics_write(struct buf *out);

void metrics_write_head(struct buf *out, const char *type, const char *name, const char *help);
void metrics_write_gauge(struct buf *out, const char *name, const char *help, double value);
