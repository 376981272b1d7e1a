#include "nodelet/init/process.h"

#include "common/base/clock.h"

#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

#define ARGUMENT_OVERHEAD_BYTES 4 /* So that empty ones count too. */
#define ID_NUMBER_MAX 0xffffffffffffffULL
#define UNSENT_BYTES (64 * KIB) /* A foreground command's output is left where it is while this much waits. */

void processes_open(struct processes *processes, int spool_fd) {
    processes->spool.fd = spool_fd;
    TAILQ_INIT(&processes->active);
    for (int kind = 0; kind < PROCESS_KINDS; kind++) TAILQ_INIT(&processes->ended[kind]);
}

/* ---- Records ---- */

void process_keep_argv(struct process *process, char *const *argv, size_t argc) {
    size_t room = PROCESS_ARGV_BYTES_MAX;
    process->argv = mem_alloc(MIN(argc, room / ARGUMENT_OVERHEAD_BYTES), sizeof(char *));
    for (size_t i = 0; i < argc && room >= ARGUMENT_OVERHEAD_BYTES; i++) {
        room -= ARGUMENT_OVERHEAD_BYTES;
        size_t len = strnlen(argv[i], room);
        room -= len;
        while (!text_is_utf8(slice_of(argv[i], len))) len--;
        process->argv[process->argc++] = mem_copy(argv[i], len);
    }
}

static void set_active(struct processes *processes, struct process *process, bool active) {
    if (active == process->active) return; /* After a fork, even a write that changes nothing costs a page fault. */
    if (active) TAILQ_INSERT_TAIL(&processes->active, process, active_link);
    if (!active) TAILQ_REMOVE(&processes->active, process, active_link);
    process->active = active;
}

static void drop_unsent(struct process *process) {
    for (int i = 0; i < OUTPUT_STREAMS; i++) buf_free(&process->holder.unsent[i]);
}

static void enter(struct processes *processes, struct process *process) {
    map_put(&processes->by_id, process->id, process_hold(process));
    if (process->retry_key) map_put(&processes->by_retry_key, process->retry_key, process);
}

static void enter_ended(struct processes *processes, struct process *process) {
    TAILQ_INSERT_TAIL(&processes->ended[process->kind], process, ended_link);
    processes->ended_count[process->kind]++;
}

static void forget(struct processes *processes, struct process *process) {
    map_remove(&processes->by_id, process->id);
    if (process->retry_key && map_get(&processes->by_retry_key, process->retry_key) == process)
        map_remove(&processes->by_retry_key, process->retry_key);
    if (process_has_ended(process)) {
        TAILQ_REMOVE(&processes->ended[process->kind], process, ended_link);
        processes->ended_count[process->kind]--;
    }
    if (process->state == PROCESS_UNEXPLAINED) process->state = PROCESS_ENDED;
    set_active(processes, process, false);
    if (process->command) command_release(take_ptr(&process->command));
    process_release(process);
}

struct process *process_hold(struct process *process) {
    process->references++;
    return process;
}

void process_release(struct process *process) {
    if (!process || --process->references > 0) return;
    output_release(process->output);
    drop_unsent(process);
    last_words_free(&process->last_words);
    for (size_t i = 0; i < process->argc; i++) free(process->argv[i]);
    free((void *)process->argv);
    free(process->service);
    free(process->retry_key);
    free(process->failure);
    free(process);
}

void processes_adopt(struct processes *processes, struct process *process) {
    enter(processes, process);
    enter_ended(processes, process);
    /* The clock may have been set back since. */
    int64_t given_us = (int64_t)(strtoull(process->id + 1, NULL, 16) & ID_NUMBER_MAX);
    processes->last_start_time_us = MAX(processes->last_start_time_us, given_us);
}

void processes_free(struct processes *processes) {
    MAP_FOREACH(entry, &processes->by_id) forget(processes, entry->value);
    MAP_FOREACH(entry, &processes->logs) processes_remove_log(processes, entry->key);
    spool_free(&processes->spool);
}

struct process *processes_find(const struct processes *processes, const char *id, struct err *err) {
    struct process *process = map_get(&processes->by_id, id);
    if (process && process->state >= PROCESS_RUNNING) return process;
    err_set(err, ERR_PROCESS_NOT_FOUND, 0,
            "there is no process \"%.64s\", or it ended long ago; `bothy ps --all` lists those that are known", id);
    return NULL;
}

struct process *processes_find_retried(const struct processes *processes, const char *retry_key) {
    struct process *process = map_get(&processes->by_retry_key, retry_key);
    bool expired = process && process_has_ended(process) &&
                   (clock_wall_us() - process->end_time_us) / US_PER_S >= PROCESS_RETRY_LIFETIME_S;
    return expired ? NULL : process;
}

const struct err *process_failure(const struct process *process) { return process->failure; }

struct excerpt process_excerpt(const struct process *process) {
    struct excerpt excerpt = { .output = process->output };
    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        excerpt.base[i] = process->base[i];
        excerpt.size[i] = process->size[i];
        excerpt.tail[i] = buf_slice(&process->holder.unsent[i]);
    }
    return excerpt;
}

