/* Unpacks and compiles a tree of sources in a workspace, and on the host with the same image's programs. */
#include "common/base/mem.h"
#include "tools/bench/measure.h"

#include <stdio.h>

#define PAUSE_MS 1000
#define SECONDS_MAX 3600
#define TARGET_RATIO 1.1

int main(int argc, char **argv) {
    if (argc < 4) {
        (void)fputs("usage: bothy-bench-compile ROUNDS SCRIPT COMMAND_THAT_RUNS_IT_ON_THE_HOST...\n", stderr);
        return 2;
    }
    struct series series[] = { { "a workspace", measure_command, (const char *[]){ "sh", "-ec", argv[2], NULL } },
                               { "the host", measure_local, (const char *const *)argv + 3 } };
    measure_rounds(series, COUNT_OF(series), measure_parse_rounds(argv[1]), PAUSE_MS, SECONDS_MAX);
    size_t failures = measure_print("Unpacking and compiling, in", series, COUNT_OF(series));
    double ratio = measure_median(&series[0]) / measure_median(&series[1]);
    return !measure_verdict("Unpacking and compiling, over the host", ratio, TARGET_RATIO, failures);
}
