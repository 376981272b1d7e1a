/* Workers, and which of them has which build. A lease is kept in memory: a worker that attends anew lists those that it
 * holds, and a build that none has claimed after a while goes to another, as a new attempt with a new token. */
#pragma once

#include "proto/wire/job.h"
#include "scheduler/saving/history.h"
#include "scheduler/scheduler.h"
#include "scheduler/state/build.h"

#define JOBS_PER_TENANT_MAX 8 /* Running at once. Urgent ones do not count, and do not wait for this. */
#define JOB_ORPHAN_MS 10000

typedef Bothy__Internal__V1__JobLease JobLease;

void jobs_accept(struct scheduler *scheduler, struct call *call); /* JobService/Attend */
void jobs_dispatch(struct scheduler *scheduler); /* After anything that may have queued or ended one. */
void jobs_note_saved(struct scheduler *scheduler, const Transaction *step);
void jobs_tick(struct scheduler *scheduler, struct moment now);
void jobs_free(struct scheduler *scheduler);

const StoredBuild *jobs_check_lease(const struct state *state, const JobLease *lease, struct err *err);
struct slice jobs_live_log(const struct scheduler *scheduler, const StoredBuild *stored, size_t step_index);

void jobs_sweep(struct scheduler *scheduler, const char *tenant); /* See retention_sweep. */
