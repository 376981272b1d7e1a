/* Keeps each edge's copy of tenants, tokens, workspaces, routes and nodes in step: DirectoryService/Watch.
 * A change is sent at once, ahead of the answer to whoever made it, so that their next call finds it there. */
#pragma once

#include "proto/call.h"
#include "scheduler/state/state.h"

struct directory;
/* Borrows the state. `confirmed` runs when an edge has confirmed something. */
struct directory *directory_new(const struct state *state, const char *lasting_key, loop_fn *confirmed, void *ctx);
void directory_free(struct directory *directory);
void directory_accept(struct directory *directory, struct call *call, const char *edge_name); /* Borrows the name. */

void directory_publish(struct directory *directory, enum kind kind, const char *key);

/* Asks every edge to confirm that the changes so far are in force, and returns the number to wait for. */
uint64_t directory_ask_confirmation(struct directory *directory);
bool directory_is_confirmed(const struct directory *directory, const char *edge_name, uint64_t counter);
