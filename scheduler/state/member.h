/* Which nodes belong to the cluster, by which keys, and what the operator has said of each. */
#pragma once

#include "scheduler/state/state.h"

#define NODES_MAX 10000
#define NODE_KEY_CHARS 64

struct node *member_find(const struct state *state, const char *name, struct err *err);
Bothy__V1__NodeState member_state(const struct node *node);
/* All that it held has reached other nodes, durably, and its sandboxes have ended. */
bool member_is_drained(const struct state *state, const struct node *node);

/* At the start: admits the nodes of the configuration, a map of names to keys, and revokes those that have left it. */
void member_configure(struct state *state, const struct map *keys);
/* Puts each key that gets in into the map, with its node's name, which it borrows. */
void member_list_keys(const struct state *state, struct map *names);

int member_update(struct state *state, const char *name, const Bothy__V1__NodeServiceUpdateRequest *request,
                  struct err *err); /* Makes the record if it is missing. */
void member_set_cordon(struct state *state, const struct node *node, bool cordoned, bool draining);
void member_invite(struct state *state, const struct node *node, const char *token_id);
/* The node that was invited with that token, which is then revoked. */
const struct node *member_join(struct state *state, const char *token_id, const char *key, struct err *err);

void member_begin_rotation(struct state *state, const struct node *node);
int member_note_next_key(struct state *state, const struct node *node, const char *key, struct err *err);
/* It has attached with that key, and told its address. */
void member_note_attached(struct state *state, const struct node *node, const char *key);
void member_announce(struct state *state, struct node *node); /* Emits an event if it is newly lost, or back. */

void member_revoke(struct state *state, const struct node *node);
int member_delete(struct state *state, struct node *node, struct err *err);
