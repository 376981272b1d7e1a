/* One request of E2B's SDK, and what the files of this folder share. */
#pragma once

#include "common/base/clock.h"
#include "common/base/text.h"
#include "edge/errand/errand.h"
#include "proto/json.h"

/* The SDK withholds features from daemons that are older than this. */
#define DAEMON_VERSION "0.6.4"
#define WORD_BYTES_MAX 256

struct ask {
    struct errand *errand;
    struct err *err;
    const char *sandbox;  /* For the daemon and the interpreter. */
    const char *user;     /* Likewise. Empty for the image's. */
    const char *words[2]; /* What the stars in its endpoint's path stood for. */
    json_t *query, *body; /* Objects. */
};

enum manner {
    PLAIN, /* Any body is JSON. */
    RAW,   /* It reads its own. */
    UNARY, /* These two are Connect's. */
    STREAMED,
};

struct endpoint {
    const char *verb, *path;
    int (*run)(struct ask *ask);
    enum manner manner;
};

/* Each ends with a zeroed row. */
extern const struct endpoint sandbox_endpoints[], listing_endpoints[], snapshot_endpoints[], template_endpoints[],
    build_endpoints[], volume_endpoints[], content_endpoints[], process_endpoints[], file_endpoints[],
    transfer_endpoints[], code_endpoints[];

/* ASK(ask, WORKSPACE_GET, "{ss}", "workspace", id) gives a response for message_free, or NULL. */
#define ASK(ask, method, ...) errand_ask((ask)->errand, METHOD_##method, json_pack(__VA_ARGS__), (ask)->err)
#define TELL(ask, method, ...) errand_tell((ask)->errand, METHOD_##method, json_pack(__VA_ARGS__), (ask)->err)
#define REFUSE(ask, reason, ...) err_set((ask)->err, ERR_##reason, 0, __VA_ARGS__)

const char *text_in(const json_t *object, const char *key); /* "" if there is none. */
/* A whole number that is no more than `most`, whether as one or as text. If there is none, *ret is left as it was. */
int number_in(struct ask *ask, const json_t *object, const char *key, uint64_t most, uint64_t *ret);
json_t *seconds_json(uint64_t seconds); /* A Duration. */
json_t *time_json(const Google__Protobuf__Timestamp *time);
const char *ask_project(const struct ask *ask); /* The one that its token works in. It lasts until the next wait. */

int ask_reply(struct ask *ask, int status, json_t *body);  /* Takes the body, which is NULL only for a 204. Gives 0. */
int ask_send(struct ask *ask, json_t *message);            /* One of a Connect stream. Takes it. */
void ask_keep_alive(struct ask *ask, const char *message); /* For such a stream, once it has begun. */
/* Gives `take` each item of that field on each page. Takes the request. */
int ask_pages(struct ask *ask, enum method_id method, json_t *request, const char *field, errand_response_fn *take,
              void *ctx);
int ask_revise(struct ask *ask, enum method_id method, json_t *request); /* As errand_tell; but it waits its turn. */

/* ---- sandboxes.c ---- */

/* The caller frees it. WORKSPACE_NOT_FOUND for one that is no sandbox, or is about to go. */
Bothy__V1__Workspace *sandbox_get(struct ask *ask, const char *id);
const char *sandbox_label(const Bothy__V1__Workspace *workspace); /* NULL if it is none, or is about to go. */
int sandbox_health(struct ask *ask);
bool sandbox_is_paused(const Bothy__V1__Workspace *workspace);
/* Whether its ports are public, and the Host that they see, from its route. Either may be left out. */
json_t *sandbox_traffic(struct ask *ask, const char *id);
#define SANDBOX_RESUMES "+resume" /* After its step at the timeout, in its label. */

/* ---- network.c ---- */

/* An EgressPolicy. It makes the secrets that `rules` need. */
json_t *network_policy(struct ask *ask, const json_t *network, const json_t *allows_internet);
void network_describe(const Bothy__V1__EgressPolicy *policy, json_t *network);
int network_update(struct ask *ask);

/* ---- templates.c ---- */

Bothy__V1__Image *template_find(struct ask *ask, const char *template);     /* For message_free. */
json_t *template_of(const char *image);                                     /* Its name, for E2B. */
json_t *template_with_tag(const char *template);                            /* The name of its image. */
const char *template_label(const Bothy__V1__Image *image, const char *key); /* "" if it has none. */
int template_add_tags(struct ask *ask, const char *image, const char *template, const json_t *tags);
/* The project's images by name, each with `digest`, `buildID` and `createdAt`. The caller owns it. */
json_t *template_images(struct ask *ask);

/* ---- volumes.c ---- */

int volume_release(struct ask *ask, const char *volume); /* So that a sandbox can mount it. */
/* A workspace that has it mounted, and where: an object with `workspace` and `path`. */
json_t *volume_reach(struct ask *ask, const char *id);

/* ---- processes.c ---- */

uint64_t daemon_timeout_ms(const struct ask *ask);        /* Of a stream, or 0. */
json_t *daemon_env(const struct ask *ask, json_t *given); /* With E2B's own. `given` may be NULL. */

/* ---- files.c and transfer.c ---- */

struct place {
    const char *workspace, *path, *user;
};
json_t *place_json(struct place place);
char *daemon_path(const struct ask *ask, const char *path); /* With "~" for the user's home. The caller frees it. */
Bothy__V1__FileInfo *file_stat(struct ask *ask, struct place place, bool follows_link); /* For message_free. */
typedef json_t *describe_fn(const void *ctx, const Bothy__V1__FileInfo *info);
json_t *file_walk(struct ask *ask, struct place place, uint64_t depth, describe_fn *describe, const void *ctx);
int transfer_download(struct ask *ask, struct place place);
/* Sends the request's body, as the `content` of that call's requests. Takes the first. For message_free. */
void *transfer_body(struct ask *ask, enum method_id method, json_t *request);
