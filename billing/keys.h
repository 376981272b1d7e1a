/* What billing keeps in Redis. docs/ledger.md describes each key; audit/store.h has the others.
 * No tenant or workspace id holds a colon. */
#pragma once

#define KEY_FORMAT "billing:format"
#define KEYS_VERSION "1"

#define KEY_EDGE "billing:edge:%s:%s" /* For each of its journals, which are sent side by side. Like a node's. */
#define KEY_NODE "billing:node:%s"    /* A hash, with these fields: */
#define FIELD_SESSION "session"
#define FIELD_CURSOR "cursor:"      /* and a journal id */
#define FIELD_LIFE "life:"          /* and a workspace's or span's id */
#define FIELD_PROGRESS "progress:"  /* Likewise. */
#define FIELD_DELIVERED "delivered" /* The time of its last heartbeat. */

#define KEY_SEAL "billing:seal" /* A hash, with `number` and `hour`. */
/* Sorted sets in which every score is 0, so that they are ordered by member. The rest take a page's name. */
#define KEY_PAGES "billing:pages"
#define KEY_PARTS "billing:parts:%s"     /* A member is a part's key, a space and its Life. */
#define KEY_TRASH "billing:trash:%s"     /* What that is renamed to once the page is in the store. */
#define KEY_ROLLUPS "billing:rollups:%s" /* A hash, by part id. */
#define KEY_CHUNKS "billing:chunk:%s:"   /* and a part id */
