#include "nodelet/init/command.h"

#include "common/base/clock.h"
#include "common/base/mem.h"
#include "nodelet/init/child.h"

#include "nodelet/init/mask.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* No more output is read while this much waits. */
#define QUEUE_BYTES (128 * KIB)
#define USUAL_PIPE_BYTES (64 * KIB)
/* From the first SIGKILL; the nodelet waits longer. A process stuck in the kernel past this dies without our waiting.
 */
#define KILLING_MS_MAX 10000
#define SWEEP_MS 20
#define TERMINAL_HOLDS_BYTES_MAX MIB /* More than the kernel buffers for one. */

/* Returns the child's end, which blocks, or -1. */
static int open_pipe(struct port *ours, bool we_write) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return -1;
    ours->fd = ends[we_write];
    (void)fcntl(ours->fd, F_SETFL, O_NONBLOCK);
    /* Opening /dev/stdout opens the pipe anew, perhaps as a user other than the first. */
    (void)fchmod(ours->fd, 0666);
    return ends[!we_write];
}

static void drop_stdio(int (*stdio)[3]) {
    for (size_t i = 0; i < COUNT_OF(*stdio); i++) drop_fd(&(*stdio)[i]);
}

static int open_pipes(struct command *command, int stdio[3], struct err *err) {
    if ((stdio[0] = open_pipe(&command->input_pipe, true)) < 0 ||
        (stdio[1] = open_pipe(&command->output_pipes[COMMAND_STDOUT], false)) < 0 ||
        (stdio[2] = open_pipe(&command->output_pipes[COMMAND_STDERR], false)) < 0)
        return child_fail(err, errno, "another command");
    return 0;
}

static int open_terminal(struct command *command, struct terminal_size size, int stdio[3], struct err *err) {
    int *master_fd = &command->output_pipes[COMMAND_STDOUT].fd;
    if ((stdio[0] = terminal_open(size, master_fd, err)) < 0) return -1;
    if ((stdio[1] = dup(stdio[0])) < 0 || (stdio[2] = dup(stdio[0])) < 0 ||
        (command->input_pipe.fd = dup(*master_fd)) < 0)
        return child_fail(err, errno, "another command");
    return 0;
}

static int launch(struct command *command, const struct spawn_spec *spec, struct terminal_size size, struct err *err) {
    scoped(drop_stdio) int stdio[3] = { -1, -1, -1 };
    scoped(drop_fd) int report_fd = open_pipe(&command->report, false);
    if (report_fd < 0) return child_fail(err, errno, "another command");
    if ((command->terminal.present ? open_terminal(command, size, stdio, err) : open_pipes(command, stdio, err)) < 0)
        return -1;
    /* A sole command has no other family to be told from. */
    struct spawn_options options = { .with_keeper = command->kind != COMMAND_SOLE,
                                     .leaves_nothing = command->kind == COMMAND_SERVICE,
                                     .on_terminal = command->terminal.present };
    pid_t pid = spawn(spec, stdio, report_fd, options, err);
    if (pid < 0) return -1;
    *(options.with_keeper ? &command->family.keeper : &command->family.leader) = pid;
    if (options.on_terminal) command->family.session = pid;
    return 0;
}

static void command_free(struct command *command) {
    LIST_REMOVE(command, link);
    drop_fd(&command->report.fd);
    drop_fd(&command->input_pipe.fd);
    buf_free(&command->input);
    for (int i = 0; i < COMMAND_STREAMS; i++) {
        drop_fd(&command->output_pipes[i].fd);
        buf_free(&command->output[i]);
        buf_free(&command->held[i]);
    }
    free(command);
}

struct command *command_start(struct commands *commands, const struct spawn_spec *spec, enum command_kind kind,
                              struct allowance allowance, struct terminal_size terminal, struct err *err) {
    struct command *command = mem_new(struct command);
    command->kind = kind;
    command->family.everyone = kind == COMMAND_SOLE;
    command->allowance = allowance;
    command->terminal.present = terminal.columns > 0;
    command->report.fd = command->input_pipe.fd = -1;
    command->output_pipes[COMMAND_STDOUT].fd = command->output_pipes[COMMAND_STDERR].fd = -1;
    LIST_INSERT_HEAD(commands, command, link);
    if (launch(command, spec, terminal, err) == 0) return command;
    command_free(command);
    return NULL;
}

