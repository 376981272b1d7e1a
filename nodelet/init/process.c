#include "nodelet/init/process.h"

#include "common/base/clock.h"

#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

#define ARGUMENT_OVERHEAD_BYTES 4 /* So that empty ones count too. */

static void keep_argv(struct process *process, char *const *argv, size_t argc) {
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

struct process *processes_find(const struct processes *processes, const char *id, struct err *err) {
    struct process *process = map_get(&processes->by_id, id);
    if (!process)
        err_set(err, ERR_PROCESS_NOT_FOUND, 0,
                "there is no process \"%.64s\", or it ended long ago or before the workspace last started; `bothy ps` "
                "lists those that are known",
                id);
    return process;
}

static void forget_first_ended(struct processes *processes) {
    struct process *first = NULL;
    MAP_FOREACH(entry, &processes->by_id) {
        struct process *process = entry->value;
        if (process->state != PROCESS_RUNNING && (!first || process->ended_monotonic_us < first->ended_monotonic_us))
            first = process;
    }
    if (!first) return;
    map_remove(&processes->by_id, first->id);
    processes->ended_count--;
    command_release(first->command);
    for (int i = 0; i < COMMAND_STREAMS; i++) spool_forget(&processes->spool, &first->output[i]);
    last_words_free(&first->last_words);
    for (size_t i = 0; i < first->argc; i++) free(first->argv[i]);
    free((void *)first->argv);
    free(first);
}

static void settle(struct process *process) {
    process->state = PROCESS_ENDED;
    last_words_free(&process->last_words);
}

void processes_note_pressure(struct processes *processes, const Pressure *pressure) {
    if (pressure->monotonic_us >= processes->limit_monotonic_us) {
        processes->limit_monotonic_us = pressure->monotonic_us;
        spool_set_limit(&processes->spool, pressure->output_limit_bytes);
    }
    MAP_FOREACH(entry, &processes->by_id) {
        struct process *process = entry->value;
        if (process->state != PROCESS_UNEXPLAINED || pressure->monotonic_us < process->ended_monotonic_us) continue;
        process->ending = blame_ending(process->ending, &process->at_start, pressure, &process->last_words);
        settle(process);
    }
}

static void step(struct processes *processes, struct process *process) {
    for (int i = 0; i < COMMAND_STREAMS; i++) {
        struct buf *output = &process->command->output[i];
        spool_append(&processes->spool, &process->output[i], buf_slice(output));
        if (process->state == PROCESS_RUNNING && output->len)
            last_words_add(&process->last_words, i, buf_slice(output));
        buf_free(output);
    }
    if (process->state != PROCESS_RUNNING || process->command->state != COMMAND_EXITED) return;
    process->ending = command_ending(process->command);
    process->end_time_us = clock_wall_us();
    process->ended_monotonic_us = clock_monotonic_us();
    process->state = PROCESS_UNEXPLAINED;
    processes->ended_count++;
    if (process->killed_on_request || !blame_is_possible(process->ending)) settle(process);
}

struct process *processes_add(struct processes *processes, struct command *command, char *const *argv, size_t argc,
                              const Pressure *at_start) {
    struct process *process = mem_new(struct process);
    process->command = command;
    process->at_start = *at_start;
    keep_argv(process, argv, argc);
    /* The time makes an id that sorts, and that no earlier init of this workspace has given out. */
    process->start_time_us = clock_wall_us();
    processes->last_start_time_us = MAX(process->start_time_us, processes->last_start_time_us + 1);
    (void)snprintf(process->id, sizeof process->id, "p%014jx", (uintmax_t)processes->last_start_time_us);
    map_put(&processes->by_id, process->id, process);
    step(processes, process); /* It may have ended already, and then nothing would wake the loop. */
    return process;
}

void processes_step(struct processes *processes) {
    MAP_FOREACH(entry, &processes->by_id) step(processes, entry->value);
    while (processes->ended_count > PROCESSES_ENDED_MAX) forget_first_ended(processes);
}

void processes_signal(struct processes *processes, struct process *process, int signal) {
    MAP_FOREACH(entry, &processes->by_id) {
        struct process *each = entry->value;
        each->killed_on_request |= signal == SIGKILL && (!process || each == process);
    }
    process ? command_signal(process->command, signal)
            : (void)family_signal((struct family){ .everyone = true }, signal);
}
