#include "nodelet/container/spawner/namespaces.h"

#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/spawner/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Shares the caller's memory and descriptors, so it makes system calls and nothing else. It shares errno too, so
 * none of them may fail unless the start does. AddressSanitizer does not know its stack. */
__attribute__((no_sanitize("address"))) static int run_helper(void *ctx) {
    static const char *const files[] = { "self/ns/net", "self/ns/ipc", "self/ns/uts" };
    struct namespaces *namespaces = ctx;
    bool ok = unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) == 0;
    for (size_t i = 0; ok && i < COUNT_OF(files); i++)
        ok = (namespaces->others_fd[i] = openat(namespaces->proc_fd, files[i], O_RDONLY | O_CLOEXEC)) >= 0;
    if (ok) {
        struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };
        int socket_fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        ok = socket_fd >= 0 && ioctl(socket_fd, SIOCSIFFLAGS, &loopback) == 0;
    }
    namespaces->helper_errno = errno;
    if (ok && namespaces->network) namespaces->network_errno = network_apply(namespaces->network);
    return !ok;
}

static int map_ids(const struct namespaces *namespaces, const char *file, uid_t first_uid, struct err *err) {
    char path[64], map[64];
    snprintf(path, sizeof path, "%d/%s", namespaces->helper, file);
    snprintf(map, sizeof map, "0 %u %d", first_uid, SPAWN_UID_COUNT);
    return kernel_write(namespaces->proc_fd, path, map, err);
}

/* The kernel tends to leave a new process on its parent's core, where the two would take turns. */
static void move_to_another_core(pid_t helper) {
    cpu_set_t all, others;
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof all, &all) < 0) return;
    others = all;
    CPU_CLR(here, &others);
    /* It may come back, if that core is the busier. */
    if (sched_setaffinity(helper, sizeof others, &others) == 0) (void)sched_setaffinity(helper, sizeof all, &all);
}

int namespaces_begin(struct namespaces *namespaces, int proc_fd, uid_t first_uid, const struct network_plan *network,
                     struct err *err) {
    static _Alignas(16) char stack[64 * KIB];
    *namespaces = (struct namespaces){ .proc_fd = proc_fd, .network = network };
    /* Per-user counts, such as inotify's, are also charged to whoever made the namespace, so that must not be root. */
    if (setresgid(-1, first_uid, -1) < 0 || setresuid(-1, first_uid, -1) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot become uid %u", first_uid);
    pid_t helper =
        clone(run_helper, stack + sizeof stack, CLONE_NEWUSER | CLONE_VM | CLONE_FILES | SIGCHLD, namespaces);
    if (helper < 0) return err_set(err, ERR_INTERNAL, errno, "cannot make a user namespace");
    namespaces->helper = helper;
    move_to_another_core(helper);
    /* These work even if the helper has finished: a zombie keeps its credentials. */
    if (map_ids(namespaces, "uid_map", first_uid, err) < 0 || map_ids(namespaces, "gid_map", first_uid, err) < 0)
        return -1;
    char path[64];
    snprintf(path, sizeof path, "%d/ns/user", helper);
    namespaces->user_fd = openat(proc_fd, path, O_RDONLY | O_CLOEXEC);
    return namespaces->user_fd < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot open the user namespace") : 0;
}

int namespaces_join(struct namespaces *namespaces, const char *hostname, struct err *err) {
    int status;
    if (waitpid(namespaces->helper, &status, 0) < 0 || status != 0)
        return err_set(err, ERR_INTERNAL, namespaces->helper_errno, "cannot make the network, IPC and UTS namespaces");
    if (namespaces->network_errno)
        return err_set(err, ERR_UNSUPPORTED_MACHINE, 0,
                       "cannot lead the container's traffic to the gateway (%s); use a kernel that has the modules "
                       "nf_tables and nft_tproxy",
                       strerror(namespaces->network_errno));
    for (size_t i = 0; i < COUNT_OF(namespaces->others_fd); i++)
        if (setns(namespaces->others_fd[i], 0) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot join a namespace");
    if (sethostname(hostname, strlen(hostname)) < 0 || setdomainname("", 0) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot set the host name");
    return 0;
}
