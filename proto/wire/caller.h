/* What a call's header lets its caller see. */
#pragma once

#include "bothy/internal/v1/transport.pb-c.h"
#include "common/base/text.h"

/* In a minted token's list of methods, this stands for private routes. */
#define METHOD_NAME_PREVIEW "preview"
/* The query parameter in which a share link has its secret. */
#define SHARE_PARAMETER "bothy_share"

/* On the API's host. The token is in the fragment, which no server is sent. */
#define CONSOLE_PATH "/console/"
#define REVIEW_PATH CONSOLE_PATH "review#token="
#define SIGN_IN_PATH "/sign-in"

/* On the API's host, a trigger's key follows this. */
#define PUSH_PATH "/triggers/"

/* Where that starts, or else the text itself. */
static inline const char *share_secret_in(const char *text) {
    return text_after(strstr(text, SHARE_PARAMETER "=") ?: "", SHARE_PARAMETER "=") ?: text;
}

static inline int caller_refuse_replica(const char *name, struct err *err) {
    return err_set(err, ERR_PERMISSION_DENIED, 0,
                   "%s is a replica of a release, which stays as it was approved; fork it, or make another release",
                   name);
}

/* Whether something of that tenant, project and workspace is within the token's limits. An empty project or workspace
 * id is that of something larger, which a token limited to one does not reach. */
static inline bool caller_reaches(const Bothy__Internal__V1__CallHeader *caller, const char *tenant,
                                  const char *project, const char *workspace_id) {
    return (caller->tenant[0] ? text_equal(caller->tenant, tenant) : caller->by_operator) &&
           (!caller->only_project[0] || text_equal(caller->only_project, project)) &&
           (!caller->only_workspace_id[0] || text_equal(caller->only_workspace_id, workspace_id));
}

/* The task that a request means: the one that it names, or else its token's. */
static inline const char *caller_task(const Bothy__Internal__V1__CallHeader *caller, const char *named) {
    return named[0] ? named : caller->only_task;
}

static inline bool caller_reaches_task(const Bothy__Internal__V1__CallHeader *caller, const char *id,
                                       const char *project, const char *workspace_id) {
    return caller_reaches(caller, caller->tenant, project, workspace_id) &&
           (!caller->only_task[0] || text_equal(caller->only_task, id));
}

static inline int caller_refuse_task(const char *id, struct err *err) {
    if (!id[0]) return err_set(err, ERR_INVALID_ARGUMENT, 0, "`task` is empty; give a task's id");
    return err_set(err, ERR_TASK_NOT_FOUND, 0, "there is no task \"%.80s\"; `bothy task ls` lists them", id);
}
