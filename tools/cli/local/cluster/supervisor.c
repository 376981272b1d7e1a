#include "tools/cli/local/cluster/supervisor.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/daemon/daemon.h"
#include "tools/cli/local/cluster/logfile.h"
#include "tools/cli/local/cluster/programs.h"
#include "tools/cli/local/machine/process.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#define START_S 300
#define START_POLL_MS 5
#define PIPE_BYTES (64 * KIB)
#define TAIL_BYTES_MAX 400
#define READY_LINE "ready\n"

struct child {
    struct supervisor *supervisor;
    struct program program;
    pid_t pid; /* 0 while it is not running. */
    uint64_t started_ms, delay_ms;
    struct timer *restart;
    int ready_fd, log_fd, output_fds[2];
    struct watch *output;
    struct buf said; /* On ready_fd. */
    struct buf tail; /* The end of its output. */
};

struct supervisor {
    struct loop *loop;
    const struct cluster_settings *settings;
    enum { STARTING, RUNNING, STOPPING } phase;
    enum program_kind kind; /* The one that is being started or stopped. */
    uint64_t deadline_ms;   /* For starting. */
    struct timer *start_poll, *kill;
    struct signal_watch *exits;
    size_t count;
    struct child children[PROGRAMS_MAX];
};

#define EACH_CHILD(child, supervisor) \
    struct child *child = (supervisor)->children; \
    (child) < (supervisor)->children + (supervisor)->count; \
    (child)++

uint64_t supervisor_restart_delay_ms(uint64_t earlier_delay_ms, uint64_t ran_ms) {
    if (earlier_delay_ms == 0 || ran_ms >= RESTART_MS_MAX) return RESTART_MS_MIN;
    return earlier_delay_ms < RESTART_MS_MAX / 2 ? 2 * earlier_delay_ms : RESTART_MS_MAX;
}

/* One read empties a pipe. */
static struct slice read_pipe(int fd, struct buf *into) {
    uint8_t *room = buf_reserve(into, PIPE_BYTES);
    ssize_t n = read(fd, room, PIPE_BYTES);
    if (n <= 0) return slice_of(NULL, 0);
    into->len += (size_t)n;
    return slice_of(room, (size_t)n);
}

static void on_output(void *ctx, unsigned events) {
    struct child *child = ctx;
    logfile_rotate(child->program.log, child->log_fd);
    /* A full disk costs lines of the log, and holds no program up. */
    (void)fs_write_all(child->log_fd, read_pipe(child->output_fds[0], &child->tail));
    if (child->tail.len > TAIL_BYTES_MAX) buf_consume(&child->tail, child->tail.len - TAIL_BYTES_MAX);
}

static int launch(struct child *child, struct err *err) {
    const struct program *program = &child->program;
    child->started_ms = clock_monotonic_ms();
    child->said.len = child->tail.len = 0;
    drop_fd(&child->ready_fd);
    scoped(drop_mem) char *path = program_find(program, err);
    if (!path) return -1;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot make a pipe");
    child->ready_fd = ends[0];
    scoped(drop_fd) int ready_fd = ends[1];
    /* Redis would open a config file by its absolute path, which may be closed to it, so it reads standard input. */
    bool redis = program->kind == PROGRAM_REDIS;
    const char *argv[] = { path, redis ? "-" : "--config", redis ? NULL : program->config, NULL };
    struct launch how = {
        .argv = argv,
        .uid = program->uid,
        .umask = program->uid ? 007 : 022,
        .binds_low_port = program->kind == PROGRAM_EDGE && child->supervisor->settings->port < 1024,
        .input_path = redis ? program->config : NULL,
        .output_fd = child->output_fds[1],
        .ready_fd = ready_fd,
        .lock_path = program->lock,
    };
    pid_t pid = process_launch(&how, err);
    if (pid < 0) return -1;
    child->pid = pid;
    log_info("started %s as process %d", program->label, pid);
    return 0;
}

