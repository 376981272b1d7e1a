#include "common/metric.h"

#include "common/base/text.h"

#include <inttypes.h>

static struct metric *metrics, **metrics_end = &metrics;
static struct metrics_source *sources;

void metric_enrol(struct metric *metric) {
    *metrics_end = metric;
    metrics_end = &metric->next;
}

void metrics_add_source(struct metrics_source *source) {
    source->next = sources;
    sources = source;
}

void metrics_remove_source(struct metrics_source *source) {
    for (struct metrics_source **at = &sources; *at; at = &(*at)->next) {
        if (*at != source) continue;
        *at = source->next;
        return;
    }
}

void metrics_write_head(struct buf *out, const char *type, const char *name, const char *help) {
    buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metrics_write_gauge(struct buf *out, const char *name, const char *help, double value) {
    metrics_write_head(out, "gauge", name, help);
    buf_printf(out, "%s %.15g\n", name, value);
}

void metrics_write(struct buf *out) {
    for (const struct metrics_source *source = sources; source; source = source->next) source->write(source->ctx, out);
    const char *last = "";
    for (const struct metric *metric = metrics; metric; last = metric->name, metric = metric->next) {
        if (!text_equal(last, metric->name)) metrics_write_head(out, metric->type, metric->name, metric->help);
        buf_printf(out, metric->label ? "%s{%s}" : "%s%s", metric->name, metric->label ?: "");
        buf_printf(out, " %" PRId64 "\n", metric->value);
    }
}
