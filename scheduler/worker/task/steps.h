/* A worker's steps for a task. Each leaves what it finds in the job's findings. */
#pragma once

#include "scheduler/worker/container.h"

typedef Bothy__V1__Task Task;

/* Those of a task have this label, with its id. The next task of the workspace deletes them. */
#define TASK_LABEL "bothy-task"

/* `suffix` follows "task-ID" in its name. Returns its id, which lasts as long as the job; or NULL. */
char *task_take_snapshot(struct job *job, const char *suffix, bool waits_for_store, struct err *err);
int task_survey(struct job *job, struct err *err);
int task_verify(struct job *job, struct err *err);
