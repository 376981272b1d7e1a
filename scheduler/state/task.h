/* Tasks, from their start to their close. Whatever touches a workspace's disk is a step, which a worker does as a build
 * of its own kind. task_draft.c reads requests, spend.h counts, and comment.h has the review. */
#pragma once

#include "scheduler/state/access.h"
#include "scheduler/state/build.h"

#define TASKS_MAX 5000 /* For each tenant. Then the oldest that is closed goes. */
#define TASK_ROUNDS_MAX 50
#define TASK_NOTES_MAX 64
#define TASK_TEXT_BYTES_MAX (4 * KIB) /* Of an outcome, a stop condition, a command, a summary or a comment. */
#define TASK_NOTE_BYTES_MAX KIB       /* And of a waiver's reason. */
#define TASK_TIME_MS_MAX (24 * 3600 * UINT64_C(1000))
#define VERIFY_MS_MAX (3600 * UINT64_C(1000))
#define REPORTED_TOKENS_MAX UINT64_C(1000000000000) /* Of each kind, in one call. */

typedef Bothy__V1__Task Task;
typedef Bothy__V1__TaskBudget TaskBudget;
typedef Bothy__Internal__V1__TaskFindings TaskFindings;
#define TASK_STATE(name) BOTHY__V1__TASK_STATE__TASK_STATE_##name
#define TASK_STEP(name) BOTHY__INTERNAL__V1__TASK_STEP__TASK_STEP_##name
#define VERIFICATION_STATE(name) BOTHY__V1__VERIFICATION_STATE__VERIFICATION_STATE_##name

/* Who acts on a task, and when. */
struct actor {
    const Token *token;
    struct asker asker;
    bool is_own; /* The token is a task's own. */
    bool is_person, is_admin;
};
struct actor task_actor(const struct state *state, const CallHeader *caller, int64_t now_us); /* Its token is there. */

/* ---- task_draft.c ---- */

/* Checks the request, and fills in the defaults. The result has no id or state yet, and is for message_free. */
Task *task_draft(const struct state *state, const CallHeader *caller, const struct actor *actor,
                 const Bothy__V1__TaskServiceCreateRequest *request, struct err *err);
/* `old` with what `given`, which may be NULL, sets. It borrows from both. */
int task_merge_budget(const TaskBudget *old, const TaskBudget *given, TaskBudget *ret_budget, struct err *err);
int task_check_text(const char *field, const char *text, size_t bytes_max, bool is_required, struct err *err);

/* ---- task.c. Each that changes a task returns it as it is now, or NULL. ---- */

const StoredTask *task_get(const struct state *state, const char *tenant, const char *id); /* Or NULL. */
const StoredTask *task_find(const struct state *state, const CallHeader *caller, const char *id, struct err *err);
Task *task_describe(const struct state *state, const StoredTask *stored, bool in_full, int64_t now_us); /* Clones. */
const char *task_state_word(Bothy__V1__TaskState state);                                                /* "running" */
/* Why its token can change nothing now, or NULL. The caller frees it. */
char *task_halt_message(const Task *task);
bool task_is_over_budget(const Task *task);
/* A workspace's policy, leaving aside a task's that stands in for it. */
Bothy__V1__EgressPolicy *task_own_egress(const struct state *state, const Placement *placement);
int task_check_open(const Task *task, struct err *err);
void task_announce(struct state *state, const Task *task, const char *what, const char *message); /* "task.WHAT" */

const StoredTask *task_start(struct state *state, const Task *draft, const struct actor *actor, struct err *err);
const StoredToken *task_mint(struct state *state, const StoredTask *stored, const struct actor *actor,
                             const struct token_mark *mark, struct err *err);
const StoredTask *task_add_note(struct state *state, const StoredTask *stored, Bothy__V1__TaskNoteKind kind,
                                const char *text, int64_t now_us, struct err *err);
const StoredTask *task_report_tokens(struct state *state, const StoredTask *stored,
                                     const Bothy__V1__ModelTokens *tokens, int64_t now_us, struct err *err);
/* With `halts`, its workspace's processes are ended. */
const StoredTask *task_finish(struct state *state, const StoredTask *stored, const struct actor *actor,
                              const char *summary, bool halts, struct err *err);
const StoredTask *task_waive(struct state *state, const StoredTask *stored, const struct actor *actor,
                             const char *reason, struct err *err);
const StoredTask *task_accept(struct state *state, const StoredTask *stored, const struct actor *actor,
                              struct err *err);
const StoredTask *task_revise(struct state *state, const StoredTask *stored, const struct actor *actor,
                              const Bothy__V1__TaskServiceReviseRequest *request, struct err *err);
const StoredTask *task_roll_back(struct state *state, const StoredTask *stored, const struct actor *actor,
                                 struct err *err);
int task_delete(struct state *state, const StoredTask *stored, struct err *err);
void tasks_forget_project(struct state *state, const char *tenant, const char *project);

/* `why` is NULL for success. `findings` may be NULL. */
void task_end_step(struct state *state, const StoredBuild *step, const TaskFindings *findings, const struct err *why,
                   int64_t now_us);
/* Stops those that have reached a budget, and closes those whose workspace has gone. */
void tasks_judge(struct state *state, int64_t now_us);
