/* bothy-init: pid 1 of every container. It starts as the container's root, already confined, with /dev/null on
 * descriptors 0 to 2, a listening Unix socket on 3, what cores.h reads on 4, and a workspace's spool on 5. It runs
 * until it is killed from outside, which is the only place that the kernel lets a fatal signal to pid 1 come from. */
#include "common/base/clock.h"
#include "common/base/mem.h"
#include "nodelet/init/child.h"
#include "nodelet/init/cores.h"
#include "nodelet/init/init.h"
#include "nodelet/init/service/services.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define LISTENER_FD 3
#define GIVEN_SPOOL_FD 5
/* These replace two of the three /dev/null, so that an idle workspace has no more than five descriptors. */
#define SPOOL_FD 1
#define CHILD_SIGNALS_FD 2
#define ACCEPT_PAUSE_MS 50
#define REAPS_PER_TURN_MAX 256
#define FREED_BYTES_MAX (2 * MIB) /* Until the calls have ended. */

/* What only the loop itself looks at. */
static struct {
    struct port listener, child_signals, cores;
    uint64_t accept_again_ms;
    bool more_to_reap;
} own;

static int move_fd(int from, int to) { return from < 0 || dup3(from, to, O_CLOEXEC) < 0 || close(from) < 0 ? -1 : to; }

/* A sandbox has none. */
static int take_spool(void) {
    struct stat file;
    return fstat(GIVEN_SPOOL_FD, &file) == 0 && S_ISREG(file.st_mode) ? move_fd(GIVEN_SPOOL_FD, SPOOL_FD) : -1;
}

static int set_up(struct init *init) {
    /* Keeps the tenant, even as root, from tracing us or opening our descriptors and program through /proc. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0) return -1;
    (void)prctl(PR_SET_NAME, "bothy-init");
    if (cores_prepare(&own.cores) < 0) return -1;
    mem_keep_freed(FREED_BYTES_MAX);
    child_prepare();
    processes_open(&init->processes, take_spool());
    index_load(&init->index, &init->processes);
    init->services = services_new(&init->processes);
    sigset_t signals;
    (void)sigemptyset(&signals);
    (void)sigaddset(&signals, SIGCHLD);
    own.listener.fd = LISTENER_FD;
    if (fcntl(LISTENER_FD, F_SETFL, O_NONBLOCK) < 0) return -1;
    own.child_signals.fd = move_fd(signalfd(-1, &signals, SFD_NONBLOCK), CHILD_SIGNALS_FD);
    (void)sigaddset(&signals, SIGPIPE);
    return own.child_signals.fd < 0 ? -1 : sigprocmask(SIG_SETMASK, &signals, NULL);
}

/* Only so many at a time, so that a stream of orphans cannot keep a timeout waiting. */
static void reap(struct init *init) {
    struct signalfd_siginfo info;
    if (read(own.child_signals.fd, &info, sizeof info) < 0 && !own.more_to_reap) return;
    int count = 0, status;
    for (pid_t pid; count < REAPS_PER_TURN_MAX && (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0; count++)
        commands_note_child(&init->processes.commands, pid, status);
    own.more_to_reap = count == REAPS_PER_TURN_MAX;
}

/* The limit on descriptors bounds the calls. At that limit, connections wait in the socket's queue. */
static void accept_call(struct init *init) {
    int fd = accept4(own.listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        call_accept(&init->calls, fd);
    else if (errno != EAGAIN)
        own.accept_again_ms = clock_monotonic_ms() + ACCEPT_PAUSE_MS;
}

static void turn(struct init *init) {
    struct poller *poller = &init->poller;
    uint64_t now_ms = clock_monotonic_ms();
    poller_watch(poller, &own.child_signals, POLLIN);
    poller_watch(poller, &own.cores, POLLIN);
    if (own.more_to_reap) poller_wake_at(poller, now_ms);
    if (now_ms >= own.accept_again_ms)
        poller_watch(poller, &own.listener, POLLIN);
    else
        poller_wake_at(poller, own.accept_again_ms);
    calls_watch(&init->calls, poller);
    processes_watch(&init->processes, poller);
    services_watch(init->services, poller);
    index_watch(&init->index, &init->processes, poller);
    poller_wait(poller);

    bool had_calls = !LIST_EMPTY(&init->calls);
    if (port_take_ready(&own.child_signals) || own.more_to_reap) reap(init);
    if (port_take_ready(&own.cores)) cores_answer(&own.cores);
    if (port_take_ready(&own.listener)) accept_call(init);
    processes_step(&init->processes);
    services_step(init->services);
    calls_step(init);
    index_step(&init->index, &init->processes);
    /* An idle workspace should not hold what its busiest moment needed. */
    if (had_calls && LIST_EMPTY(&init->calls)) (void)malloc_trim(0);
}

int main(void) {
    /* Anywhere else, ending "every process in the container" would end the machine's. */
    if (getpid() != 1) {
        (void)fputs("bothy-init runs only as pid 1 of a container, where bothy-nodelet starts it\n", stderr);
        return 2;
    }
    static struct init init;
    if (set_up(&init) < 0) {
        perror("bothy-init: cannot start");
        return 1;
    }
    for (;;) turn(&init);
}
