/* Times 100 sandboxes that run `node -v`, in a row and at once, beside the same program run bare from the image's
 * files. */
#include "common/base/mem.h"
#include "tools/bench/measure.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#define COUNT 100
#define PAUSE_MS 1500
#define SECONDS_MAX 3600
#define TARGET_SHARE 0.2 /* Of `runc run`, for each. */

static const char *const node[] = { "node", "-v", NULL };
static const char *root;
static pthread_barrier_t start, end;
static atomic_bool has_failed;

static int become_node(void *unused) {
    int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null_fd >= 0 && dup2(null_fd, STDOUT_FILENO) >= 0 && chroot(root) == 0) execvp(node[0], (char *const *)node);
    return 127;
}

/* To copy a hundred threads' memory would slow the peer. */
static pid_t start_bare(void) {
    static _Alignas(16) char stack[64 * KIB];
    return clone(become_node, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
}

static bool bare_in_a_row(const char *const *argv) {
    bool ok = true;
    for (int i = 0; i < COUNT; i++) ok &= measure_ends_well(start_bare());
    return ok;
}

static bool bare_at_once(const char *const *argv) {
    pid_t pids[COUNT];
    bool ok = true;
    for (int i = 0; i < COUNT; i++) pids[i] = start_bare();
    for (int i = 0; i < COUNT; i++) ok &= measure_ends_well(pids[i]);
    return ok;
}

static bool in_a_row(const char *const *argv) {
    bool ok = true;
    for (int i = 0; i < COUNT; i++) ok &= measure_sandbox(node);
    return ok;
}

/* Each has a connection of its own, which the rounds that are not counted have opened. */
static void *caller(void *unused) {
    for (;;) {
        (void)pthread_barrier_wait(&start);
        if (!measure_sandbox(node)) has_failed = true;
        (void)pthread_barrier_wait(&end);
    }
    return NULL;
}

static bool at_once(const char *const *argv) {
    has_failed = false;
    (void)pthread_barrier_wait(&start);
    (void)pthread_barrier_wait(&end);
    return !has_failed;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        (void)fputs("usage: bothy-bench-burst ROUNDS RUNC_BUNDLE IMAGE_ROOT\n", stderr);
        return 2;
    }
    root = argv[3];
    size_t rounds = measure_parse_rounds(argv[1]);
    struct series series[] = {
        { "bare, in a row", bare_in_a_row },
        { "bare, at once", bare_at_once },
        { "one runc run", measure_runc, (const char *const *)argv + 2 },
        { "sandboxes in a row", in_a_row },
        { "sandboxes at once", at_once },
    };
    if (pthread_barrier_init(&start, NULL, COUNT + 1) || pthread_barrier_init(&end, NULL, COUNT + 1)) return 2;
    for (int i = 0; i < COUNT; i++)
        if (pthread_create(&(pthread_t){ 0 }, NULL, caller, NULL)) return 2;
    measure_rounds(series, COUNT_OF(series), rounds, PAUSE_MS, SECONDS_MAX);
    size_t failures = measure_print("100 of `node -v`", series, COUNT_OF(series));
    double allowed_ms = COUNT * TARGET_SHARE * measure_median(&series[2]);
    bool met = measure_verdict("100 of node -v in a row, ms", measure_median(&series[3]),
                               measure_median(&series[0]) + allowed_ms, failures);
    met &= measure_verdict("100 of node -v at once, ms", measure_median(&series[4]),
                           measure_median(&series[1]) + allowed_ms, failures);
    return !met;
}
