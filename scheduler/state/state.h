/* What the scheduler knows: tenants and what they own, and nodes. This folder decides and does no I/O: time and ids
 * are arguments, and what must be stored or sent is left in `changes` and `events`, or returned, for the caller. */
#pragma once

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
typedef Bothy__Internal__V1__Placement Placement;
typedef Bothy__Internal__V1__PortListing PortListing;
typedef Bothy__Internal__V1__StoredBound StoredBound;
typedef Bothy__Internal__V1__StoredSecret StoredSecret;
typedef Bothy__Internal__V1__StoredName StoredName;
typedef Bothy__Internal__V1__StoredToken StoredToken;
typedef Bothy__Internal__V1__StoredVolume StoredVolume;
typedef Bothy__Internal__V1__StoredWorkspace StoredWorkspace;
typedef Bothy__V1__Event Event;
typedef Bothy__V1__Principal Principal;
typedef Bothy__V1__Project Project;
typedef Bothy__V1__Tenant Tenant;
typedef Bothy__V1__Token Token;
typedef Bothy__V1__Volume Volume;
#define WORKSPACE_STATE(name) BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_##name
#define TENANT_STATE(name) BOTHY__V1__TENANT_STATE__TENANT_STATE_##name

/* What is stored, with the key and message of each. The operator's own principals and tokens have the tenant "". */
enum kind {
    KIND_TENANT,    /* "name": Tenant. A deleted one stays, to keep its name out of use. */
    KIND_PROJECT,   /* "tenant/name": Project */
    KIND_PRINCIPAL, /* "tenant/name": Principal */
    KIND_TOKEN,     /* "tenant/id/hash": StoredToken */
    KIND_WORKSPACE, /* "id": StoredWorkspace */
    KIND_VOLUME,    /* "id": StoredVolume */
    KIND_NAME,      /* "name": StoredName */
    KIND_BOUND,     /* "tenant/name": StoredBound */
    KIND_SECRET,    /* "tenant/project/name": StoredSecret */
    KIND_COUNT
};

struct load {
    uint64_t cpu_millicores, memory_bytes, disk_bytes;
    uint32_t count;
};

struct node {
    char name[NAME_CHARS_MAX + 1];
    Bothy__Internal__V1__NodeInfo *info; /* NULL until it first attaches. */
    bool ready;                          /* Attached, and its opening list is complete. */
    uint64_t attach_count;
    uint64_t holds_number; /* The last that it has confirmed. */
    struct map workspaces; /* By id; borrowed. */
    struct map sandboxes;  /* By id: struct sandbox. */
    struct load workspace_load, sandbox_load;
};

/* What a tenant has, for its quota and our own bounds. */
struct account {
    struct load workspace_load, sandbox_load;
    uint64_t volume_bytes;
    size_t counts[KIND_COUNT];
    struct rate creates;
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

struct state {
    uint32_t epoch;
    uint64_t cpu_overcommit_permille, memory_overcommit_permille;

    struct map tables[KIND_COUNT]; /* The messages; for workspaces, struct workspace, those being deleted too. */
    struct map nodes, accounts;    /* By name. */

    /* Indexes, which borrow. */
    struct map names;            /* "tenant/name": struct workspace, unless it is being deleted. */
    struct map external_ids;     /* Tenant */
    struct map token_ids;        /* StoredToken */
    struct map children;         /* "parent id/id": StoredToken */
    struct map volume_names;     /* "tenant/project/name": StoredVolume, unless it is being deleted. */
    struct map volume_users;     /* "volume id/workspace or sandbox id": Attachment */
    struct map tenant_routes;    /* "tenant/name": StoredName */
    struct map workspace_routes; /* "workspace id/name": StoredName */

    struct map volume_deletions; /* By id. */
    BudgetHolds *holds;          /* NULL until billing has sent them. */

    struct map changes[KIND_COUNT]; /* The keys changed since the caller last emptied these. */
    struct map events;              /* By id, for the caller to take and give a time. */
    uint64_t change_number;         /* Counts changes and events. */
    uint64_t saved_number;          /* Those up to this one are durable. */
};

struct key {
    char text[4 * (NAME_CHARS_MAX + 1)];
};
struct key state_key(const char *tenant, const char *name); /* "tenant/name". One that is too long matches nothing. */

void state_free(struct state *state); /* Frees what it holds. */

/* Adds a copy of the message, or replaces the one with its key, and notes the change. Returns the copy. */
const void *state_put(struct state *state, enum kind kind, const void *message);
void state_remove(struct state *state, enum kind kind, const void *message);       /* One that the state holds. */
const void *state_get(const struct state *state, enum kind kind, const char *key); /* The message, or NULL. */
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
