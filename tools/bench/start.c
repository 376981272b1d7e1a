/* Times a sandbox that runs `true` beside `runc run`, turn and turn about. tools/bench/run sets both up. */
#include "common/base/mem.h"
#include "tools/bench/measure.h"

#include <stdio.h>

#define PAUSE_MS 50
#define SECONDS_MAX 3600
#define TARGET_READY 0.1
#define TARGET_UNFORESEEN 0.2

int main(int argc, char **argv) {
    if (argc != 3) {
        (void)fputs("usage: bothy-bench-start ROUNDS RUNC_BUNDLE\n", stderr);
        return 2;
    }
    const char *const nothing[] = { "true", NULL };
    struct series series[] = {
        { "a sandbox", measure_sandbox, nothing },
        { "a sandbox, with none ready", measure_sandbox_unforeseen, nothing },
        { "runc run", measure_runc, (const char *const *)argv + 2 },
        { "bare fork and exec", measure_local, nothing },
    };
    measure_rounds(series, COUNT_OF(series), measure_parse_rounds(argv[1]), PAUSE_MS, SECONDS_MAX);
    size_t failures = measure_print("`true` by", series, COUNT_OF(series));
    double runc_ms = measure_median(&series[2]);
    bool met = measure_verdict("A sandbox, over runc", measure_median(&series[0]) / runc_ms, TARGET_READY, failures);
    met &= measure_verdict("A sandbox with none ready, over runc", measure_median(&series[1]) / runc_ms,
                           TARGET_UNFORESEEN, failures);
    return !met;
}