struct output *processes_log(struct processes *processes, const char *name) {
    struct output *log = map_get(&processes->logs, name);
    if (!log) map_put(&processes->logs, name, log = output_new(&processes->spool));
    return log;
}

void processes_remove_log(struct processes *processes, const char *name) {
    struct output *log = map_remove(&processes->logs, name);
    if (!log) return;
    output_forget(log);
    output_release(log);
    processes->changes++;
    processes->change_is_urgent = true;
}

/* ---- Starting and ending ---- */

static void give_output(struct processes *processes, struct process *process, struct output *log) {
    process->output = log ? output_hold(log) : output_new(&processes->spool);
    for (int i = 0; i < OUTPUT_STREAMS; i++) process->base[i] = process->output->streams[i].end;
    /* So that `cat` of a large file does not push out everyone's output. */
    if (process->kind == PROCESS_FOREGROUND)
        output_set_limit(process->output,
                         MAX(processes->spool.blocks_max * SPOOL_BLOCK_BYTES / 4, PROCESS_FOREGROUND_KEPT_BYTES));
}

struct process *processes_start(struct processes *processes, const struct process_spec *spec, struct err *err) {
    static const enum command_kind kinds[PROCESS_KINDS] = { [PROCESS_SOLE] = COMMAND_SOLE,
                                                            [PROCESS_FOREGROUND] = COMMAND_ATTACHED,
                                                            [PROCESS_DETACHED] = COMMAND_DETACHED,
                                                            [PROCESS_SERVICE] = COMMAND_SERVICE };
    if (processes->closed) {
        err_set(err, ERR_WORKSPACE_NOT_RUNNING, 0, "the workspace is stopping; try again once it has stopped");
        return NULL;
    }
    struct terminal_size terminal;
    if (terminal_read_size(spec->terminal, &terminal, err) < 0) return NULL;
    struct allowance allowance = spec->allowance;
    allowance.millicores = processes->pressure.cpu_millicores;
    struct command *command =
        command_start(&processes->commands, &spec->spawn, kinds[spec->kind], allowance, terminal, err);
    if (!command) return NULL;
    if (!spec->open_stdin && !spec->terminal) command_end_input(command);

    struct process *process = mem_new(struct process);
    *process = (struct process){ .kind = spec->kind,
                                 .start_time_us = clock_wall_us(),
                                 .service = spec->service ? mem_strdup(spec->service) : NULL,
                                 .terminal = terminal,
                                 .stdin_ended = !spec->open_stdin && !spec->terminal,
                                 .command = command,
                                 .retry_key = spec->retry_key && *spec->retry_key ? mem_strdup(spec->retry_key) : NULL,
                                 .at_start = processes->pressure };
    if (spawn_uses_shell(&spec->spawn))
        process_keep_argv(process, (char *[]){ "sh", "-c", (char *)spec->spawn.shell }, 3);
    else
        process_keep_argv(process, spec->spawn.argv, spec->spawn.argc);
    give_output(processes, process, spec->log);
    /* The time makes an id that sorts, and that no earlier init of this workspace has given out. */
    processes->last_start_time_us = MAX(process->start_time_us, processes->last_start_time_us + 1);
    (void)snprintf(process->id, sizeof process->id, "p%014jx", (uintmax_t)processes->last_start_time_us);
    enter(processes, process);
    set_active(processes, process, true);
    return process_hold(process);
}

void processes_signal(struct processes *processes, struct process *process, int signal) {
    struct process *each;
    TAILQ_FOREACH(each, &processes->active, active_link)
        each->killed_on_request |= signal == SIGKILL && (!process || each == process);
    if (!process)
        (void)family_signal((struct family){ .everyone = true }, signal);
    else if (process->command)
        command_signal(process->command, signal);
}

void process_cancel(struct process *process) {
    if (process->command) command_cancel(process->command);
}

void processes_close(struct processes *processes) {
    processes->closed = true;
    commands_note_shutdown(&processes->commands);
}

bool processes_have_ended(const struct processes *processes) {
    const struct process *process;
    TAILQ_FOREACH(process, &processes->active, active_link)
        if (process->command) return false;
    return true;
}

static void settle(struct process *process) {
    process->state = PROCESS_ENDED;
    last_words_free(&process->last_words);
}

void processes_note_pressure(struct processes *processes, const Pressure *pressure) {
    if (pressure->monotonic_us < processes->pressure.monotonic_us) return;
    processes->pressure = *pressure;
    size_t blocks_max = processes->spool.blocks_max;
    spool_set_limit(&processes->spool, pressure->output_limit_bytes);
    processes->changes += blocks_max != processes->spool.blocks_max && processes->by_id.count > 0;
    struct process *process;
    TAILQ_FOREACH(process, &processes->active, active_link) {
        if (process->state != PROCESS_UNEXPLAINED || pressure->monotonic_us < process->ended_monotonic_us) continue;
        process->ending = blame_ending(process->ending, &process->at_start, pressure, &process->last_words);
        processes->changes += process->ending.reason != ERR_NONE;
        settle(process);
    }
}

/* ---- Holders ---- */

