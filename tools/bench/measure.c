#include "tools/bench/measure.h"

#include "common/base/clock.h"
#include "common/base/mem.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/wait.h>

#define WARM_UP_ROUNDS_MAX 10

struct bothy *measure_client(void) {
    static _Thread_local struct bothy *client;
    struct bothy_error error;
    if (client || (client = bothy_open(NULL, &error))) return client;
    (void)fprintf(stderr, "%s\n", error.message);
    exit(2);
}

size_t measure_parse_rounds(const char *text) {
    uint64_t rounds;
    if (text_parse_u64(text, &rounds) && rounds >= 1 && rounds <= MEASURE_ROUNDS_MAX) return rounds;
    (void)fprintf(stderr, "\"%s\" is no number of rounds; give 1 to %d\n", text, MEASURE_ROUNDS_MAX);
    exit(2);
}

bool measure_made(const void *result, const struct bothy_error *error) {
    if (!result) (void)fprintf(stderr, "%s\n", error->message);
    bothy_free(result);
    return result;
}

static bool succeeded(const struct bothy_result *result, const struct bothy_error *error) {
    bool failed = result && result->exit_code != 0;
    if (failed) (void)fprintf(stderr, "exit status %d: %s\n", result->exit_code, result->stderr_data);
    return measure_made(result, error) && !failed;
}

bool measure_command(const char *const *argv) {
    struct bothy_error error;
    return succeeded(
        bothy_process_run(measure_client(), MEASURE_WORKSPACE, BOTHY_OPTIONS(bothy_command, .argv = argv), &error),
        &error);
}

static bool run_sandbox(const char *const *argv, const struct bothy_egress_policy *egress, uint64_t disk_bytes) {
    const struct bothy_container *limits =
        BOTHY_OPTIONS(bothy_container, .egress = egress, .cpu_millicores = 1000, .memory_bytes = 512 * MIB,
                      .processes = 1024, .disk_bytes = disk_bytes);
    struct bothy_error error;
    return succeeded(bothy_sandbox_run(measure_client(), BOTHY_OPTIONS(bothy_sandbox, .container = limits),
                                       BOTHY_OPTIONS(bothy_command, .argv = argv), &error),
                     &error);
}

bool measure_sandbox(const char *const *argv) { return run_sandbox(argv, NULL, 0); }

bool measure_sandbox_with(const char *const *argv, const struct bothy_egress_policy *egress) {
    return run_sandbox(argv, egress, 0);
}

bool measure_sandbox_unforeseen(const char *const *argv) {
    static uint64_t disk_bytes = GIB;
    return run_sandbox(argv, NULL, disk_bytes += MIB);
}

bool measure_ends_well(pid_t pid) {
    int status;
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

bool measure_local(const char *const *argv) {
    pid_t pid = fork();
    if (pid == 0) {
        execvp(argv[0], (char *const *)argv);
        _exit(127);
    }
    return measure_ends_well(pid);
}

bool measure_runc(const char *const *argv) {
    scoped(drop_mem) char *name = mem_printf("bothy-bench-%d", getpid());
    const char *words[] = { "runc", "--root", argv[0], "run", "--no-new-keyring", "--bundle", argv[0], name, NULL };
    pid_t pid;
    return posix_spawnp(&pid, words[0], NULL, NULL, (char *const *)words, environ) == 0 && measure_ends_well(pid);
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void measure_sort(struct series *series) { qsort(series->ms, series->count, sizeof *series->ms, compare); }

void measure_rounds(struct series *series, size_t series_count, size_t rounds, unsigned pause_ms,
                    unsigned seconds_max) {
    struct series *const end = series + series_count;
    uint64_t deadline_ms = clock_monotonic_ms() + 1000ULL * seconds_max;
    for (struct series *each = series; each < end; each++) each->ms = mem_alloc(rounds, sizeof(double));
    size_t warm_up = MIN(WARM_UP_ROUNDS_MAX, rounds / 10 + 1);
    for (size_t round = 0; round < warm_up + rounds && clock_monotonic_ms() < deadline_ms; round++) {
        for (struct series *each = series; each < end; each++) {
            bool prepared = !each->prepare || each->prepare();
            (void)usleep(pause_ms * 1000);
            uint64_t start_us = clock_monotonic_us();
            if (!prepared || !each->run(each->argv))
                each->failures++;
            else if (round >= warm_up)
                each->ms[each->count++] = (double)(clock_monotonic_us() - start_us) / 1000;
        }
    }
    for (struct series *each = series; each < end; each++) measure_sort(each);
}

double measure_percentile(const struct series *series, size_t percent) {
    return series->count ? series->ms[(series->count * percent + 99) / 100 - 1] : 0;
}

size_t measure_print(const char *title, const struct series *series, size_t series_count) {
    size_t failures = 0;
    printf("\n%-28s %10s %10s %6s %9s\n", title, "median ms", "p99 ms", "runs", "failures");
    for (const struct series *each = series; each < series + series_count; each++) {
        printf("%-28s %10.2f %10.2f %6zu %9zu\n", each->name, measure_percentile(each, 50),
               measure_percentile(each, 99), each->count, each->failures);
        failures += each->failures;
    }
    return failures;
}

static int digits(double figure) { return figure >= 1000 ? 5 : 3; }

bool measure_verdict(const char *what, double figure, double target, size_t failures) {
    bool met = failures == 0 && figure <= target;
    printf("%s\t%-62s\t%.*g\tat most\t%.*g", met ? "met" : "MISSED", what, digits(figure), figure, digits(target),
           target);
    if (failures) printf("\t%zu failed", failures);
    printf("\n");
    return met;
}

double measure_median(const struct series *series) { return measure_percentile(series, 50); }