static void plan_look(struct command *command, struct time_used used) {
    uint64_t wait_ms = allowance_wait_ms(command->allowance, used);
    command->look_ms = wait_ms == ALLOWANCE_NEVER ? 0 : command->began_ms + used.wall_ms + wait_ms;
}

static void read_report(struct command *command) {
    while (command->report.fd >= 0) {
        struct spawn_report report;
        ssize_t n = read(command->report.fd, &report, sizeof report);
        if (n < 0 && errno == EAGAIN) return;
        if (n == sizeof report) {
            command->family.leader = report.pid;
            command->err = report.err;
            command->began_ms = clock_monotonic_ms();
            plan_look(command, (struct time_used){ 0 });
            continue;
        }
        drop_fd(&command->report.fd);
        if (!command->err.reason && !command->family.leader)
            err_set(&command->err, ERR_ABORTED, 0, "the command was killed before it could start; try again");
        command->state = command->err.reason ? COMMAND_FAILED : COMMAND_RUNNING;
    }
}

void commands_note_child(struct commands *commands, pid_t pid, int status) {
    struct command *command;
    LIST_FOREACH(command, commands, link) {
        if (WIFSTOPPED(status)) {
            /* Unless we stopped it, a keeper must go on, or the command's end would never reach us. */
            if (command->family.keeper == pid && !command->stop.begun) (void)kill(pid, SIGCONT);
            continue;
        }
        read_report(command); /* A quick command can be reaped before we have heard its pid. */
        if (command->family.keeper == pid) command->family.keeper = 0;
        if (command->family.leader == pid && !command->reaped) {
            command->reaped = true;
            command->status = status;
        }
    }
}

static bool has_ended(const struct command *command) {
    return command->state == COMMAND_FAILED || command->state == COMMAND_EXITED;
}

static bool is_stopping(const struct command *command) { return command->stop.begun && !command->stop.done; }

static void begin_stop(struct command *command, uint64_t grace_ms) {
    /* A stopped keeper outlasts the command, so the family stays together. It reaps nothing either, so the dead keep
     * their places under the process limit, and a fork loop runs dry. */
    if (command->family.keeper) (void)kill(command->family.keeper, SIGSTOP);
    command->stop.begun = true;
    command->stop.sweep_ms = clock_monotonic_ms() + 1;
    command->stop.kill_ms = command->stop.sweep_ms + grace_ms;
    command->stop.census = family_signal(command->family, grace_ms ? SIGTERM : SIGKILL);
}

static bool can_be_stopped(const struct command *command) {
    return !command->reaped && !command->stop.begun && !has_ended(command);
}

void commands_stop(struct commands *commands) {
    struct command *command;
    LIST_FOREACH(command, commands, link)
        if (can_be_stopped(command)) begin_stop(command, command->allowance.grace_ms);
}

void commands_note_shutdown(struct commands *commands) {
    struct command *command;
    LIST_FOREACH(command, commands, link)
        if (can_be_stopped(command)) command->cause = ENDING_WORKSPACE_STOPPED;
}

void command_cancel(struct command *command) {
    if (!can_be_stopped(command)) return;
    command->cause = command->cause ?: ERR_CANCELED;
    begin_stop(command, command->allowance.grace_ms);
}

void command_signal(struct command *command, int signal) {
    if (signal == SIGKILL && can_be_stopped(command)) return begin_stop(command, 0);
    if (signal == SIGKILL) command->stop.kill_ms = 0; /* Its grace period is over. */
    if (command->reaped && !is_stopping(command)) return;
    /* The keeper leaves when the command ends, which the signal may cause before the orphans have been found. */
    pid_t keeper = command->stop.begun ? 0 : command->family.keeper;
    if (keeper) (void)kill(keeper, SIGSTOP);
    (void)family_signal(command->family, signal);
    if (keeper) (void)kill(keeper, SIGCONT);
}

struct ending command_ending(const struct command *command) {
    struct ending ending = ending_from_status(command->status);
    return command->cause ? ending_cut_short(ending, command->cause) : ending_after(ending, command->overrun);
}

