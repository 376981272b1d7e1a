/* A command's life: its start, its pipes, its time limits and its end. It knows nothing of connections, and goes on
 * without its holder for as long as it has a process to stop or a pipe to empty.
 * The holder reads the public fields after each turn of the loop, and consumes `output`. */
#pragma once

#include "nodelet/ending/ending.h"
#include "nodelet/init/family.h"
#include "nodelet/init/poller.h"
#include "nodelet/init/spawn.h"
#include "nodelet/init/terminal.h"

#include <sys/queue.h>

enum command_kind {
    COMMAND_ATTACHED, /* What it leaves running when it exits lives on. */
    COMMAND_DETACHED, /* The same, but the output of what it leaves running still comes. */
    COMMAND_SERVICE,  /* What it leaves running is killed. */
    COMMAND_SOLE,     /* A sandbox's: every other process ends with it. */
};

enum command_state {
    COMMAND_STARTING,
    COMMAND_FAILED, /* It never ran: see `err`. */
    COMMAND_RUNNING,
    COMMAND_EXITED, /* See command_ending. The last of its output is in `output`. */
};

enum { COMMAND_STDOUT, COMMAND_STDERR, COMMAND_STREAMS };

struct command {
    enum command_state state;
    struct err err;
    struct family family;               /* Its pid is the `leader`. */
    struct buf output[COMMAND_STREAMS]; /* The command is held up while one of these is full. */

    /* Private. */
    LIST_ENTRY(command) link;
    enum command_kind kind;
    struct port report, input_pipe, output_pipes[COMMAND_STREAMS];
    struct allowance allowance;
    uint64_t began_ms, look_ms; /* When it got its pid, and when to look at its time next; 0 for never. */
    struct overrun overrun;
    enum err_reason cause; /* Why it was cut short, if not by a limit. */
    int status;            /* As from waitpid. */
    struct buf input;
    struct buf held[COMMAND_STREAMS]; /* See mask.h. */
    uint64_t release_ms;
    bool input_ended, reaped, released;
    struct {
        bool present; /* If present, `input_pipe` and stdout's are its master. */
        struct terminal_end end;
    } terminal;
    struct {
        bool begun, done;
        uint64_t kill_ms, sweep_ms, give_up_ms;
        struct family_census census;
    } stop;
};

LIST_HEAD(commands, command);

/* `terminal` is zeroes for pipes. */
struct command *command_start(struct commands *commands, const struct spawn_spec *spec, enum command_kind kind,
                              struct allowance allowance, struct terminal_size terminal, struct err *err);
size_t command_unread_input(const struct command *command);           /* In bytes, beyond what its pipe holds. */
void command_give_input(struct command *command, struct slice bytes); /* Dropped if it has closed its stdin. */
void command_end_input(struct command *command);
bool command_takes_input(const struct command *command); /* Neither side has ended it. */
void command_resize(struct command *command, struct terminal_size size);
bool command_may_write(const struct command *command); /* It or a child still holds its stdout or stderr. */
struct ending command_ending(const struct command *command);
void command_signal(struct command *command, int signal); /* With its descendants, unless it has ended. */
/* SIGTERM to it and its descendants, and SIGKILL after its grace period, unless it has ended or is being stopped. */
void command_cancel(struct command *command);
/* The holder is done with it, which it may be only once it has failed or exited. */
void command_release(struct command *command);

void commands_watch(struct commands *commands, struct poller *poller);
void commands_step(struct commands *commands);
void commands_stop(struct commands *commands);          /* Each as at a time limit, which somebody else has found. */
void commands_note_shutdown(struct commands *commands); /* The signals are the caller's to send. */
/* For every child of init's, anyone's, that has been reaped or has stopped. */
void commands_note_child(struct commands *commands, pid_t pid, int status);
