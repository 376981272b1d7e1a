/* What a call's header lets its caller see. */
#pragma once

#include "bothy/internal/v1/transport.pb-c.h"
#include "common/base/text.h"

/* In a minted token's list of methods, this stands for private routes. */
#define METHOD_NAME_PREVIEW "preview"
/* The query parameter in which a share link has its secret. */
#define SHARE_PARAMETER "bothy_share"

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
