/* What a client gives a command that runs: bytes for its stdin, their end, a new size for its terminal, and signals. */
#pragma once

#include "nodelet/init/process.h"

/* Applied in this order. */
struct input {
    const Bothy__V1__Terminal *terminal; /* Or NULL. */
    struct slice bytes;
    bool ends;
    int signal; /* Or 0. */
};

bool input_has_room(const struct process *process);
int input_check_signal(int signal, struct err *err);
/* Gives all or nothing. A command that has ended, or has closed its stdin, drops it without complaint. */
int input_give(struct processes *processes, struct process *process, struct input input, struct err *err);