void process_take_over(struct processes *processes, struct process *process, const struct call *call) {
    process->holder.call = call;
    process->holder.deadline_ms = 0;
    output_pin(process->output, true);
    if (map_get(&processes->by_id, process->id)) set_active(processes, process, true);
}

void process_note_sent(struct process *process, const uint64_t offsets[OUTPUT_STREAMS]) {
    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        struct buf *unsent = &process->holder.unsent[i];
        uint64_t left = process->size[i] - offsets[i];
        if (left == 0)
            buf_free(unsent);
        else if (left < unsent->len)
            buf_consume(unsent, unsent->len - left);
    }
}

static void give_up_on_holder(struct process *process) {
    process->holder.deadline_ms = 0;
    drop_unsent(process);
    output_pin(process->output, false);
    process_cancel(process);
}

void process_let_go(struct process *process, uint64_t window_ms) {
    process->holder.call = NULL;
    process->holder.deadline_ms = clock_monotonic_ms() + window_ms;
    bool has_nothing_to_keep =
        process_has_ended(process) && !process->size[OUTPUT_STDOUT] && !process->size[OUTPUT_STDERR];
    if (window_ms == 0 || has_nothing_to_keep) give_up_on_holder(process);
}

static bool is_held(const struct process *process) { return process->holder.call || process->holder.deadline_ms; }

/* ---- The loop ---- */

static bool can_take_output(const struct process *process, int stream) {
    const struct command *command = process->command;
    return command->output[stream].len > 0 && command->state != COMMAND_STARTING &&
           (process->holder.unsent[stream].len < UNSENT_BYTES || command->state == COMMAND_EXITED);
}

static void take_output(struct processes *processes, struct process *process, int stream) {
    struct buf *fresh = &process->command->output[stream], *unsent = &process->holder.unsent[stream];
    spool_append(&processes->spool, &process->output->streams[stream], buf_slice(fresh));
    process->size[stream] += fresh->len;
    processes->changes++;
    if (process->state == PROCESS_RUNNING) last_words_add(&process->last_words, stream, buf_slice(fresh));
    if (is_held(process) && unsent->len == 0) {
        struct buf empty = *unsent;
        *unsent = *fresh;
        *fresh = empty;
    } else if (is_held(process)) {
        buf_append(unsent, buf_slice(fresh));
    }
    buf_free(fresh);
}

static void change_state(struct processes *processes, struct process *process, enum process_state state) {
    process->state = state;
    processes->changes++;
    processes->change_is_urgent |= process->kind == PROCESS_DETACHED;
}

static void follow_command(struct processes *processes, struct process *process) {
    const struct command *command = process->command;
    if (process->state == PROCESS_STARTING && command->state != COMMAND_STARTING) {
        process->pid = command->family.leader;
        change_state(processes, process, PROCESS_RUNNING);
    }
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        if (can_take_output(process, i)) take_output(processes, process, i);
    if (command->state != COMMAND_EXITED) return;
    if (process->state == PROCESS_RUNNING) {
        process->ending = command_ending(command);
        process->end_time_us = clock_wall_us();
        process->ended_monotonic_us = clock_monotonic_us();
        change_state(processes, process, PROCESS_UNEXPLAINED);
        enter_ended(processes, process);
        if (process->killed_on_request || !blame_is_possible(process->ending)) settle(process);
    }
    if (process->kind != PROCESS_DETACHED || !command_may_write(command)) command_release(take_ptr(&process->command));
}

static void step(struct processes *processes, struct process *process, uint64_t now_ms) {
    if (process->command && process->command->state == COMMAND_FAILED) {
        process->state = PROCESS_FAILED;
        process->failure = mem_copy(&process->command->err, sizeof(struct err));
        return forget(processes, process);
    }
    if (process->holder.deadline_ms && now_ms >= process->holder.deadline_ms) give_up_on_holder(process);
    if (process->command) follow_command(processes, process);
    set_active(processes, process, process->command || process->state != PROCESS_ENDED || is_held(process));
}

void processes_step(struct processes *processes) {
    commands_step(&processes->commands);
    uint64_t now_ms = clock_monotonic_ms();
    for (struct process *process = TAILQ_FIRST(&processes->active), *next; process; process = next) {
        next = TAILQ_NEXT(process, active_link);
        step(processes, process, now_ms);
    }
    for (int kind = 0; kind < PROCESS_KINDS; kind++)
        while (processes->ended_count[kind] > PROCESSES_ENDED_MAX)
            forget(processes, TAILQ_FIRST(&processes->ended[kind]));
}

void processes_watch(struct processes *processes, struct poller *poller) {
    const struct process *process;
    TAILQ_FOREACH(process, &processes->active, active_link) {
        bool has_unsent = process->holder.unsent[OUTPUT_STDOUT].len || process->holder.unsent[OUTPUT_STDERR].len;
        if (process->holder.deadline_ms && (process->command || has_unsent))
            poller_wake_at(poller, process->holder.deadline_ms);
        for (int i = 0; process->command && i < OUTPUT_STREAMS; i++)
            if (can_take_output(process, i)) poller_wake_now(poller);
    }
    commands_watch(&processes->commands, poller);
}