static void on_failure(struct child *child, const struct err *err) {
    struct supervisor *supervisor = child->supervisor;
    logfile_rotate(SUPERVISOR_LOG, STDERR_FILENO);
    if (supervisor->phase == STARTING) {
        timer_stop(supervisor->start_poll);
        daemon_fail(err);
    } else if (supervisor->phase == RUNNING) {
        child->delay_ms = supervisor_restart_delay_ms(child->delay_ms, clock_monotonic_ms() - child->started_ms);
        log_warn("%s; starting it again in %u ms", err->text, (unsigned)child->delay_ms);
        timer_start(child->restart, child->delay_ms);
    } else {
        log_warn("%s", err->text);
    }
}

static void start_child(void *ctx) {
    struct child *child = ctx;
    struct err err;
    if (launch(child, &err) < 0) on_failure(child, &err);
}

static bool redis_listens(void) {
    scoped(drop_fd) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = REDIS_SOCKET };
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
}

static bool said_ready(struct child *child) {
    if (child->said.len == 0) (void)read_pipe(child->ready_fd, &child->said);
    return text_equal(buf_cstr(&child->said), READY_LINE);
}

static void explain_exit(struct child *child, int status, struct err *err) {
    const struct program *program = &child->program;
    if (!said_ready(child) && child->said.len > 0)
        err_set(err, ERR_FAILED_PRECONDITION, 0, "%s cannot start: %s", program->label,
                process_last_line(&child->said));
    else if (WIFSIGNALED(status))
        err_set(err, ERR_INTERNAL, 0, "%s died (%s); see %s", program->label, strsignal(WTERMSIG(status)),
                program->log);
    else
        err_set(err, ERR_INTERNAL, 0, "%s exited with status %d after \"%s\"; see %s", program->label,
                WEXITSTATUS(status), process_last_line(&child->tail), program->log);
}

static void on_exits(void *ctx) {
    struct supervisor *supervisor = ctx;
    for (EACH_CHILD(child, supervisor)) {
        int status;
        if (!child->pid || waitpid(child->pid, &status, WNOHANG) <= 0) continue;
        child->pid = 0;
        on_output(child, WATCH_READ);
        /* One that is stopped while it starts has no handler for SIGTERM yet. */
        if (supervisor->phase == STOPPING && (status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM)))
            continue;
        struct err err;
        explain_exit(child, status, &err);
        on_failure(child, &err);
    }
}

/* Starts the programs of one kind, and moves on to the next when they are ready. */
static void continue_starting(void *ctx) {
    struct supervisor *supervisor = ctx;
    const struct program *awaited = NULL;
    for (EACH_CHILD(child, supervisor)) {
        if (child->program.kind != supervisor->kind) continue;
        if (!child->started_ms) start_child(child);
        if (supervisor->kind == PROGRAM_REDIS ? !redis_listens() : !said_ready(child)) awaited = &child->program;
    }
    if (awaited && clock_monotonic_ms() >= supervisor->deadline_ms) {
        struct err err;
        err_set(&err, ERR_DEADLINE_EXCEEDED, 0, "%s was not ready after %d s; see %s", awaited->label, START_S,
                awaited->log);
        daemon_fail(&err);
    }
    if (awaited || ++supervisor->kind < PROGRAM_KINDS) return;
    timer_stop(supervisor->start_poll);
    supervisor->phase = RUNNING;
    daemon_ready();
}

/* To the running programs of the current kind. Returns how many they are. */
static size_t signal_kind(struct supervisor *supervisor, int number) {
    size_t count = 0;
    for (EACH_CHILD(child, supervisor))
        if (child->pid && child->program.kind == supervisor->kind && kill(child->pid, number) == 0) count++;
    return count;
}

static void kill_kind(void *supervisor) { (void)signal_kind(supervisor, SIGKILL); }