static void sweep(struct command *command, uint64_t now_ms) {
    if (command->family.everyone && !family_has_children()) command->stop.done = true;
    if (command->stop.done || now_ms < command->stop.sweep_ms) return;
    struct family_census before = command->stop.census;
    struct family_census after = family_signal(command->family, now_ms >= command->stop.kill_ms ? SIGKILL : 0);
    command->stop.census = after;
    command->stop.sweep_ms = now_ms + (before.alive && !after.alive ? 1 : SWEEP_MS);
    bool all_dead = !before.alive && !after.alive && before.members == after.members;
    /* Were /proc unreadable, the census would be empty with the command still there. Then wait for the SIGKILL. */
    bool believable = after.members || command->reaped || !command->family.leader;
    if (now_ms >= command->stop.kill_ms && !command->stop.give_up_ms)
        command->stop.give_up_ms = now_ms + KILLING_MS_MAX;
    command->stop.done = (all_dead && believable) || (command->stop.give_up_ms && now_ms >= command->stop.give_up_ms);
    if (command->stop.done && command->family.keeper) (void)kill(command->family.keeper, SIGKILL);
}

void command_release(struct command *command) {
    command->released = true;
    buf_free(&command->input);
    drop_fd(&command->input_pipe.fd);
    for (int i = 0; i < COMMAND_STREAMS; i++) buf_free(&command->output[i]);
}

void command_give_input(struct command *command, struct slice bytes) {
    if (command->input_pipe.fd >= 0) buf_append(&command->input, bytes);
}

void command_end_input(struct command *command) { command->input_ended = true; }

bool command_takes_input(const struct command *command) { return !command->input_ended && command->input_pipe.fd >= 0; }

void command_resize(struct command *command, struct terminal_size size) {
    if (command->input_pipe.fd >= 0) terminal_resize(command->input_pipe.fd, size);
}

bool command_may_write(const struct command *command) {
    return command->output_pipes[COMMAND_STDOUT].fd >= 0 || command->output_pipes[COMMAND_STDERR].fd >= 0;
}

size_t command_unread_input(const struct command *command) { return command->input.len; }

static void write_input(struct command *command) {
    /* A master whose slaves have all been closed is always ready, and may never have room again. */
    if (port_take_ready(&command->input_pipe) & POLLHUP) buf_free(&command->input);
    if (command->input.len && command->input_pipe.fd >= 0) {
        ssize_t n = write(command->input_pipe.fd, command->input.ptr, command->input.len);
        if (n >= 0)
            buf_consume(&command->input, (size_t)n);
        else if (errno != EAGAIN)
            drop_fd(&command->input_pipe.fd);
    }
    if (command->input_pipe.fd < 0) buf_free(&command->input);
}

static bool owes_end_of_input(const struct command *command) {
    return command->terminal.present && command->input_ended && !command->input.len && command->input_pipe.fd >= 0;
}

/* A pipe gives all that it has in one read, and a terminal 4 KiB. */
static void read_output(struct command *command, int stream, size_t bytes) {
    struct buf *queue = &command->output[stream];
    struct port *port = &command->output_pipes[stream];
    ssize_t n;
    do {
        n = read(port->fd, buf_reserve(queue, bytes), bytes);
        if (n == 0 || (n < 0 && errno != EAGAIN)) drop_fd(&port->fd);
        if (n <= 0) return;
        /* One that was full gets room for its writer to go on while we pass on a part. */
        if (n == USUAL_PIPE_BYTES) (void)fcntl(port->fd, F_SETPIPE_SZ, 2 * QUEUE_BYTES);
        if (command->released) continue;
        queue->len += (size_t)n;
        mask_output(queue, (size_t)n, &command->held[stream]);
        if (command->held[stream].len) command->release_ms = clock_monotonic_ms() + MASK_HOLD_MS;
    } while (command->terminal.present && (bytes -= (size_t)n) > 0);
}

static void release_held(struct command *command) {
    for (int i = 0; i < COMMAND_STREAMS; i++)
        command->released ? buf_free(&command->held[i]) : mask_release(&command->output[i], &command->held[i]);
    command->release_ms = 0;
}

/* While its output is not read, the rest of a secret may be waiting in the pipe. */
static void release_if_due(struct command *command, uint64_t now_ms) {
    if (!command->release_ms) return;
    if (command->output[COMMAND_STDOUT].len || command->output[COMMAND_STDERR].len)
        command->release_ms = now_ms + MASK_HOLD_MS;
    if (now_ms >= command->release_ms || !command_may_write(command)) release_held(command);
}

