/* Times a snapshot and a fork of a workspace beside `cp -a` of its files. tools/bench/run makes the files. */
#include "common/base/mem.h"
#include "tools/bench/measure.h"

#include <stdio.h>

#define PAUSE_MS 500
#define SECONDS_MAX 3600
#define TARGET_RATIO (1.0 / 20)

static bool take_snapshot(const char *const *name) {
    struct bothy_error error;
    return measure_made(bothy_snapshot_create(measure_client(), MEASURE_WORKSPACE, *name, NULL, &error), &error);
}

static bool take_unstored_snapshot(const char *const *name) {
    struct bothy_error error;
    return measure_made(bothy_snapshot_create(measure_client(), MEASURE_WORKSPACE, *name,
                                              BOTHY_OPTIONS(bothy_snapshot_options, .store_later = true), &error),
                        &error);
}

static bool make_fork(const char *const *names) {
    struct bothy_error error;
    return measure_made(bothy_workspace_fork(measure_client(), MEASURE_WORKSPACE,
                                             BOTHY_OPTIONS(bothy_fork_options, .names = names), &error),
                        &error);
}

static const char *const copy[] = { "copy", NULL };

/* So that each finds the same disk, with nothing left to write or to free. What is not there is no failure. */
static bool clear_away(void) {
    struct bothy_error error;
    (void)bothy_snapshot_delete(measure_client(), MEASURE_WORKSPACE, *copy, &error);
    (void)bothy_workspace_delete(measure_client(), *copy, &error);
    return measure_command((const char *[]){ "sh", "-c", "rm -rf copy && sync -f . && sleep 1 && sync -f .", NULL });
}

int main(int argc, char **argv) {
    if (argc != 2) {
        (void)fputs("usage: bothy-bench-disks ROUNDS\n", stderr);
        return 2;
    }
    static const char *const sharing[] = { "cp", "-a", "tree", "copy", NULL }, *const copying[] = {
        "cp", "-a", "--reflink=never", "tree", "copy", NULL
    };
    static struct series series[] = {
        { "SnapshotService/Create", take_snapshot, copy, clear_away },
        { "WorkspaceService/Fork", make_fork, copy, clear_away },
        { "cp -a", measure_command, sharing, clear_away },
        { "cp -a --reflink=never", measure_command, copying, clear_away },
        { "A snapshot with store_later", take_unstored_snapshot, copy, clear_away },
    };
    measure_rounds(series, COUNT_OF(series), measure_parse_rounds(argv[1]), PAUSE_MS, SECONDS_MAX);
    size_t failures = measure_print("1 GiB in 15,000 files by", series, COUNT_OF(series));
    double copy_ms = measure_median(&series[2]);
    bool met = measure_verdict("A snapshot, over cp -a", measure_median(&series[0]) / copy_ms, TARGET_RATIO, failures);
    met &= measure_verdict("A fork, over cp -a", measure_median(&series[1]) / copy_ms, TARGET_RATIO, failures);
    return !met;
}
