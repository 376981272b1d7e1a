/* Times a sandbox that runs `true` with an egress policy beside one without, turn and turn about. */
#include "common/base/mem.h"
#include "tools/bench/measure.h"

#include <stdio.h>

#define PAUSE_MS 50
#define SECONDS_MAX 3600
#define TARGET_RATIO 1.2

static bool run_with_policy(const char *const *argv) {
    static const char *const allow[] = { "pypi", "npm", "apt", "github", "*.example.com:443", "203.0.113.0/24", NULL };
    static const char *const deny[] = { "private.example.com", NULL }, *const secrets[] = { "bench", NULL };
    return measure_sandbox_with(argv,
                                BOTHY_OPTIONS(bothy_egress_policy, .allow = allow, .deny = deny, .secrets = secrets));
}

int main(int argc, char **argv) {
    if (argc != 2) {
        (void)fputs("usage: bothy-bench-policy ROUNDS\n", stderr);
        return 2;
    }
    const char *const nothing[] = { "true", NULL };
    struct series series[] = {
        { "a sandbox with a policy", run_with_policy, nothing },
        { "one without", measure_sandbox, nothing },
    };
    measure_rounds(series, COUNT_OF(series), measure_parse_rounds(argv[1]), PAUSE_MS, SECONDS_MAX);

    size_t failures = measure_print("`true` in", series, COUNT_OF(series));
    double ratio = measure_median(&series[0]) / measure_median(&series[1]);
    return !measure_verdict("A sandbox with an egress policy, over one without", ratio, TARGET_RATIO, failures);
}
