#include "nodelet/init/family.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

/* Numbered as in proc(5). */
enum {
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_GROUP = 5,
    FIELD_SESSION = 6,
    FIELD_USER_TICKS = 14,
    FIELD_REAPED_SYSTEM_TICKS = 17,
    FIELD_THREADS = 20
};

bool family_parse(const char *text, struct family_process *ret_process) {
    /* A process chooses its own name, which may hold spaces and brackets. No later field has a bracket. */
    const char *fields[FIELD_THREADS + 1], *at = strrchr(text, ')');
    for (int i = FIELD_STATE; i <= FIELD_THREADS; i++) {
        if (!at || !(at = strchr(at, ' '))) return false;
        fields[i] = ++at;
    }
    *ret_process = (struct family_process){
        .pid = (pid_t)strtol(text, NULL, 10),
        .parent = (pid_t)strtol(fields[FIELD_PARENT], NULL, 10),
        .group = (pid_t)strtol(fields[FIELD_GROUP], NULL, 10),
        .session = (pid_t)strtol(fields[FIELD_SESSION], NULL, 10),
        /* It reads as a zombie as soon as its first thread has ended. */
        .alive = !strchr("ZX", *fields[FIELD_STATE]) || strtol(fields[FIELD_THREADS], NULL, 10) > 1,
    };
    for (int i = FIELD_USER_TICKS; i <= FIELD_REAPED_SYSTEM_TICKS; i++)
        ret_process->cpu_ticks += strtoull(fields[i], NULL, 10);
    return true;
}

static int compare_pids(const void *a, const void *b) {
    return ((const struct family_process *)a)->pid - ((const struct family_process *)b)->pid;
}

static bool is_root(struct family family, const struct family_process *process) {
    if (process->pid == family.keeper) return false;
    return (family.everyone && process->pid != 1) || (family.keeper && process->parent == family.keeper) ||
           (family.leader && (process->pid == family.leader || process->session == (family.session ?: family.leader)));
}

void family_mark(struct family family, struct family_process *table, size_t count) {
    /* A parent mostly has the lower pid, so a second pass finds more only after pids have wrapped around. */
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < count; i++) {
            if (table[i].member) continue;
            const struct family_process key = { .pid = table[i].parent };
            const struct family_process *parent = bsearch(&key, table, count, sizeof *table, compare_pids);
            table[i].member = is_root(family, &table[i]) || (parent && parent->member);
            grew |= table[i].member;
        }
    }
}

static bool read_process(const char *name, struct family_process *ret_process) {
    char path[32], text[512];
    uint64_t pid;
    if (!text_parse_u64(name, &pid)) return false;
    (void)snprintf(path, sizeof path, "/proc/%s/stat", name);
    scoped(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    if (len <= 0) return false;
    text[len] = '\0';
    return family_parse(text, ret_process);
}

/* The kernel lists processes by ascending pid, and the container's limit bounds their number. */
static void read_table(struct buf *table) {
    DIR *proc = opendir("/proc");
    if (!proc) return;
    struct family_process process;
    for (const struct dirent *entry; (entry = readdir(proc));)
        if (read_process(entry->d_name, &process)) buf_append(table, slice_of(&process, sizeof process));
    (void)closedir(proc);
}

bool family_has_children(void) { return waitid(P_ALL, 0, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT) == 0; }

/* A stopped process would not act on its SIGTERM. */
static int deliver(pid_t target, int signal) {
    int rc = kill(target, signal);
    if (signal == SIGTERM) (void)kill(target, SIGCONT);
    return rc;
}

struct family_census family_signal(struct family family, int signal) {
    /* Most members are in one process group, which the kernel signals in a step that no fork outruns. That comes
     * first, because reading /proc is slow while they compete with us for the processor. */
    bool group_has_it =
        (family.everyone || family.leader) && deliver(family.everyone ? -1 : -family.leader, signal) == 0;

    scoped(buf_free) struct buf bytes = { 0 };
    read_table(&bytes);
    struct family_process *table = (struct family_process *)bytes.ptr;
    size_t count = bytes.len / sizeof *table;
    family_mark(family, table, count);
    struct family_census census = { 0 };
    uint64_t cpu_ticks = 0;
    for (size_t i = 0; i < count; i++) {
        if (table[i].member || table[i].pid == family.keeper) cpu_ticks += table[i].cpu_ticks;
        if (!table[i].member) continue;
        census.members++;
        census.alive += table[i].alive;
        bool has_it = group_has_it && (family.everyone || table[i].group == family.leader);
        if (signal && !has_it) (void)deliver(table[i].pid, signal);
    }
    census.cpu_ms = cpu_ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return census;
}
