#include "proto/observe.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/metric.h"
#include "proto/tree/chunk.h"

#include <inttypes.h>
#include <stdio.h>

#define CODE_COUNT (CODE_UNAUTHENTICATED + 1)

static const uint64_t bounds_ms[] = { 1, 5, 25, 100, 500, 2500, 10000, 60000 };

static struct {
    _Atomic uint64_t codes[CODE_COUNT], buckets[COUNT_OF(bounds_ms) + 1], total_us;
} tallies[METHOD_COUNT];

static void write_durations(struct buf *out, enum method_id id) {
    struct method_path name = method_name(method_get(id));
    uint64_t count = 0;
    for (size_t i = 0; i <= COUNT_OF(bounds_ms); i++) count += tallies[id].buckets[i];
    if (!count) return;
    count = 0;
    for (size_t i = 0; i <= COUNT_OF(bounds_ms); i++) {
        buf_printf(out, "bothy_call_duration_seconds_bucket{method=\"%s\",le=\"", name.text);
        i < COUNT_OF(bounds_ms) ? buf_printf(out, "%g", (double)bounds_ms[i] / 1000) : buf_printf(out, "+Inf");
        buf_printf(out, "\"} %" PRIu64 "\n", count += tallies[id].buckets[i]);
    }
    buf_printf(out, "bothy_call_duration_seconds_sum{method=\"%s\"} %.6f\n", name.text,
               (double)tallies[id].total_us / US_PER_S);
    buf_printf(out, "bothy_call_duration_seconds_count{method=\"%s\"} %" PRIu64 "\n", name.text, count);
}

static void write_metrics(void *ctx, struct buf *out) {
    metrics_write_head(out, "counter", "bothy_calls_total", "Calls that this program has answered.");
    for (enum method_id id = 0; id < METHOD_COUNT; id++)
        for (enum err_code code = 0; code < CODE_COUNT; code++)
            if (tallies[id].codes[code])
                buf_printf(out, "bothy_calls_total{method=\"%s\",code=\"%s\"} %" PRIu64 "\n",
                           method_name(method_get(id)).text, code ? err_code_name(code) : "ok",
                           tallies[id].codes[code]);
    metrics_write_head(out, "histogram", "bothy_call_duration_seconds", "How long its unary calls took.");
    for (enum method_id id = 0; id < METHOD_COUNT; id++) write_durations(out, id);
}

__attribute__((constructor)) static void enrol(void) {
    static struct metrics_source source = { write_metrics };
    metrics_add_source(&source);
}

static void count(const struct method *method, enum err_code code, uint64_t duration_us) {
    tallies[method->id].codes[code]++;
    if (method->shape != SHAPE_UNARY) return;
    size_t bucket = 0;
    while (bucket < COUNT_OF(bounds_ms) && duration_us > bounds_ms[bucket] * 1000) bucket++;
    tallies[method->id].buckets[bucket]++;
    tallies[method->id].total_us += duration_us;
}

/* A stranger's request has no token, and is not worth a line. A sentence may hold what a tenant sent, so only that of a
 * fault of our own is logged. */
void observe_call(const struct method *method, const CallHeader *header, const struct err *err, uint64_t duration_us) {
    enum err_code code = err ? err_code(err->reason) : CODE_OK;
    count(method, code, duration_us);
    if (!header->request_id[0] || !header->token_id[0] || (!err && method->effect == EFFECT_READS)) return;
    bool is_ours = code == CODE_INTERNAL || code == CODE_DATA_LOSS;
    char duration[24];
    (void)snprintf(duration, sizeof duration, "%.1f", (double)duration_us / 1000);
    const char *fields[] = { "request_id",
                             header->request_id,
                             "tenant",
                             header->tenant,
                             "workspace_id",
                             header->grant ? header->grant->id : header->workspace_id,
                             "result",
                             err ? err_reason_name(err->reason) : "OK",
                             "duration_ms",
                             duration,
                             "cause",
                             is_ours ? err->text : "",
                             NULL };
    log_write(is_ours ? "warn" : "info", fields, "%s", method_name(method).text);
}
