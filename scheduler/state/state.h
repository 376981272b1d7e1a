/* What the scheduler knows: tenants and what they own, and nodes. This folder decides and does no I/O: time and ids
 * are arguments, and what must be stored or sent is left in `changes` and `events`, or returned, for the caller. */
#pragma once

#include "bothy/internal/v1/job.pb-c.h"
#include "bothy/internal/v1/stored.pb-c.h"
#include "common/base/map.h"
#include "common/base/rate.h"
#include "common/base/text.h"
#include "proto/wire/message.h"
#include "proto/wire/method.h"
#include "proto/wire/name.h"
#include "proto/wire/selection.h"

#define PORTS_MAX 128
#define MOUNTS_MAX 16

typedef Bothy__Internal__V1__Attachment Attachment;
typedef Bothy__Internal__V1__CallHeader CallHeader;
typedef Bothy__Internal__V1__Commit Commit;
typedef Bothy__Internal__V1__Custody Custody;
typedef Bothy__Internal__V1__Former Former;
typedef Bothy__Internal__V1__Placement Placement;
typedef Bothy__Internal__V1__PortListing PortListing;
typedef Bothy__Internal__V1__StoredBound StoredBound;
typedef Bothy__Internal__V1__StoredSecret StoredSecret;
typedef Bothy__Internal__V1__StoredCluster StoredCluster;
typedef Bothy__Internal__V1__StoredImage StoredImage;
typedef Bothy__Internal__V1__StoredName StoredName;
typedef Bothy__Internal__V1__StoredNode StoredNode;
typedef Bothy__Internal__V1__StoredWebhook StoredWebhook;
typedef Bothy__Internal__V1__StoredToken StoredToken;
typedef Bothy__Internal__V1__StoredVolume StoredVolume;
typedef Bothy__Internal__V1__StoredWorkspace StoredWorkspace;
typedef Bothy__Internal__V1__StoredBlob StoredBlob;
typedef Bothy__Internal__V1__StoredManifest StoredManifest;
typedef Bothy__Internal__V1__StoredTag StoredTag;
typedef Bothy__Internal__V1__StoredBuild StoredBuild;
typedef Bothy__Internal__V1__StoredOutcome StoredOutcome;
typedef Bothy__Internal__V1__StoredTrigger StoredTrigger;
typedef Bothy__Internal__V1__StoredEnvironment StoredEnvironment;
typedef Bothy__Internal__V1__StoredRelease StoredRelease;
typedef Bothy__Internal__V1__StoredTask StoredTask;
typedef Bothy__Internal__V1__StoredComment StoredComment;
typedef Bothy__V1__Event Event;
typedef Bothy__V1__Principal Principal;
typedef Bothy__V1__Project Project;
typedef Bothy__V1__Scheduling Scheduling;
typedef Bothy__V1__Tenant Tenant;
typedef Bothy__V1__Token Token;
typedef Bothy__V1__Volume Volume;
#define WORKSPACE_STATE(name) BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_##name
#define TENANT_STATE(name) BOTHY__V1__TENANT_STATE__TENANT_STATE_##name

/* What is stored, with the key and message of each. The operator's own principals and tokens have the tenant "".
 * The store holds these numbers: add, but renumber none. */
enum kind {
    KIND_TENANT,      /* "name": Tenant. A deleted one stays, to keep its name out of use. */
    KIND_PROJECT,     /* "tenant/name": Project */
    KIND_PRINCIPAL,   /* "tenant/name": Principal */
    KIND_TOKEN,       /* "tenant/id/hash": StoredToken */
    KIND_WORKSPACE,   /* "id": StoredWorkspace */
    KIND_VOLUME,      /* "id": StoredVolume */
    KIND_NAME,        /* "name": StoredName */
    KIND_BOUND,       /* "tenant/name": StoredBound */
    KIND_SECRET,      /* "tenant/project/name": StoredSecret */
    KIND_NODE,        /* "name": StoredNode */
    KIND_IMAGE,       /* "digest": StoredImage */
    KIND_WEBHOOK,     /* "tenant/name": StoredWebhook */
    KIND_CLUSTER,     /* CLUSTER_KEY: StoredCluster */
    KIND_BLOB,        /* "tenant/digest": StoredBlob */
    KIND_MANIFEST,    /* "tenant/project/digest": StoredManifest */
    KIND_TAG,         /* "tenant/project/name": StoredTag */
    KIND_BUILD,       /* "tenant/id": StoredBuild */
    KIND_OUTCOME,     /* "tenant/project/digest": StoredOutcome */
    KIND_TRIGGER,     /* "tenant/project/name": StoredTrigger */
    KIND_ENVIRONMENT, /* "tenant/project/name": StoredEnvironment */
    KIND_RELEASE,     /* "tenant/id": StoredRelease */
    KIND_TASK,        /* "tenant/id": StoredTask */
    KIND_COMMENT,     /* "tenant/task id/number": StoredComment */
    KIND_COUNT
};

