/* What each kind of build does. These run on the job's first thread, and leave what they find in its build. */
#pragma once

#include "scheduler/worker/job.h"

void work_do(struct job *job); /* The whole job, with its last report. */

int work_pull(struct job *job, struct err *err);
int work_import(struct job *job, struct err *err);
int work_capture(struct job *job, struct err *err);
int work_roll_out(struct job *job, struct err *err);
int work_task(struct job *job, struct err *err);
/* These two start from the source's files. */
int work_dockerfile(struct job *job, const struct map *files, const char *name, struct err *err);
int work_pipeline(struct job *job, const struct map *files, const char *name, struct slice text, struct err *err);

int source_fetch(struct job *job, struct map *files, struct err *err);
