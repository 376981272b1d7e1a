/* The check opens a real runtime in a directory of its own, so it cannot drift from what a nodelet needs. */
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "nodelet/container/internal.h"

#include <errno.h>

struct tally {
    check_report_fn *report;
    void *ctx;
    int failures;
};

static void count(void *ctx, const char *name, const struct err *problem) {
    struct tally *tally = ctx;
    struct err unsupported;
    if (problem) {
        err_set(&unsupported, ERR_UNSUPPORTED_MACHINE, 0, "%s", problem->text);
        tally->failures++;
    }
    tally->report(tally->ctx, name, problem ? &unsupported : NULL);
}

int check_machine(check_report_fn *report, void *ctx) {
    struct tally tally = { report, ctx, 0 };
    struct err err;
    char dir[] = "/var/tmp/bothy-check-XXXXXX";
    struct loop *loop = loop_new(&err);
    if (!loop || !mkdtemp(dir)) {
        if (loop)
            err_set(&err, ERR_INTERNAL, 0, "no directory can be made in /var/tmp (%s); make it writable",
                    strerror(errno));
        count(&tally, "scratch space", &err);
    } else {
        const struct runtime_settings settings = { .state_dir = dir, .pool_bytes = 256 * MIB };
        runtime_close(runtime_open_reporting(loop, &settings, count, &tally, &err));
        if (runtime_halt(dir, &err) < 0 || fs_remove_tree(dir, &err) < 0) count(&tally, "cleaning up", &err);
    }
    loop_free(loop);
    return tally.failures;
}
