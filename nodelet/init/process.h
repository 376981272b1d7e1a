/* The workspace's commands as the API knows them: who they are, what they wrote, and how they ended. Records and output
 * outlast init, in the spool. Whoever keeps a process past one turn of the loop holds it, and reads its public fields.
 * Owns: the commands, the outputs and the spool. */
#pragma once

#include "common/base/map.h"
#include "nodelet/ending/blame.h"
#include "nodelet/init/command.h"
#include "nodelet/init/output.h"

/* Of each kind. Past this, the first to have ended is forgotten with its output. */
#define PROCESSES_ENDED_MAX 256
#define PROCESS_ARGV_BYTES_MAX KIB
/* A foreground command keeps a quarter of the spool for each stream, or this much if that is more. */
#define PROCESS_FOREGROUND_KEPT_BYTES (8 * MIB)
#define PROCESS_RETRY_LIFETIME_S 3600 /* From its end. */
#define PROCESS_BREAK_WINDOW_MS 60000
#define PROCESS_RESUME_WINDOW_MS_MAX 3600000

/* Numbered as ProcessKind, but for a sandbox's command, which is a foreground one that everything else ends with. */
enum process_kind { PROCESS_SOLE, PROCESS_FOREGROUND, PROCESS_DETACHED, PROCESS_SERVICE, PROCESS_KINDS };

enum process_state {
    PROCESS_STARTING,
    PROCESS_FAILED, /* It never ran: see process_failure. */
    PROCESS_RUNNING,
    /* It has failed, and only a reading of the counters from after that can tell why. Every call brings a reading. One
     * that is too old was taken as the process ran, so that call may as well see it running. */
    PROCESS_UNEXPLAINED,
    PROCESS_ENDED,
};

/* Borrowed for the length of processes_start. */
struct process_spec {
    enum process_kind kind;
    struct spawn_spec spawn;
    struct allowance allowance; /* But for `millicores`. */
    bool open_stdin;
    const Bothy__V1__Terminal *terminal; /* Or NULL. */
    /* For a run of a service: its name, and its log, which gets the output. What a run leaves behind is killed. */
    const char *service;
    struct output *log;
    const char *retry_key; /* For processes_find_retried, unless it is NULL or empty. */
};

struct process {
    char id[17]; /* Ids sort by age. */
    enum process_kind kind;
    enum process_state state;
    pid_t pid; /* From PROCESS_RUNNING on. */
    int64_t start_time_us, end_time_us;
    struct ending ending; /* From PROCESS_UNEXPLAINED on; a limit may be blamed later. */

    /* For the files of this folder only. */
    char **argv, *service;
    size_t argc;
    struct terminal_size terminal; /* Zeroes if it has none. */
    uint64_t stdin_bytes;
    bool stdin_ended;        /* By a client. */
    struct command *command; /* NULL once nothing more can come of it. */
    struct output *output;
    uint64_t base[OUTPUT_STREAMS], size[OUTPUT_STREAMS];
    char *retry_key; /* Or NULL. */
    /* A foreground command is held up until its holder has been sent what it wrote, or has failed to come back. */
    struct {
        const struct call *call;
        uint64_t window_ms, deadline_ms;
        struct buf unsent[OUTPUT_STREAMS];
    } holder;

    /* Private. */
    TAILQ_ENTRY(process) active_link, ended_link;
    bool active, killed_on_request;
    unsigned references;
    uint64_t ended_monotonic_us;
    struct err *failure;
    Pressure at_start;
    struct last_words last_words;
};

TAILQ_HEAD(process_queue, process);

struct processes {
    /* The workspace is stopping: every process has been told to end, and processes_start fails. */
    bool closed;

    /* For the files of this folder only. */
    struct map by_id, logs, by_retry_key;
    struct commands commands;
    struct spool spool;
    int64_t last_start_time_us;
    uint64_t changes; /* Rises with every change to what index.h keeps. */
    bool change_is_urgent;

    /* Private. */
    Pressure pressure; /* The latest. */
    struct process_queue active, ended[PROCESS_KINDS];
    size_t ended_count[PROCESS_KINDS];
};

void processes_open(struct processes *processes, int spool_fd); /* A sandbox has no spool, and gives -1. */
void processes_note_pressure(struct processes *processes, const Pressure *pressure);
void processes_watch(struct processes *processes, struct poller *poller);
void processes_step(struct processes *processes);
/* Marks all that runs as ending with the workspace. The caller sends the signals. */
void processes_close(struct processes *processes);
bool processes_have_ended(const struct processes *processes);
void processes_free(struct processes *processes); /* For tests: with no command left. */

/* The result is held, and is PROCESS_STARTING. */
struct process *processes_start(struct processes *processes, const struct process_spec *spec, struct err *err);
/* One that has started. It is not held. */
struct process *processes_find(const struct processes *processes, const char *id, struct err *err);
/* The one that an earlier call with this key started, or NULL. It is not held, and may still be starting. */
struct process *processes_find_retried(const struct processes *processes, const char *retry_key);
struct process *process_hold(struct process *process);
void process_release(struct process *process); /* Does nothing to the command. Accepts NULL. */

static inline bool process_has_ended(const struct process *process) { return process->state >= PROCESS_UNEXPLAINED; }
const struct err *process_failure(const struct process *process);
struct excerpt process_excerpt(const struct process *process);

/* With its descendants. NULL stands for everything in the container but init. */
void processes_signal(struct processes *processes, struct process *process, int signal);
/* SIGTERM to it and its descendants, and SIGKILL after its grace period. It ends as CANCELED. */
void process_cancel(struct process *process);

/* The log of that name, as an earlier init left it or else empty. It is not held: it lasts until it is removed. */
struct output *processes_log(struct processes *processes, const char *name);
void processes_remove_log(struct processes *processes, const char *name); /* Drops its bytes too. */

/* ---- For the files of this folder only ---- */

/* Makes `call` the holder of a foreground command, in place of any other. */
void process_take_over(struct processes *processes, struct process *process, const struct call *call);
void process_note_sent(struct process *process, const uint64_t offsets[OUTPUT_STREAMS]);
/* The holder has gone. Unless another comes within that time, the command is cancelled. */
void process_let_go(struct process *process, uint64_t window_ms);
/* A record that was read from the spool, with all its public fields set. Takes it. */
void processes_adopt(struct processes *processes, struct process *process);
void process_keep_argv(struct process *process, char *const *argv, size_t argc);
