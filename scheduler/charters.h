/* Keeps each attached node's charters and its picture of the cluster current. A node gets the charters, and so the
 * secrets, only of the projects that have something on it. */
#pragma once

#include "scheduler/scheduler.h"

void charters_attach(struct scheduler *scheduler, const struct node *node,
                     bool has_moved); /* Once it has told its info. */
void charters_detach(struct scheduler *scheduler, const struct node *node);

void charters_give(struct scheduler *scheduler, const struct node *node, const char *tenant, const char *project);
void charters_give_all(struct scheduler *scheduler, const struct node *node); /* For all that is on it. */
void charters_publish(struct scheduler *scheduler); /* Those that the state's changes bear on. */
void charters_tick(struct scheduler *scheduler);

void charters_note_confirmed(struct scheduler *scheduler, const struct node *node, uint64_t number);
/* Whether nothing of that tenant's on the node can be running under a charter from before that number. */
bool charters_are_confirmed(const struct scheduler *scheduler, const struct node *node, const char *tenant,
                            uint64_t number);
/* So the node has something of that project, or had a moment ago. */
bool charters_were_given(const struct scheduler *scheduler, const struct node *node, const char *tenant,
                         const char *project);
Bothy__Internal__V1__Cluster *charters_describe_cluster(const struct scheduler *scheduler); /* For message_free. */
