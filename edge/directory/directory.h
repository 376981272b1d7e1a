/* Directory: the edge's catalog, kept in step with the scheduler and saved on disk, so that workspaces serve and
 * execute while the scheduler is away, even after the edge restarts. */
#pragma once

#include "edge/directory/catalog.h"
#include "proto/bus/bus.h"

struct directory_options {
    struct bus_client *scheduler; /* Outlives the directory. */
    const char *state_dir;
    bool saves;       /* Of an edge's workers, which all read the saved copy, one writes it. */
    unsigned workers; /* How many there are. */
    uint64_t offline_token_lifetime_ms;
    loop_fn *usable; /* A snapshot has come, or there is a saved copy and none came soon. May run again. */
    /* After each change of the catalog, which is in force when this returns. NULL: anything may have changed, as after
     * a snapshot or when the directory is cut off. */
    void (*changed)(void *ctx, const Listing *listing);
    void *ctx;
};

struct directory;
struct directory *directory_new(struct loop *loop, const struct directory_options *options, struct err *err);
void directory_free(struct directory *directory); /* Saves it first. End every query before. Accepts NULL. */

/* Look things up afresh in each callback: the catalog changes between them. */
const struct catalog *directory_catalog(const struct directory *directory);
/* From which the secrets of lasting tokens follow. Empty until the scheduler has been reached. */
const char *directory_lasting_key(const struct directory *directory);
/* The scheduler has been away so long that any token may have been revoked. */
bool directory_is_cut_off(const struct directory *directory);

/* One request's right to have the scheduler asked before it is refused for something that the catalog lacks: that may
 * have been made a moment ago. Embed it: { .directory = directory, .retry = fn, .ctx = ctx }. */
struct directory_query {
    struct directory *directory;
    loop_fn *retry;
    void *ctx;
    bool stranger;
    enum { QUERY_UNASKED, QUERY_WAITING, QUERY_CONFIRMED, QUERY_UNANSWERED } state;
    uint64_t barrier, deadline_ms;
    TAILQ_ENTRY(directory_query) link;
};

/* Call it with the refusal in *err. At first it returns 0, and `retry` runs when the catalog has caught up or the wait
 * is over. From then on it returns -1, and adds to *err if the scheduler did not answer.
 * A stranger is a request that no tenant's share bounds. Those get the scheduler's time sparingly. */
int directory_miss(struct directory_query *query, bool stranger, struct err *err);
/* Whether `retry` must be awaited before a token is believed: the edge has just started from its saved copy, and the
 * scheduler may be about to say what was revoked since. */
bool directory_await_first_word(struct directory_query *query);
/* Stops any wait, and makes it as new. Call it before freeing what holds the query. */
void directory_query_reset(struct directory_query *query);
