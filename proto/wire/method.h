/* The method table: every call that a program answers, with its whole policy in one row. */
#pragma once

#include "bothy/internal/v1/charter.pb-c.h"
#include "bothy/internal/v1/directory.pb-c.h"
#include "bothy/internal/v1/hold.pb-c.h"
#include "bothy/internal/v1/init.pb-c.h"
#include "bothy/internal/v1/job.pb-c.h"
#include "bothy/internal/v1/placement.pb-c.h"
#include "bothy/internal/v1/proxy.pb-c.h"
#include "bothy/internal/v1/record.pb-c.h"
#include "bothy/internal/v1/sign_in.pb-c.h"
#include "bothy/internal/v1/transport.pb-c.h"
#include "bothy/internal/v1/tree.pb-c.h"
#include "bothy/v1/access.pb-c.h"
#include "bothy/v1/account.pb-c.h"
#include "bothy/v1/audit.pb-c.h"
#include "bothy/v1/blob.pb-c.h"
#include "bothy/v1/browser.pb-c.h"
#include "bothy/v1/budget.pb-c.h"
#include "bothy/v1/build.pb-c.h"
#include "bothy/v1/cluster.pb-c.h"
#include "bothy/v1/code.pb-c.h"
#include "bothy/v1/egress.pb-c.h"
#include "bothy/v1/event.pb-c.h"
#include "bothy/v1/file.pb-c.h"
#include "bothy/v1/image.pb-c.h"
#include "bothy/v1/invoice.pb-c.h"
#include "bothy/v1/node.pb-c.h"
#include "bothy/v1/plan.pb-c.h"
#include "bothy/v1/port.pb-c.h"
#include "bothy/v1/process.pb-c.h"
#include "bothy/v1/project.pb-c.h"
#include "bothy/v1/release.pb-c.h"
#include "bothy/v1/review.pb-c.h"
#include "bothy/v1/route.pb-c.h"
#include "bothy/v1/sandbox.pb-c.h"
#include "bothy/v1/secret.pb-c.h"
#include "bothy/v1/service.pb-c.h"
#include "bothy/v1/share.pb-c.h"
#include "bothy/v1/snapshot.pb-c.h"
#include "bothy/v1/stripe.pb-c.h"
#include "bothy/v1/task.pb-c.h"
#include "bothy/v1/tenant.pb-c.h"
#include "bothy/v1/trigger.pb-c.h"
#include "bothy/v1/usage.pb-c.h"
#include "bothy/v1/visit.pb-c.h"
#include "bothy/v1/volume.pb-c.h"
#include "bothy/v1/webhook.pb-c.h"
#include "bothy/v1/workspace.pb-c.h"
#include "common/base/mem.h"

#include <stdbool.h>

/* Who decides. The edge finds the node of a workspace from the first message's `workspace` field, and that of a new
 * sandbox by asking for a grant with its `project`, `image`, `resources`, `labels`, `mounts`, `egress` and
 * `scheduling`. CodeService and BrowserService reach the node as commands: see edge/helper/helper.h. */
enum owner { OWNER_SCHEDULER, OWNER_BILLING, OWNER_WORKSPACE_NODE, OWNER_GRANTED_NODE, OWNER_NODE };

/* What a token may do, which follows from its principal's role. Edges store these: add bits, but renumber none. */
enum scope {
    SCOPE_NONE = 0, /* An internal method: no token reaches it. */
    SCOPE_READ = 1 << 0,
    SCOPE_WRITE = 1 << 1,
    SCOPE_EXEC = 1 << 2,
    SCOPE_FILES = 1 << 3,
    SCOPE_PREVIEW = 1 << 4, /* Use private routes. */
    SCOPE_USAGE = 1 << 5,
    SCOPE_OPERATE = 1 << 6, /* Only the operator's admins have it. */
    SCOPE_MANAGE = 1 << 7,  /* Principals and API keys. No minted token has it. */
    SCOPE_AUDIT = 1 << 8,
    SCOPE_SELF = 1 << 9,        /* Every token but a share link has it, whatever methods it is limited to. */
    SCOPE_BILLING = 1 << 10,    /* Accounts and invoices to read, and budgets to set. */
    SCOPE_ACCOUNTING = 1 << 11, /* Only the operator's admins and finance have it. */
    SCOPE_APPROVE = 1 << 12,
    SCOPE_ROLLOUT = 1 << 13, /* No method needs it, but changing a release's replicas does. No role has it. */
};
#define SCOPES_OF_THE_OPERATOR (SCOPE_OPERATE | SCOPE_ACCOUNTING)

