/* This process's terminal and signals, lent to a remote command. One loan at a time, since handlers need globals. */
#pragma once

#include <bothy.h>

struct terminal_use {
    bool remote;       /* The command has a terminal. */
    bool input;        /* It gets stdin. With `remote`, a terminal there goes into raw mode. */
    bool follow_size;  /* It is told of each new size. */
    bool pass_signals; /* It gets SIGQUIT, SIGUSR1 and SIGUSR2; with `remote`, SIGINT too. */
};

struct bothy_terminal terminal_size(void); /* Zero by zero if no standard descriptor is a terminal. */
/* Until terminal_end, any signal that can be caught and ends or stops the process restores the terminal first. */
void terminal_begin(struct bothy *client, struct terminal_use use);
/* `exited`: the command had its chance to leave the screen in order. */
void terminal_end(bool exited);
void terminal_restore(void); /* For a signal handler, on the way out. Harmless without a loan. */
bool terminal_is_raw(void);
