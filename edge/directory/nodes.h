/* Nodes: the edge's link to each nodelet, made when it is first needed. */
#pragma once

#include "edge/directory/directory.h"
#include "proto/link.h"

struct nodes;
struct nodes *nodes_new(struct loop *loop, const struct directory *directory, struct link_tls *tls); /* Borrows. */
void nodes_free(struct nodes *nodes); /* Fails the calls that they carry. Accepts NULL. */

/* A link is for use at once: it is replaced if the node's address changes. */
struct link_client *nodes_link_at(struct nodes *nodes, const char *name, const char *address);
/* The same, with the address in the directory. NULL if that has none. */
struct link_client *nodes_link(struct nodes *nodes, const char *name, struct err *err);
/* For an edge that is stopping: nodes take the end of its calls for a break, not for their callers' wish. Accepts NULL.
 */
void nodes_begin_leaving(struct nodes *nodes);
