/* Times `true` in a running workspace beside a local fork and exec, turn and turn about. */
#include "common/base/mem.h"
#include "tools/bench/measure.h"

#include <stdio.h>

#define PAUSE_MS 5
#define SECONDS_MAX 3600
#define TARGET_RATIO 2.0

int main(int argc, char **argv) {
    if (argc != 2) {
        (void)fputs("usage: bothy-bench-exec ROUNDS\n", stderr);
        return 2;
    }
    const char *const nothing[] = { "true", NULL };
    static struct series series[] = { { "ProcessService/Run", measure_command }, { "fork and exec", measure_local } };
    series[0].argv = series[1].argv = nothing;
    measure_rounds(series, COUNT_OF(series), measure_parse_rounds(argv[1]), PAUSE_MS, SECONDS_MAX);
    size_t failures = measure_print("`true` by", series, COUNT_OF(series));
    double ratio = measure_median(&series[0]) / measure_median(&series[1]);
    return !measure_verdict("An exec, over a local fork and exec", ratio, TARGET_RATIO, failures);
}
