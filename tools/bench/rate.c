/* Runs `true` over and over, and prints one line of JSON: how many, in how long, and their times. sustain.py uses it.
 */
#include "common/base/clock.h"
#include "common/base/mem.h"
#include "tools/bench/measure.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#define AT_ONCE_MAX 64

static struct series series;
static size_t count_max, pause_ms;
static uint64_t end_us;
static atomic_size_t begun, done, failures;

static void *repeat(void *unused) {
    for (uint64_t start_us; (start_us = clock_monotonic_us()) < end_us && begun++ < count_max;) {
        if (series.run(series.argv))
            series.ms[done++] = (double)(clock_monotonic_us() - start_us) / 1000;
        else
            failures++;
        if (pause_ms) (void)usleep(pause_ms * 1000);
    }
    return NULL;
}

int main(int argc, char **argv) {
    size_t at_once = argc == 5 || argc == 6 ? measure_parse_rounds(argv[3]) : 0;
    if (!at_once || at_once > AT_ONCE_MAX) {
        (void)fputs("usage: bothy-bench-rate MOST SECONDS AT_ONCE sandbox|exec|RUNC_BUNDLE [PAUSE_MS]\n", stderr);
        return 2;
    }
    static const char *const nothing[] = { "true", NULL };
    bool is_runc = argv[4][0] == '/';
    series.run = is_runc ? measure_runc : strcmp(argv[4], "exec") == 0 ? measure_command : measure_sandbox;
    series.argv = is_runc ? (const char *const *)argv + 4 : nothing;
    series.ms = mem_alloc(count_max = measure_parse_rounds(argv[1]), sizeof(double));
    pause_ms = argc == 6 ? measure_parse_rounds(argv[5]) : 0;
    end_us = clock_monotonic_us() + measure_parse_rounds(argv[2]) * US_PER_S;
    pthread_t threads[AT_ONCE_MAX];
    for (size_t i = 0; i < at_once; i++)
        if (pthread_create(&threads[i], NULL, repeat, NULL)) return 2;
    for (size_t i = 0; i < at_once; i++) (void)pthread_join(threads[i], NULL);
    series.count = done;
    measure_sort(&series);
    printf("{\"count\": %zu, \"failures\": %zu, \"median_ms\": %.2f, \"p99_ms\": %.2f}\n", series.count,
           (size_t)failures, measure_percentile(&series, 50), measure_percentile(&series, 99));
    return 0;
}