static size_t unread_bytes(const struct command *command, int fd) {
    if (command->terminal.present) return TERMINAL_HOLDS_BYTES_MAX; /* It counts only a part. */
    int count = 0;
    return ioctl(fd, FIONREAD, &count) == 0 ? (size_t)count : 0;
}

/* All that the command wrote is in the pipes by now, at most the kernel's pipe-max-size in each. Their end may never
 * come, since children that live on hold them too. */
static void finish(struct command *command) {
    for (int i = 0; i < COMMAND_STREAMS; i++) {
        size_t bytes = command->output_pipes[i].fd < 0 ? 0 : unread_bytes(command, command->output_pipes[i].fd);
        if (bytes > 0) read_output(command, i, bytes);
    }
    release_held(command);
    drop_fd(&command->input_pipe.fd);
    command->state = COMMAND_EXITED;
}

/* 0 if it has no limit, or is past caring. */
static uint64_t next_look_ms(const struct command *command) { return can_be_stopped(command) ? command->look_ms : 0; }

static uint64_t read_cpu_ms(const struct command *command) {
    uint64_t cpu_ms = family_signal(command->family, 0).cpu_ms;
    if (cpu_ms < command->allowance.cpu_ms) return cpu_ms;
    /* A child that is reaped while we count can be counted twice, but hardly in two counts. */
    uint64_t again_ms = family_signal(command->family, 0).cpu_ms;
    return MIN(cpu_ms, again_ms);
}

static void look_at_time(struct command *command, uint64_t now_ms) {
    struct time_used used = { now_ms - command->began_ms, command->allowance.cpu_ms ? read_cpu_ms(command) : 0 };
    command->overrun = allowance_judge(command->allowance, used);
    command->overrun.reason ? begin_stop(command, command->allowance.grace_ms) : plan_look(command, used);
}

static void step(struct command *command, uint64_t now_ms) {
    if (port_take_ready(&command->report)) read_report(command);
    write_input(command);
    if (owes_end_of_input(command) && now_ms >= command->terminal.end.next_ms)
        terminal_offer_end(command->input_pipe.fd, &command->terminal.end, now_ms);
    for (int i = 0; i < COMMAND_STREAMS; i++)
        if (port_take_ready(&command->output_pipes[i])) read_output(command, i, QUEUE_BYTES);

    release_if_due(command, now_ms);
    if (next_look_ms(command) && now_ms >= next_look_ms(command)) look_at_time(command, now_ms);
    bool exited = command->state == COMMAND_RUNNING && command->reaped;
    if (exited && command->kind == COMMAND_SOLE && !command->stop.begun && family_has_children())
        begin_stop(command, 0);
    if (is_stopping(command)) sweep(command, now_ms);
    if (exited && !is_stopping(command)) finish(command);
}

void commands_step(struct commands *commands) {
    uint64_t now_ms = clock_monotonic_ms();
    struct command *command;
    LIST_FOREACH(command, commands, link) step(command, now_ms);
}

/* Once released, output is read and dropped: closing the pipes would send SIGPIPE to the children that live on. */
static bool wants_output(const struct command *command, int stream) {
    bool may_come = !has_ended(command) || command->kind == COMMAND_DETACHED;
    return command->released || (may_come && command->output[stream].len < QUEUE_BYTES);
}

static bool is_needed(const struct command *command) {
    return !command->released || is_stopping(command) || command_may_write(command);
}

static void watch(struct command *command, struct poller *poller) {
    poller_watch(poller, &command->report, POLLIN);
    if (command->input.len)
        poller_watch(poller, &command->input_pipe, POLLOUT);
    else if (owes_end_of_input(command))
        poller_wake_at(poller, command->terminal.end.next_ms ?: 1);
    else if (command->input_ended)
        drop_fd(&command->input_pipe.fd);
    for (int i = 0; i < COMMAND_STREAMS; i++)
        if (wants_output(command, i)) poller_watch(poller, &command->output_pipes[i], POLLIN);
    if (command->release_ms) poller_wake_at(poller, command->release_ms);
    if (is_stopping(command)) poller_wake_at(poller, command->stop.sweep_ms);
    if (next_look_ms(command)) poller_wake_at(poller, next_look_ms(command));
}

void commands_watch(struct commands *commands, struct poller *poller) {
    for (struct command *command = LIST_FIRST(commands), *next; command; command = next) {
        next = LIST_NEXT(command, link);
        if (is_needed(command))
            watch(command, poller);
        else
            command_free(command);
    }
}
