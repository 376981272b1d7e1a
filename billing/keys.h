/* What billing keeps in Redis. docs/usage.md describes each key; audit/store.h has the others.
 * No tenant or workspace id holds a colon. */
#pragma once

#include "billing/usage/chunk.h"
#include "common/base/mem.h"

#define KEY_FORMAT "billing:format"
#define KEYS_VERSION "1"

#define KEY_EDGE "billing:edge:%s:%s" /* For each of its journals, which are sent side by side. Like a node's. */
#define KEY_NODE "billing:node:%s"    /* A hash, with these fields: */
#define FIELD_SESSION "session"
#define FIELD_CURSOR "cursor:"     /* and a journal id */
#define FIELD_LIFE "life:"         /* and a workspace id */
#define FIELD_PROGRESS "progress:" /* and a workspace id */

/* Sorted sets in which every score is 0, so that they are ordered by member. */
#define KEY_TENANTS "billing:tenants"
#define KEY_TENANT_INDEX "billing:index:%s"
#define KEY_WORKSPACE_INDEX "billing:index:%s:%s" /* Under its name, and under its id. */

/* An index's member is "<day>:<workspace's creation>:<chunk's name>", so the order of an index is that of an export.
 * A chunk's name is "<workspace id>:<hour>:<generation>". A generation is on one node, so a chunk has one writer. */
#define KEY_CHUNK "billing:usage:%s"

struct index_member {
    char text[256];
};
struct index_member index_member_of(const Life *life, uint64_t hour);
/* Sorts before the members of that day, and after those of earlier days. */
struct short_text index_day_start(uint64_t day);

struct chunk_name {
    char text[256], workspace_id[256];
    uint64_t hour;
};
bool index_member_parse(const char *member, struct chunk_name *ret_name);
