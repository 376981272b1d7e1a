#include "nodelet/container/cgroup/dormancy.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/container/host/kernel.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

#define SLICE_BYTES "8388608"
#define SLICE_NS 30000000
#define SLICE_SIGNAL SIGURG /* Ignored by default, and nothing else here uses it. */
#define SWAPPINESS_DEFAULT "60"

static int write_file(const struct tree *tree, enum hierarchy hierarchy, const char *group, const char *file,
                      const char *value, struct err *err) {
    scoped(drop_mem) char *path = tree_path(tree, hierarchy, group, file);
    return kernel_write(AT_FDCWD, path, value, err);
}

static bool file_says(const struct tree *tree, const char *group, const char *file, const char *words) {
    scoped(drop_mem) char *path = tree_path(tree, HIERARCHY_FREEZER, group, file);
    scoped(buf_free) struct buf text = { 0 };
    struct err unknown;
    return fs_read(AT_FDCWD, path, KIB, &text, &unknown) == 0 && strstr(buf_cstr(&text), words);
}

int dormancy_freeze(const struct tree *tree, const char *group, bool frozen, struct err *err) {
    if (tree->v2) return write_file(tree, HIERARCHY_FREEZER, group, "cgroup.freeze", frozen ? "1" : "0", err);
    return write_file(tree, HIERARCHY_FREEZER, group, "freezer.state", frozen ? "FROZEN" : "THAWED", err);
}

enum dormancy dormancy_read(const struct tree *tree, const char *group) {
    if (!file_says(tree, group, tree->v2 ? "cgroup.freeze" : "freezer.self_freezing", "1")) return DORMANCY_THAWED;
    bool still = tree->v2 ? file_says(tree, group, "cgroup.events", "frozen 1")
                          : file_says(tree, group, "freezer.state", "FROZEN");
    return still ? DORMANCY_FROZEN : DORMANCY_FREEZING;
}

/* Where the kernel limits memory and swap together, or cannot limit swap, there is nothing to change. */
static int set_swap(const struct tree *tree, const char *group, const char *bytes, const char *swappiness,
                    struct err *err) {
    if (tree->v2 && tree->limits_swap) return write_file(tree, HIERARCHY_MEMORY, group, "memory.swap.max", bytes, err);
    if (tree->v2 || tree->limits_swap) return 0;
    return write_file(tree, HIERARCHY_MEMORY, group, "memory.swappiness", swappiness, err);
}

void dormancy_forbid_swap(const struct tree *tree, const char *group) {
    struct err gone;
    (void)set_swap(tree, group, "0", "0", &gone);
}

uint64_t dormancy_swapped_bytes(const struct tree *tree, const char *group) {
    scoped(drop_mem) char *stat_path = tree_path(tree, HIERARCHY_MEMORY, group, "memory.stat"),
                          *swap_path = tree_path(tree, HIERARCHY_MEMORY, group, "memory.swap.current");
    scoped(buf_free) struct buf stat = { 0 };
    struct err unknown;
    uint64_t swap_bytes = 0, cached_bytes = 0;
    if (fs_read(AT_FDCWD, stat_path, 64 * KIB, &stat, &unknown) < 0) return 0;
    if (!tree->v2) return kernel_parse_counter(buf_cstr(&stat), "swap", &swap_bytes) ? swap_bytes : 0;
    (void)kernel_read_counter_at(AT_FDCWD, swap_path, NULL, &swap_bytes, &unknown);
    (void)kernel_parse_counter(buf_cstr(&stat), "swapcached", &cached_bytes);
    return swap_bytes > cached_bytes ? swap_bytes - cached_bytes : 0;
}

static void ignore_signal(int number) {}

/* v1 can only be asked for everything, and stops for nothing but a signal to the thread that asked. */
static int empty_for_a_slice(const struct tree *tree, const char *group, struct err *err) {
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SLICE_SIGNAL };
    event._sigev_un._tid = gettid();
    const struct sigaction action = { .sa_handler = ignore_signal, .sa_flags = SA_RESTART };
    sigset_t slice_only;
    sigemptyset(&slice_only);
    sigaddset(&slice_only, SLICE_SIGNAL);
    timer_t timer;
    if (sigaction(SLICE_SIGNAL, &action, NULL) < 0 || pthread_sigmask(SIG_UNBLOCK, &slice_only, NULL) != 0 ||
        timer_create(CLOCK_MONOTONIC, &event, &timer) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot set a timer");
    (void)timer_settime(timer, 0, &(struct itimerspec){ { 0, SLICE_NS }, { 0, SLICE_NS } }, NULL);
    int rc = write_file(tree, HIERARCHY_MEMORY, group, "memory.force_empty", "1", err) < 0 && errno != EINTR ? -1 : 0;
    (void)timer_delete(timer);
    return rc;
}

int dormancy_reclaim(const struct tree *tree, const char *group, uint64_t limit_bytes, struct err *err) {
    scoped(drop_mem) char *limit = mem_printf("%ju", (uintmax_t)limit_bytes);
    int rc = set_swap(tree, group, limit, SWAPPINESS_DEFAULT, err);
    if (rc == 0 && !tree->v2) rc = empty_for_a_slice(tree, group, err);
    /* EAGAIN says that it found less than that. */
    if (rc == 0 && tree->v2 && write_file(tree, HIERARCHY_MEMORY, group, "memory.reclaim", SLICE_BYTES, err) < 0)
        rc = errno == EAGAIN ? 0 : -1;
    dormancy_forbid_swap(tree, group);
    return rc;
}
