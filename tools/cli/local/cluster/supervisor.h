/* The process that stays behind `bothy up`: it starts the programs in order, keeps their logs, starts any again that
 * dies, and stops them in reverse order on SIGTERM. If it is killed they serve on, unsupervised and unlogged. */
#pragma once

#include "tools/cli/local/cluster/cluster.h"

#define RESTART_MS_MIN 100
#define RESTART_MS_MAX 10000

/* How long to wait before starting a program that has died after ran_ms, given the wait before that run (or 0). */
uint64_t supervisor_restart_delay_ms(uint64_t earlier_delay_ms, uint64_t ran_ms);

/* Starts a detached supervisor in the current directory, and returns when every program is ready. After a failure
 * some may still be running. */
int supervisor_start(const struct cluster *cluster, struct err *err);
/* The supervisor itself. Returns its exit status. */
int supervisor_main(void);