#define CLUSTER_KEY "cluster"

struct load {
    uint64_t cpu_millicores, memory_bytes, disk_bytes;
    uint32_t count;
};

/* It lasts as long as the state, even if its record is removed. */
struct node {
    char name[NAME_CHARS_MAX + 1];
    size_t index;                        /* In the state's list. */
    const StoredNode *stored;            /* A blank one if it has no record. */
    Bothy__Internal__V1__NodeInfo *info; /* NULL until it first attaches. */
    bool ready;                          /* Attached, and its opening list is complete. */
    uint64_t attach_count;
    uint64_t holds_number; /* The last that it has confirmed. */
    struct map workspaces; /* By id; borrowed. */
    struct map sandboxes;  /* By id: struct sandbox. */
    struct load workspace_load, sandbox_load;
    struct map volumes; /* By id: StoredVolume. No caches, and none that is being deleted. */
    size_t leaving_count;
    struct map images_given; /* The digests of projects' images that it has lately been given work on. */

    /* What it is to be told besides its workspaces' orders: see state/errand.h. */
    struct map formers;         /* By id: Former. */
    struct map arriving;        /* By id: StoredVolume. */
    uint64_t errand_number;     /* Of the last change to those two, or to its record. */
    struct map told;            /* Since it attached. */
    struct map volume_statuses; /* By id, as it last reported them. */

    uint64_t since_ms; /* When it became ready, or ceased to be. 0 until the next tick. */
    bool restarting;   /* It said so as it left. */
    bool has_gaps;     /* It is ready, and may lack something that it should have. */
    bool announced_lost;
};

/* What a tenant has, for its quota and our own bounds. */
struct account {
    struct load workspace_load, sandbox_load;
    uint64_t volume_bytes, blob_bytes;
    size_t counts[KIND_COUNT];
    struct rate creates;
    size_t dedicated_count; /* Of nodes. */
    size_t transfer_count;  /* Of blobs. */
};

struct sandbox {
    struct state *state;
    char tenant[NAME_CHARS_MAX + 1], project[NAME_CHARS_MAX + 1];
    struct account *account; /* NULL once its caller has had the answer. */
    Bothy__V1__Resources resources;
    Placement *mounted; /* Kept only if it has attachments. */
    uint64_t expiry_ms; /* 0 once its node has reported it. */
};
void sandbox_free(void *sandbox);

struct workspace {
    StoredWorkspace *stored;
    struct node *node;
    uint64_t change_number; /* Of its last change. */
    /* What its node last said of it since attaching; NULL if nothing. */
    Bothy__Internal__V1__PlacementStatus *status;
    uint64_t enquiry_number; /* The last Enquiry that the node had had when it said that. */
    /* As it was before a revision, until its node has taken or refused that; otherwise NULL. The larger limits and the
     * attachments of both count, or a tenant could spend what it has asked to give back, and then get both. */
    Placement *before;
    bool ordered; /* The node has had the order for the present wanted state. */
};

/* Of a volume, which its node has yet to confirm. */
struct volume_deletion {
    uint64_t change_number;
    uint64_t ordered_in; /* The node's attach_count when it last had the order. */
};

/* The workspaces of one spread on one node. */
struct spread {
    const struct node *node;
    size_t count;
};

struct state {
    uint32_t epoch;
    uint64_t cpu_overcommit_permille, memory_overcommit_permille;
    uint64_t node_loss_delay_ms;
    bool is_cold; /* No scheduler was running before this one, so the nodes may be starting too. */
    bool stores_images;

    struct map tables[KIND_COUNT]; /* The messages; for workspaces, struct workspace, those being deleted too. */
    struct map nodes, accounts;    /* By name. */
    struct node **node_list;       /* The same nodes, for going through them quickly. */
    const struct node *reserved;   /* Kept free for a request in the queue, or NULL. */

