/* The detached commands: who they are, what they wrote, and how they ended.
 * Owns: each one's command, and the spool. Start with { .spool.fd = ... }. */
#pragma once

#include "common/base/map.h"
#include "nodelet/ending/blame.h"
#include "nodelet/init/command.h"
#include "nodelet/init/spool.h"

#define PROCESSES_ENDED_MAX 256 /* Past this, the first to have ended is forgotten with its output. */
#define PROCESS_ARGV_BYTES_MAX KIB

enum process_state {
    PROCESS_RUNNING,
    /* It has failed, and only a reading of the counters from after that can tell why. Every call brings a reading. One
     * that is too old was taken as the process ran, so that call may as well see it running. */
    PROCESS_UNEXPLAINED,
    PROCESS_ENDED,
};

struct process {
    char id[17];
    char **argv;
    size_t argc;
    int64_t start_time_us, end_time_us;
    enum process_state state;
    struct ending ending;
    struct command *command;
    struct spool_stream output[COMMAND_STREAMS];

    /* Private. */
    uint64_t ended_monotonic_us;
    Pressure at_start;
    struct last_words last_words;
    bool killed_on_request;
};

struct processes {
    struct map by_id; /* Ids sort by age. */
    struct spool spool;
    /* Private. */
    int64_t last_start_time_us;
    uint64_t limit_monotonic_us;
    size_t ended_count;
};

/* Takes a detached command that has started, and copies the rest. */
struct process *processes_add(struct processes *processes, struct command *command, char *const *argv, size_t argc,
                              const Pressure *at_start);
/* The result lasts until the next processes_step. */
struct process *processes_find(const struct processes *processes, const char *id, struct err *err);
void processes_note_pressure(struct processes *processes, const Pressure *pressure);
void processes_step(struct processes *processes); /* After commands_step. */

/* With its descendants. NULL stands for everything in the container but init. */
void processes_signal(struct processes *processes, struct process *process, int signal);
