/* A job: one command, in a sandbox or a workspace, with the caller's options read. What the unary and the streaming
 * calls have in common. */
#pragma once

#include "tools/sdk/c/calls/inputs.h"
#include "tools/sdk/c/calls/outputs.h"
#include "tools/sdk/c/calls/request.h"

/* Starts zeroed. */
struct job {
    struct pool pool;
    struct bothy_command command;
    struct inputs inputs;
    struct outputs *outputs; /* NULL in a workspace. */
};

/* Both set every field of the request that describes the job, except stdin and inputs. */
int job_in_sandbox(struct job *job, void *request, const struct bothy_sandbox *sandbox,
                   const struct bothy_command *command, struct err *err);
int job_in_workspace(struct job *job, void *request, const char *workspace, const struct bothy_command *command,
                     struct err *err);
void job_free(struct job *job); /* Fits scoped(). */

/* How long the command may take, for client_allow. */
uint64_t job_work_ms(const struct job *job);
extern const struct result_type exit_type; /* A bothy_result with no output, from an Exited. */
/* From either service's RunResponse, which it takes. */
struct bothy_result *job_result(void *response);