    /* Indexes, which borrow. */
    struct map names;            /* "tenant/name": struct workspace, unless it is being deleted. */
    struct map external_ids;     /* Tenant */
    struct map token_ids;        /* StoredToken */
    struct map children;         /* "parent id/id": StoredToken */
    struct map lasting_tokens;   /* "workspace id/parent id/digest": StoredToken */
    struct map volume_names;     /* "tenant/project/name": StoredVolume, unless it is being deleted. */
    struct map volume_users;     /* "volume id/workspace or sandbox id": Attachment */
    struct map tenant_routes;    /* "tenant/name": StoredName */
    struct map workspace_routes; /* "workspace id/name": StoredName */
    struct map open_builds;      /* "tenant/id": StoredBuild, until it has ended. */
    struct map job_workspaces;   /* "release id, or else build id/workspace id": struct workspace */
    struct map open_tasks;       /* By the id of its workspace: StoredTask, until it is closed. */

    struct map task_totals;      /* "tenant/id": TaskTotals, which it owns, where they are newer than the task's. */
    struct map image_aliases;    /* StoredImage: the newest that has that alias. */
    struct map spreads;          /* "tenant/project/spread/node": struct spread, which it owns. */
    struct map volume_deletions; /* By id. */
    struct map wanted;           /* "tenant/digest": when a blob or a manifest was last asked for. See retention.h. */
    BudgetHolds *holds;          /* NULL until billing has sent them. */

    struct map changes[KIND_COUNT]; /* The keys changed since the caller last emptied these. */
    struct map events;              /* By id, for the caller to take and give a time. */
    uint64_t change_number;         /* Counts changes and events. */
    uint64_t saved_number;          /* Those up to this one are durable. */
};

struct key {
    char text[2 * (NAME_CHARS_MAX + 1) + 540]; /* The longest is that of an image's name. */
};
struct key state_key(const char *tenant, const char *name); /* "tenant/name". One that is too long matches nothing. */

static inline struct key state_project_key(const char *tenant, const char *project, const char *name) {
    return state_key(tenant, state_key(project, name).text);
}
/* For a build, a release or a task. It is unused, and sorts before those of earlier times. */
struct short_text state_new_id(const struct state *state, enum kind kind, const char *tenant, int64_t now_us);

struct key state_spread_key(const Placement *placement); /* "tenant/project/spread" */

void state_free(struct state *state); /* Frees what it holds. */

/* Adds a copy of the message, or replaces the one with its key, and notes the change. Returns the copy. */
const void *state_put(struct state *state, enum kind kind, const void *message);
void state_remove(struct state *state, enum kind kind, const void *message);       /* One that the state holds. */
const void *state_get(const struct state *state, enum kind kind, const char *key); /* The message, or NULL. */
/* From Redis, the store or a backup. It returns the message for message_free, or NULL if it is damaged. */
void *state_unpack(enum kind kind, const char *key, struct slice packed, struct err *err);

/* Fills in the id, and queues a copy. */
void state_emit(struct state *state, Event event);
struct short_text state_event_id(const struct state *state); /* Sorts after every event so far, and before the next. */

static inline struct workspace *state_workspace(const struct state *state, const char *id) {
    return map_get(&state->tables[KIND_WORKSPACE], id);
}

static inline bool state_is_saved(const struct state *state, const struct workspace *workspace) {
    return workspace->change_number <= state->saved_number;
}

void state_set_revising(struct state *state, struct workspace *workspace, bool revising); /* See `before`. */
/* For those that come from a node or from Redis. */
bool state_attachments_are_whole(Attachment *const *attachments, size_t count);
/* Enters a placement's attachments in volume_users (sign +1), or takes them out (-1). */
void state_index_attachments(struct map *volume_users, const Placement *placement, int sign);
/* For a key of volume_users. NULL if the user is a sandbox. */
static inline const struct workspace *state_user_workspace(const struct state *state, const char *key) {
    return state_workspace(state, strchr(key, '/') + 1);
}

/* Each is made on first mention. */
struct node *state_node(struct state *state, const char *name);
struct account *state_account(struct state *state, const char *tenant);

/* By id or name. One that is beyond the caller's reach, or being deleted, is not found. */
struct workspace *state_find_workspace(const struct state *state, const CallHeader *caller, const char *name_or_id,
                                       struct err *err);
const Tenant *state_find_tenant(const struct state *state, const char *name, struct err *err); /* Unless deleted. */

void load_add(struct load *load, const Bothy__V1__Resources *resources, int sign);