static void stop(void *state) {
    struct supervisor *supervisor = state;
    supervisor->phase = STOPPING;
    timer_free(supervisor->start_poll);
    for (EACH_CHILD(child, supervisor)) timer_free(child->restart);
    for (supervisor->kind = PROGRAM_KINDS; supervisor->kind-- > 0;) {
        /* For one that is paused. Sent any later, it can cancel the stop that LeakSanitizer waits for at exit. */
        (void)signal_kind(supervisor, SIGCONT);
        (void)signal_kind(supervisor, SIGTERM);
        timer_start(supervisor->kill, PROGRAM_STOP_S * (uint64_t)1000);
        while (signal_kind(supervisor, 0) > 0) loop_turn(supervisor->loop);
    }
    for (EACH_CHILD(child, supervisor)) {
        watch_free(child->output);
        int *fds[] = { &child->ready_fd, &child->log_fd, &child->output_fds[0], &child->output_fds[1] };
        for (size_t i = 0; i < COUNT_OF(fds); i++) drop_fd(fds[i]);
        buf_free(&child->said);
        buf_free(&child->tail);
    }
    timer_free(supervisor->kill);
    signal_watch_free(supervisor->exits);
    free(supervisor);
    log_info("stopped");
}

static int add_child(struct supervisor *supervisor, const struct program *program, struct err *err) {
    struct child *child = &supervisor->children[supervisor->count++];
    *child = (struct child){ .supervisor = supervisor, .program = *program, .ready_fd = -1, .output_fds = { -1, -1 } };
    child->restart = timer_new(supervisor->loop, start_child, child);
    if ((child->log_fd = logfile_open(program->log, err)) < 0) return -1;
    if (pipe2(child->output_fds, O_CLOEXEC) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot make a pipe");
    if (!(child->output = watch_new(supervisor->loop, child->output_fds[0], on_output, child, err))) return -1;
    watch_set(child->output, WATCH_READ);
    return 0;
}

static void *start(struct loop *loop, const void *settings, struct err *err) {
    struct supervisor *supervisor = mem_new(struct supervisor);
    supervisor->loop = loop;
    supervisor->settings = settings;
    supervisor->deadline_ms = clock_monotonic_ms() + START_S * (uint64_t)1000;
    supervisor->start_poll = timer_new(loop, continue_starting, supervisor);
    supervisor->kill = timer_new(loop, kill_kind, supervisor);
    supervisor->exits = signal_watch_new(loop, SIGCHLD, on_exits, supervisor);
    struct programs programs = programs_of(settings);
    for (size_t i = 0; i < programs.count; i++) {
        if (add_child(supervisor, &programs.items[i], err) == 0) continue;
        stop(supervisor);
        return NULL;
    }
    timer_repeat(supervisor->start_poll, START_POLL_MS);
    return supervisor;
}

int supervisor_main(void) {
    static const struct daemon daemon = { .name = "supervisor",
                                          .keys = cluster_keys,
                                          .settings_size = sizeof(struct cluster_settings),
                                          .start = start,
                                          .stop = stop };
    return daemon_main(&daemon, 3, (char *[]){ "bothy", "--config", CLUSTER_FILE, NULL });
}

int supervisor_start(const struct cluster *cluster, struct err *err) {
    scoped(drop_mem) char *path = process_find("bothy", NULL, err);
    scoped(drop_fd) int log_fd = path ? logfile_open(SUPERVISOR_LOG, err) : -1;
    if (log_fd < 0) return -1;
    logfile_rotate(SUPERVISOR_LOG, log_fd);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot make a pipe");
    scoped(drop_fd) int read_fd = ends[0], write_fd = ends[1];
    struct launch how = { .argv = (const char *[]){ path, "supervise", cluster->dir, NULL },
                          .umask = 022,
                          .output_fd = log_fd,
                          .ready_fd = write_fd,
                          .lock_path = SUPERVISOR_LOCK };
    if (process_launch(&how, err) < 0) return -1;
    drop_fd(&write_fd);
    /* It reports a failure only after it has stopped what it started. */
    uint64_t deadline_ms = clock_monotonic_ms() + (START_S + PROGRAM_KINDS * PROGRAM_STOP_S) * (uint64_t)1000;
    scoped(buf_free) struct buf said = { 0 };
    if (process_await(read_fd, deadline_ms)) (void)read_pipe(read_fd, &said);
    if (text_equal(buf_cstr(&said), READY_LINE)) return 0;
    if (said.len == 0) return err_set(err, ERR_INTERNAL, 0, "the supervisor did not start; see " SUPERVISOR_LOG);
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "%s", process_last_line(&said));
}
