#include "nodelet/init/cores.h"

#include "common/base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define NOTICES_FD 4
/* The nodelet keeps "0" or "0-LAST" there, and nothing in the container can change it. */
#define ONLINE_FILE "/sys/devices/system/cpu/online"

/* Writing to a process of another user takes CAP_SYS_PTRACE. The bounding set lacks it, so init is started with it as
 * inheritable, which must go before anything else is executed. */
static int limit_ptrace(bool keep) {
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
    if (syscall(SYS_capget, &header, sets) < 0) return -1;
    sets[0].inheritable = 0;
    if (!keep) sets[0].permitted &= ~(1U << CAP_SYS_PTRACE);
    sets[0].effective &= sets[0].permitted;
    return (int)syscall(SYS_capset, &header, sets);
}

int cores_disown(void) { return limit_ptrace(false); }

int cores_prepare(struct port *port) {
    /* Only a listener knows this request, and it has no notice yet. */
    bool listens = ioctl(NOTICES_FD, SECCOMP_IOCTL_NOTIF_ID_VALID, &(uint64_t){ 0 }) < 0 && errno == ENOENT;
    port->fd = listens ? NOTICES_FD : -1;
    return limit_ptrace(true);
}

/* Or 0 if it cannot be read. */
static size_t count_cores(void) {
    char text[32] = "";
    scoped(drop_fd) int fd = open(ONLINE_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0) return 0;
    return text[1] == '-' ? strtoul(text + 2, NULL, 10) + 1 : 1;
}

/* Returns the mask's size, or 0 if there is something wrong with the call. */
static size_t write_mask(const struct seccomp_notif *notice) {
    size_t cores = count_cores(), bytes = CPU_ALLOC_SIZE(cores), room = (uint32_t)notice->data.args[1];
    cpu_set_t mask = { 0 };
    if (bytes > sizeof mask || bytes > room || room % sizeof(long) != 0) return 0;
    if (sched_getscheduler((pid_t)notice->data.args[0]) < 0) return 0; /* It asks about no process. */
    for (size_t core = 0; core < cores; core++) CPU_SET(core, &mask);
    struct iovec ours = { &mask, bytes };
    struct iovec theirs = { (void *)(uintptr_t)notice->data.args[2], bytes }; /* NOLINT(performance-no-int-to-ptr) */
    /* The caller waits for the answer unless it is killed, so its buffer is still there. */
    return process_vm_writev((pid_t)notice->pid, &ours, 1, &theirs, 1, 0) == (ssize_t)bytes ? bytes : 0;
}

void cores_answer(const struct port *port) {
    struct seccomp_notif notice = { 0 };
    if (ioctl(port->fd, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0) return; /* Its caller has gone. */
    struct seccomp_notif_resp answer = { .id = notice.id, .val = (int64_t)write_mask(&notice) };
    /* The kernel then gives the right error, or the node's own cores. */
    if (answer.val == 0) answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    (void)ioctl(port->fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
