/* What the benchmarks share: a client, timed runs, and their percentiles. */
#pragma once

#include <bothy.h>
#include <sys/types.h>

#define MEASURE_ROUNDS_MAX 100000
#define MEASURE_WORKSPACE "bench" /* tools/bench/run makes it. */

/* One way of doing a thing, and how long it took each time. */
struct series {
    const char *name;
    bool (*run)(const char *const *argv); /* False if it failed. */
    const char *const *argv;
    bool (*prepare)(void); /* Optional: before each run, and not timed. */
    double *ms;            /* In order of size. */
    size_t count, failures;
};

/* This thread's client of the cluster that the environment names. Each of these two exits with a sentence if it cannot
 * go on. */
struct bothy *measure_client(void);
size_t measure_parse_rounds(const char *text);

/* Frees what the SDK returned. If that is NULL, says why and returns false. */
bool measure_made(const void *result, const struct bothy_error *error);
/* A `run`: ProcessService/Run, in the workspace. */
bool measure_command(const char *const *argv);
/* A `run`: SandboxService/Run, with the default limits spelled out. */
bool measure_sandbox(const char *const *argv);
bool measure_sandbox_with(const char *const *argv, const struct bothy_egress_policy *egress);

bool measure_sandbox_unforeseen(const char *const *argv); /* With limits that none has had, so that none is ready. */
bool measure_ends_well(pid_t pid);                        /* Waits for a child. False also if there is none. */
/* Each a `run`, on the host: by fork and exec; and `runc run` of the bundle that argv[0] names. */
bool measure_local(const char *const *argv);
bool measure_runc(const char *const *argv);

/* Runs each series once a round, in turn, so that a change in the machine's mood falls on all alike. Waits before each
 * run, for the last one's clean-up. The first few rounds are not timed. Stops early after `seconds_max`. */
void measure_rounds(struct series *series, size_t series_count, size_t rounds, unsigned pause_ms, unsigned seconds_max);
void measure_sort(struct series *series);
double measure_percentile(const struct series *series, size_t percent); /* 0 if it has no runs. */
double measure_median(const struct series *series);
/* Prints a table, and returns the number of failures. */
size_t measure_print(const char *title, const struct series *series, size_t series_count);
/* Prints a line as verdict.py does, and returns whether the figure is at most the target, with no failure. */
bool measure_verdict(const char *what, double figure, double target, size_t failures);
