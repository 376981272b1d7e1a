/* A command's family: every process that descends from it, as /proc shows them at one moment. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct family {
    pid_t keeper;  /* Adopts the orphans, and is no member itself. 0 if there is none, or it has been killed. */
    pid_t leader;  /* The command, and its process group. 0 if not known yet. */
    pid_t session; /* If that is not the leader's. With the leader, all there is to go by without a keeper. */
    bool everyone; /* The whole container is this command's, init aside. */
};

struct family_process {
    pid_t pid, parent, group, session;
    uint64_t cpu_ticks; /* Its own, and those of the children that it has reaped. */
    bool alive;         /* Not a zombie. */
    bool member;
};

/* The text of /proc/PID/stat. */
bool family_parse(const char *text, struct family_process *ret_process);
/* Sets `member` in a table that is sorted by pid. */
void family_mark(struct family family, struct family_process *table, size_t count);

struct family_census {
    size_t members, alive;
    uint64_t cpu_ms; /* Of the members, of those that they have reaped, and of those that the keeper has. */
};
bool family_has_children(void); /* Whether this process has any, dead or alive. */
/* Signal 0 only counts. A member that forks meanwhile can be missed, so repeat it until the census stays the same. */
struct family_census family_signal(struct family family, int signal);
