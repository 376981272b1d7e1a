#include "nodelet/init/describe.h"

Bothy__V1__Process *describe_process(const struct process *process, bool with_any_end, struct description *room) {
    Bothy__V1__Process *entry = &room->process;
    *entry = (Bothy__V1__Process)BOTHY__V1__PROCESS__INIT;
    entry->id = (char *)process->id;
    entry->pid = (uint32_t)process->pid;
    entry->argv = process->argv;
    entry->n_argv = process->argc;
    entry->kind = (Bothy__V1__ProcessKind)process->kind;
    if (process->service) entry->service = process->service;
    room->start_time = timestamp_from_us(process->start_time_us);
    entry->start_time = &room->start_time;
    if (with_any_end ? process_has_ended(process) : process->state == PROCESS_ENDED) {
        room->end_time = timestamp_from_us(process->end_time_us);
        entry->end_time = &room->end_time;
        entry->exited = ending_describe(process->ending, &room->ending);
    }
    struct excerpt excerpt = process_excerpt(process);
    entry->stdout_bytes = excerpt.size[OUTPUT_STDOUT];
    entry->stderr_bytes = excerpt.size[OUTPUT_STDERR];
    entry->stdout_dropped_bytes = excerpt_first_kept(&excerpt, OUTPUT_STDOUT);
    entry->stderr_dropped_bytes = excerpt_first_kept(&excerpt, OUTPUT_STDERR);
    if (process->terminal.columns) {
        room->terminal = (Bothy__V1__Terminal)BOTHY__V1__TERMINAL__INIT;
        room->terminal.columns = process->terminal.columns;
        room->terminal.rows = process->terminal.rows;
        entry->terminal = &room->terminal;
    }
    entry->stdin_bytes = process->stdin_bytes;
    entry->stdin_open = process->command && command_takes_input(process->command);
    return entry;
}
