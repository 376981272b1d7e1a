/* Sandboxes and workspaces for a job. The scheduler deletes a workspace that the job has left behind. */
#pragma once

#include "scheduler/worker/api.h"

typedef Bothy__V1__SandboxServiceExecRequest SandboxRequest;
typedef Bothy__V1__WorkspaceServiceCreateRequest WorkspaceRequest;
#define NO_STEP SIZE_MAX

/* With the job's project and labels, and a step's limits where `resources`, which may be NULL, has none. */
SandboxRequest *sandbox_request(struct job *job, struct pool *pool, const char *image,
                                const Bothy__V1__Resources *resources);
WorkspaceRequest *workspace_request(struct job *job, struct pool *pool, const char *image,
                                    const Bothy__V1__Resources *resources);

struct sandbox_run {
    SandboxRequest *request;
    const struct map *inputs; /* Put at STEP_DIRECTORY, plain. May be NULL. */
    size_t step_index;        /* For its output. May be NO_STEP. */
    /* What comes of it. These last as long as the job. */
    struct map *outputs;
    const char *sandbox_id, *missing_output;
    const Bothy__V1__Exited *exited;
};
/* A command that fails is no failure here. One that the cluster cuts short runs again. */
int sandbox_run(struct job *job, struct sandbox_run *run, struct err *err);
/* Gives the step that end. ERR_STEP_FAILED, with a sentence that has no subject, unless it is a success. */
int step_take_exit(struct job *job, size_t index, Step *step, const Bothy__V1__Exited *exited, struct err *err);

/* Returns its id, which lasts as long as the job; or NULL. */
const char *workspace_create(struct job *job, WorkspaceRequest *request, const char *stem, struct err *err);
/* Any of the methods that take only the workspace. */
int workspace_tell(struct job *job, enum method_id method, const char *id, struct err *err);
const Bothy__V1__Workspace *workspace_get(struct job *job, const char *id, struct err *err);
int workspace_check_unmoved(struct job *job, const char *id, struct err *err); /* Otherwise ERR_UNAVAILABLE. */
/* `user` owns them. */
int workspace_upload(struct job *job, const char *id, struct file_feed feed, const char *user, struct err *err);
/* Adds the file or tree at that path, which is clean and relative to the root, under the same path. */
int workspace_download(struct job *job, const char *id, const char *path, struct map *files, struct err *err);
/* `snapshot` may be "". */
int workspace_export(struct job *job, const char *id, const char *snapshot, struct spool *spool,
                     struct content *ret_archive, struct err *err);