/* Whether an operator's key must name a tenant to make the call. */
enum realm { REALM_ONE, REALM_ANY };

/* The narrowest token that may make the call: one for the whole tenant, one limited to a project, or even one limited
 * to a workspace. For the last two the owner keeps the call within the limit; for a workspace's node, the edge does. */
enum reach { REACH_TENANT, REACH_PROJECT, REACH_WORKSPACE };

/* Which of our programs may make the call. The edge makes every public one. */
enum role {
    ROLE_EDGE = 1 << 0,
    ROLE_NODELET = 1 << 1,
    ROLE_BILLING = 1 << 2,
    ROLE_WORKER = 1 << 3,
    ROLE_SENDER = ROLE_EDGE | ROLE_NODELET
};

enum shape { SHAPE_UNARY = 0, SHAPE_CLIENT_STREAM = 1, SHAPE_SERVER_STREAM = 2, SHAPE_BOTH_STREAM = 3 };

enum effect { EFFECT_READS, EFFECT_CHANGES };

/* No message in either direction is larger. */
#define MESSAGE_BYTES_MAX (16 * MIB)

/* The limit is on each request message. */
/* clang-format off */
#define PUBLIC_METHODS(X) \
    /*id                   service    rpc              owner           scope    realm  reach      shape          effect   limit */ \
    X(SANDBOX_RUN,         sandbox,   "Run",           GRANTED_NODE,   EXEC,    ONE,   PROJECT,   UNARY,         CHANGES, 8 * MIB) \
    X(SANDBOX_EXEC,        sandbox,   "Exec",          GRANTED_NODE,   EXEC,    ONE,   PROJECT,   BOTH_STREAM,   CHANGES, 8 * MIB) \
    X(PROCESS_RUN,         process,   "Run",           WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 8 * MIB) \
    X(PROCESS_EXEC,        process,   "Exec",          WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, BOTH_STREAM,   CHANGES, 8 * MIB) \
    X(PROCESS_START,       process,   "Start",         WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 1 * MIB) \
    X(PROCESS_LIST,        process,   "List",          WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(PROCESS_READ,        process,   "Read",          WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, SERVER_STREAM, READS,   4 * KIB) \
    X(PROCESS_SIGNAL,      process,   "Signal",        WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(PROCESS_ATTACH,      process,   "Attach",        WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, BOTH_STREAM,   CHANGES, 8 * MIB) \
    X(PROCESS_WAIT,        process,   "Wait",          WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         READS,   8 * KIB) \
    X(PROCESS_WRITE,       process,   "Write",         WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 1 * MIB) \
    X(PROCESS_RESIZE,      process,   "Resize",        WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(SERVICE_CREATE,      service,   "Create",        WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 128 * KIB) \
    X(SERVICE_LIST,        service,   "List",          WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(SERVICE_GET,         service,   "Get",           WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(SERVICE_READ,        service,   "Read",          WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, SERVER_STREAM, READS,   4 * KIB) \
    X(SERVICE_START,       service,   "Start",         WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(SERVICE_STOP,        service,   "Stop",          WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(SERVICE_DELETE,      service,   "Delete",        WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(CODE_RUN,            code,      "Run",           WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, SERVER_STREAM, CHANGES, 1 * MIB) \
    X(CODE_CREATE,         code,      "Create",        WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 16 * KIB) \
    X(CODE_LIST,           code,      "List",          WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(CODE_INTERRUPT,      code,      "Interrupt",     WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(CODE_DELETE,         code,      "Delete",        WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(BROWSER_OPEN,        browser,   "Open",          WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(BROWSER_SCREENSHOT,  browser,   "Screenshot",    WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 128 * KIB) \
    X(FILE_READ,           file,      "Read",          WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, SERVER_STREAM, READS,   16 * KIB) \
    X(FILE_WRITE,          file,      "Write",         WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, CLIENT_STREAM, CHANGES, 8 * MIB) \
    X(FILE_STAT,           file,      "Stat",          WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, UNARY,         READS,   16 * KIB) \
    X(FILE_LIST,           file,      "List",          WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, UNARY,         READS,   16 * KIB) \
    X(FILE_MAKE_DIRECTORY, file,      "MakeDirectory", WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, UNARY,         CHANGES, 16 * KIB) \
    X(FILE_MOVE,           file,      "Move",          WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, UNARY,         CHANGES, 32 * KIB) \
    X(FILE_REMOVE,         file,      "Remove",        WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, UNARY,         CHANGES, 16 * KIB) \
    X(FILE_SEARCH,         file,      "Search",        WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, SERVER_STREAM, READS,   32 * KIB) \
    X(FILE_WATCH,          file,      "Watch",         WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, SERVER_STREAM, READS,   32 * KIB) \
    X(FILE_UPLOAD_TAR,     file,      "UploadTar",     WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, CLIENT_STREAM, CHANGES, 8 * MIB) \
    X(FILE_DOWNLOAD_TAR,   file,      "DownloadTar",   WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, SERVER_STREAM, READS,   16 * KIB) \
    X(FILE_UPLOAD,         file,      "Upload",        WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, CLIENT_STREAM, CHANGES, 8 * MIB) \
    X(FILE_DOWNLOAD,       file,      "Download",      WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, SERVER_STREAM, READS,   16 * KIB) \
    X(SNAPSHOT_CREATE,     snapshot,  "Create",        WORKSPACE_NODE, WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 16 * KIB) \
    X(SNAPSHOT_LIST,       snapshot,  "List",          WORKSPACE_NODE, READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(SNAPSHOT_DELETE,     snapshot,  "Delete",        WORKSPACE_NODE, WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(SNAPSHOT_RESTORE,    snapshot,  "Restore",       WORKSPACE_NODE, WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(SNAPSHOT_DIFF,       snapshot,  "Diff",          WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, SERVER_STREAM, READS,   128 * KIB) \
    X(SNAPSHOT_EXPORT,     snapshot,  "Export",        WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, SERVER_STREAM, READS,   4 * KIB) \
    X(SNAPSHOT_IMPORT,     snapshot,  "Import",        WORKSPACE_NODE, FILES,   ONE,   WORKSPACE, CLIENT_STREAM, CHANGES, 8 * MIB) \
    X(WORKSPACE_CREATE,    workspace, "Create",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 128 * KIB) \
    X(WORKSPACE_GET,       workspace, "Get",           SCHEDULER,      READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(WORKSPACE_UPDATE,    workspace, "Update",        SCHEDULER,      WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 16 * KIB) \
    X(WORKSPACE_LIST,      workspace, "List",          SCHEDULER,      READ,    ANY,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(WORKSPACE_START,     workspace, "Start",         WORKSPACE_NODE, WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(WORKSPACE_STOP,      workspace, "Stop",          WORKSPACE_NODE, WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(WORKSPACE_SLEEP,     workspace, "Sleep",         WORKSPACE_NODE, WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(WORKSPACE_SAVE,      workspace, "Save",          WORKSPACE_NODE, WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(WORKSPACE_FORK,      workspace, "Fork",          SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 128 * KIB) \
    X(WORKSPACE_DELETE,    workspace, "Delete",        SCHEDULER,      WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(VOLUME_CREATE,       volume,    "Create",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 16 * KIB) \
    X(VOLUME_GET,          volume,    "Get",           SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(VOLUME_LIST,         volume,    "List",          SCHEDULER,      READ,    ANY,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(VOLUME_ATTACH,       volume,    "Attach",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 16 * KIB) \
    X(VOLUME_DETACH,       volume,    "Detach",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(VOLUME_DELETE,       volume,    "Delete",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(ROUTE_CREATE,        route,     "Create",        SCHEDULER,      WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(ROUTE_LIST,          route,     "List",          SCHEDULER,      READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(ROUTE_DELETE,        route,     "Delete",        SCHEDULER,      WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(ROUTE_GET_PROOF,     route,     "GetProof",      SCHEDULER,      WRITE,   ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(SHARE_CREATE,        share,     "Create",        SCHEDULER,      PREVIEW, ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(SHARE_LIST,          share,     "List",          SCHEDULER,      READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(SHARE_REVOKE,        share,     "Revoke",        SCHEDULER,      PREVIEW, ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(VISIT_LIST,          visit,     "List",          BILLING,        READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(PORT_FORWARD,        port,      "Forward",       WORKSPACE_NODE, EXEC,    ONE,   WORKSPACE, BOTH_STREAM,   CHANGES, 1 * MIB) \
    X(EGRESS_GET,          egress,    "Get",           SCHEDULER,      READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(EGRESS_UPDATE,       egress,    "Update",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 128 * KIB) \
    X(EGRESS_GET_BOUNDS,   egress,    "GetBounds",     SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(EGRESS_SET_BOUND,    egress,    "SetBound",      SCHEDULER,      MANAGE,  ONE,   TENANT,    UNARY,         CHANGES, 128 * KIB) \
    X(EGRESS_SET_OPERATOR_BOUND, egress,    "SetOperatorBound", SCHEDULER,      OPERATE, ONE,   TENANT,    UNARY,         CHANGES, 128 * KIB) \
    X(EGRESS_LIST_DECISIONS, egress,    "ListDecisions", BILLING,        READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(EGRESS_SUGGEST,      egress,    "Suggest",       BILLING,        READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(SECRET_SET,          secret,    "Set",           SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 32 * KIB) \
    X(SECRET_ROTATE,       secret,    "Rotate",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 16 * KIB) \
    X(SECRET_LIST,         secret,    "List",          SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(SECRET_DELETE,       secret,    "Delete",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(BLOB_CREATE,         blob,      "Create",        SCHEDULER,      FILES,   ONE,   PROJECT,   CLIENT_STREAM, CHANGES, 1 * MIB) \
    X(BLOB_READ,           blob,      "Read",          SCHEDULER,      FILES,   ONE,   PROJECT,   SERVER_STREAM, READS,   4 * KIB) \
    X(IMAGE_PULL,          image,     "Pull",          SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(IMAGE_IMPORT,        image,     "Import",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(IMAGE_CAPTURE,       image,     "Capture",       SCHEDULER,      FILES,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(IMAGE_BUILD,         image,     "Build",         SCHEDULER,      EXEC,    ONE,   PROJECT,   UNARY,         CHANGES, 128 * KIB) \
    X(IMAGE_GET,           image,     "Get",           SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(IMAGE_LIST,          image,     "List",          SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(IMAGE_TAG,           image,     "Tag",           SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(IMAGE_DELETE,        image,     "Delete",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(BUILD_CREATE,        build,     "Create",        SCHEDULER,      EXEC,    ONE,   PROJECT,   UNARY,         CHANGES, 128 * KIB) \
    X(BUILD_GET,           build,     "Get",           SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(BUILD_LIST,          build,     "List",          SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(BUILD_WATCH,         build,     "Watch",         SCHEDULER,      READ,    ONE,   PROJECT,   SERVER_STREAM, READS,   4 * KIB) \
    X(BUILD_CANCEL,        build,     "Cancel",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(BUILD_RETRY,         build,     "Retry",         SCHEDULER,      EXEC,    ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(BUILD_VERIFY,        build,     "Verify",        SCHEDULER,      EXEC,    ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(BUILD_GET_PROVENANCE, build,     "GetProvenance", SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(BUILD_DELETE,        build,     "Delete",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(TRIGGER_CREATE,      trigger,   "Create",        SCHEDULER,      EXEC,    ONE,   PROJECT,   UNARY,         CHANGES, 16 * KIB) \
    X(TRIGGER_LIST,        trigger,   "List",          SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(TRIGGER_DELETE,      trigger,   "Delete",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(ENVIRONMENT_SET,     environment, "Set",           SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 16 * KIB) \
    X(ENVIRONMENT_GET,     environment, "Get",           SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(ENVIRONMENT_LIST,    environment, "List",          SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(ENVIRONMENT_DELETE,  environment, "Delete",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(RELEASE_CREATE,      release,   "Create",        SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(RELEASE_APPROVE,     release,   "Approve",       SCHEDULER,      APPROVE, ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(RELEASE_CANCEL,      release,   "Cancel",        SCHEDULER,      APPROVE, ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(RELEASE_ROLLBACK,    release,   "Rollback",      SCHEDULER,      WRITE,   ONE,   PROJECT,   UNARY,         CHANGES, 4 * KIB) \
    X(RELEASE_GET,         release,   "Get",           SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(RELEASE_LIST,        release,   "List",          SCHEDULER,      READ,    ONE,   PROJECT,   UNARY,         READS,   4 * KIB) \
    X(TASK_CREATE,         task,      "Create",        SCHEDULER,      EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 128 * KIB) \
    X(TASK_GET,            task,      "Get",           SCHEDULER,      READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(TASK_LIST,           task,      "List",          SCHEDULER,      READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(TASK_WAIT,           task,      "Wait",          SCHEDULER,      READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(TASK_CREATE_TOKEN,   task,      "CreateToken",   SCHEDULER,      EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(TASK_ADD_NOTE,       task,      "AddNote",       SCHEDULER,      EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(TASK_REPORT_TOKENS,  task,      "ReportTokens",  SCHEDULER,      EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(TASK_FINISH,         task,      "Finish",        SCHEDULER,      EXEC,    ONE,   WORKSPACE, UNARY,         CHANGES, 16 * KIB) \
    X(TASK_STOP,           task,      "Stop",          SCHEDULER,      WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(TASK_GET_DIFF,       task,      "GetDiff",       SCHEDULER,      READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(TASK_LIST_TRACE,     task,      "ListTrace",     BILLING,        READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(TASK_WAIVE,          task,      "Waive",         SCHEDULER,      APPROVE, ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(TASK_ACCEPT,         task,      "Accept",        SCHEDULER,      APPROVE, ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(TASK_REVISE,         task,      "Revise",        SCHEDULER,      APPROVE, ONE,   WORKSPACE, UNARY,         CHANGES, 16 * KIB) \
    X(TASK_ROLLBACK,       task,      "Rollback",      SCHEDULER,      WRITE,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(TASK_COMPARE,        task,      "Compare",       SCHEDULER,      USAGE,   ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(TASK_DELETE,         task,      "Delete",        SCHEDULER,      AUDIT,   ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(REVIEW_CREATE,       review,    "Create",        SCHEDULER,      PREVIEW, ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(REVIEW_LIST,         review,    "List",          SCHEDULER,      READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(REVIEW_REVOKE,       review,    "Revoke",        SCHEDULER,      PREVIEW, ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(REVIEW_OPEN_APP,     review,    "OpenApp",       SCHEDULER,      PREVIEW, ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(COMMENT_CREATE,      comment,   "Create",        SCHEDULER,      PREVIEW, ONE,   WORKSPACE, UNARY,         CHANGES, 16 * KIB) \
    X(COMMENT_LIST,        comment,   "List",          SCHEDULER,      READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(COMMENT_WAIT,        comment,   "Wait",          SCHEDULER,      READ,    ONE,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(COMMENT_RESOLVE,     comment,   "Resolve",       SCHEDULER,      PREVIEW, ONE,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(PROJECT_CREATE,      project,   "Create",        SCHEDULER,      WRITE,   ONE,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(PROJECT_LIST,        project,   "List",          SCHEDULER,      READ,    ANY,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(PROJECT_DELETE,      project,   "Delete",        SCHEDULER,      WRITE,   ONE,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(EVENT_WATCH,         event,     "Watch",         SCHEDULER,      READ,    ANY,   WORKSPACE, SERVER_STREAM, READS,   4 * KIB) \
    X(USAGE_EXPORT,        usage,     "Export",        BILLING,        USAGE,   ANY,   WORKSPACE, SERVER_STREAM, READS,   16 * KIB) \
    X(USAGE_GET_COST,      usage,     "GetCost",       BILLING,        USAGE,   ONE,   WORKSPACE, UNARY,         READS,   16 * KIB) \
    X(PLAN_CREATE,         plan,      "Create",        BILLING,        ACCOUNTING, ANY,   TENANT,    UNARY,         CHANGES, 16 * KIB) \
    X(PLAN_LIST,           plan,      "List",          BILLING,        USAGE,   ANY,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(PLAN_COMPARE,        plan,      "Compare",       BILLING,        USAGE,   ONE,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(ACCOUNT_GET,         account,   "Get",           BILLING,        BILLING, ONE,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(ACCOUNT_UPDATE,      account,   "Update",        BILLING,        ACCOUNTING, ONE,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(ACCOUNT_ASSIGN_PLAN, account,   "AssignPlan",    BILLING,        ACCOUNTING, ONE,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(ACCOUNT_GRANT_CREDIT, account,   "GrantCredit",   BILLING,        ACCOUNTING, ONE,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(BUDGET_SET,          budget,    "Set",           BILLING,        BILLING, ONE,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(BUDGET_LIST,         budget,    "List",          BILLING,        USAGE,   ONE,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(BUDGET_DELETE,       budget,    "Delete",        BILLING,        BILLING, ONE,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(INVOICE_CLOSE,       invoice,   "Close",         BILLING,        ACCOUNTING, ANY,   TENANT,    SERVER_STREAM, CHANGES, 4 * KIB) \
    X(INVOICE_LIST,        invoice,   "List",          BILLING,        BILLING, ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(INVOICE_GET,         invoice,   "Get",           BILLING,        BILLING, ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(INVOICE_RENDER,      invoice,   "Render",        BILLING,        BILLING, ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(INVOICE_SUMMARIZE,   invoice,   "Summarize",     BILLING,        BILLING, ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(INVOICE_VERIFY,      invoice,   "Verify",        BILLING,        BILLING, ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(INVOICE_CREDIT,      invoice,   "Credit",        BILLING,        ACCOUNTING, ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(STRIPE_LIST,         stripe,    "List",          BILLING,        BILLING, ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(AUDIT_LIST,          audit,     "List",          BILLING,        AUDIT,   ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(PRINCIPAL_CREATE,    principal, "Create",        SCHEDULER,      MANAGE,  ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(PRINCIPAL_LIST,      principal, "List",          SCHEDULER,      MANAGE,  ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(PRINCIPAL_UPDATE,    principal, "Update",        SCHEDULER,      MANAGE,  ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(PRINCIPAL_DELETE,    principal, "Delete",        SCHEDULER,      MANAGE,  ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(TOKEN_CREATE,        token,     "Create",        SCHEDULER,      MANAGE,  ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(TOKEN_MINT,          token,     "Mint",          SCHEDULER,      SELF,    ANY,   WORKSPACE, UNARY,         CHANGES, 16 * KIB) \
    X(TOKEN_IDENTIFY,      token,     "Identify",      SCHEDULER,      SELF,    ANY,   WORKSPACE, UNARY,         READS,   4 * KIB) \
    X(TOKEN_LIST,          token,     "List",          SCHEDULER,      MANAGE,  ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(TOKEN_REVOKE,        token,     "Revoke",        SCHEDULER,      SELF,    ANY,   WORKSPACE, UNARY,         CHANGES, 4 * KIB) \
    X(TENANT_CREATE,       tenant,    "Create",        SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(TENANT_GET,          tenant,    "Get",           SCHEDULER,      USAGE,   ONE,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(TENANT_LIST,         tenant,    "List",          SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(TENANT_UPDATE,       tenant,    "Update",        SCHEDULER,      OPERATE, ONE,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(TENANT_SUSPEND,      tenant,    "Suspend",       SCHEDULER,      OPERATE, ONE,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(TENANT_RESUME,       tenant,    "Resume",        SCHEDULER,      OPERATE, ONE,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(TENANT_DELETE,       tenant,    "Delete",        SCHEDULER,      OPERATE, ONE,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(NODE_LIST,           node,      "List",          SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(NODE_GET,            node,      "Get",           SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(NODE_UPDATE,         node,      "Update",        SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         CHANGES, 16 * KIB) \
    X(NODE_CORDON,         node,      "Cordon",        SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(NODE_UNCORDON,       node,      "Uncordon",      SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(NODE_DRAIN,          node,      "Drain",         SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(NODE_INVITE,         node,      "Invite",        SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         CHANGES, 16 * KIB) \
    X(NODE_JOIN,           node,      "Join",          SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(NODE_ROTATE_KEY,     node,      "RotateKey",     SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(NODE_REVOKE,         node,      "Revoke",        SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(NODE_DELETE,         node,      "Delete",        SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(CLUSTER_EXPLAIN,     cluster,   "Explain",       SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(CLUSTER_BACKUP,      cluster,   "Backup",        SCHEDULER,      OPERATE, ANY,   TENANT,    SERVER_STREAM, READS,   4 * KIB) \
    X(CLUSTER_RESTORE,     cluster,   "Restore",       SCHEDULER,      OPERATE, ANY,   TENANT,    CLIENT_STREAM, CHANGES, 1 * MIB) \
    X(CLUSTER_COLLECT,     cluster,   "Collect",       SCHEDULER,      OPERATE, ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(WEBHOOK_CREATE,      webhook,   "Create",        SCHEDULER,      MANAGE,  ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB) \
    X(WEBHOOK_LIST,        webhook,   "List",          SCHEDULER,      MANAGE,  ANY,   TENANT,    UNARY,         READS,   4 * KIB) \
    X(WEBHOOK_DELETE,      webhook,   "Delete",        SCHEDULER,      MANAGE,  ANY,   TENANT,    UNARY,         CHANGES, 4 * KIB)

#define INTERNAL_METHODS(X) \
    /*id                service    rpc              owner      role     shape        effect   limit */ \
    X(PLACEMENT_ATTACH, placement, "Attach",        SCHEDULER, NODELET, BOTH_STREAM, CHANGES, 4 * MIB) \
    X(PLACEMENT_GRANT,  placement, "Grant",         SCHEDULER, EDGE,    SERVER_STREAM, CHANGES, 128 * KIB) \
    X(DIRECTORY_WATCH,  directory, "Watch",         SCHEDULER, EDGE,    BOTH_STREAM, READS,   4 * KIB) \
    X(CHARTER_SIGN,     charter,   "Sign",          SCHEDULER, NODELET, UNARY,       READS,   4 * KIB) \
    X(CHARTER_FIND_PEER, charter,  "FindPeer",      SCHEDULER, NODELET, UNARY,       READS,   4 * KIB) \
    X(CHARTER_PUBLISH,  charter,   "Publish",       SCHEDULER, EDGE,    SERVER_STREAM, READS, 4 * KIB) \
    X(TREE_LOOK,        tree,      "Look",          SCHEDULER, NODELET, UNARY,       READS,   4 * KIB) \
    X(TREE_SIGN,        tree,      "Sign",          SCHEDULER, NODELET, UNARY,       READS,   4 * KIB) \
    X(TREE_COMMIT,      tree,      "Commit",        SCHEDULER, NODELET, UNARY,       CHANGES, 4 * KIB) \
    X(JOB_ATTEND,       job,       "Attend",        SCHEDULER, WORKER,  BOTH_STREAM, CHANGES, 1 * MIB) \
    X(JOB_REPORT,       job,       "Report",        SCHEDULER, WORKER,  UNARY,       CHANGES, 256 * KIB) \
    X(JOB_FIND,         job,       "Find",          SCHEDULER, WORKER,  UNARY,       READS,   4 * KIB) \
    X(JOB_ADD_IMAGE,    job,       "AddImage",      SCHEDULER, WORKER,  UNARY,       CHANGES, 256 * KIB) \
    X(JOB_SERVE,        job,       "Serve",         SCHEDULER, WORKER,  UNARY,       CHANGES, 4 * KIB) \
    X(PUSH_DELIVER,     push,      "Deliver",       SCHEDULER, EDGE,    UNARY,       CHANGES, 2 * MIB) \
    X(SIGN_IN_DESCRIBE, sign_in,   "Describe",      SCHEDULER, EDGE,    UNARY,       READS,   4 * KIB) \
    X(SIGN_IN_FINISH,   sign_in,   "Finish",        SCHEDULER, EDGE,    UNARY,       CHANGES, 16 * KIB) \
    X(HOLD_PUBLISH,     hold,      "Publish",       SCHEDULER, BILLING, BOTH_STREAM, CHANGES, 8 * MIB) \
    X(RECORD_DELIVER,   record,    "Deliver",       BILLING,   SENDER,  BOTH_STREAM, CHANGES, 4 * MIB) \
    X(INIT_BOOT,        init,      "Boot",          NODE,      NODELET, UNARY,       CHANGES, 1 * MIB) \
    X(INIT_SHUTDOWN,    init,      "Shutdown",      NODE,      NODELET, UNARY,       CHANGES, 4 * KIB) \
    X(PROXY_DIAL,       proxy,     "Dial",          NODE,      EDGE,    UNARY,       READS,   4 * KIB) \
    X(PROXY_ATTEND,     proxy,     "Attend",        NODE,      EDGE,    BOTH_STREAM, CHANGES, 4 * KIB) \
    X(PROXY_REPORT,     proxy,     "ReportTraffic", NODE,      EDGE,    UNARY,       CHANGES, 1 * MIB)
/* clang-format on */

enum method_id {
#define X(id, ...) METHOD_##id,
    PUBLIC_METHODS(X) INTERNAL_METHODS(X)
#undef X
        METHOD_COUNT
};

struct method {
    enum method_id id;
    const ProtobufCServiceDescriptor *service;
    const char *rpc;
    enum owner owner;
    enum role role;
    enum scope scope;
    enum realm realm;
    enum reach reach;
    enum shape shape;
    enum effect effect;
    size_t request_bytes_max; /* For each message, as protobuf. */
};

struct method_path {
    char text[96]; /* "/bothy.v1.SandboxService/Run" */
};

const struct method *method_get(enum method_id id);
const struct method *method_find(const char *path); /* NULL if there is none. */
struct method_path method_path(const struct method *method);
struct method_path method_name(const struct method *method); /* "SandboxService/Run" */
bool method_is_of_tasks(const struct method *method);        /* Of tasks, review links or comments. */
const ProtobufCMessageDescriptor *method_request(const struct method *method);
const ProtobufCMessageDescriptor *method_response(const struct method *method);
