/* Times a sandbox that runs `true` beside `runc run`, turn and turn about. tools/bench/run sets both up. */
#include "common/base/mem.h"
#include "tools/bench/measure.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#define PAUSE_MS 50
#define SECONDS_MAX 3600
#define TARGET_RATIO (1.0 / 3)

static bool spawn(const char *const *argv) {
    pid_t pid;
    int status;
    return posix_spawnp(&pid, argv[0], NULL, NULL, (char *const *)argv, environ) == 0 &&
           waitpid(pid, &status, 0) == pid && status == 0;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        (void)fputs("usage: bothy-bench-start ROUNDS RUNC_BUNDLE\n", stderr);
        return 2;
    }
    char name[32];
    (void)snprintf(name, sizeof name, "bothy-bench-%d", getpid());
    const char *const nothing[] = { "true", NULL };
    const char *const runc[] = {
        "runc", "--root", argv[2], "run", "--no-new-keyring", "--bundle", argv[2], name, NULL
    };
    struct series series[] = {
        { "SandboxService/Run", measure_sandbox, nothing },
        { "runc run", spawn, runc },
        { "bare fork and exec", spawn, nothing },
    };
    measure_rounds(series, COUNT_OF(series), measure_parse_rounds(argv[1]), PAUSE_MS, SECONDS_MAX);

    size_t failures = measure_print("`true` by", series, COUNT_OF(series));
    return measure_judge(&series[0], &series[1], TARGET_RATIO, failures) ? 0 : 1;
}
