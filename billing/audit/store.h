/* How audit entries lie in Redis. docs/audit.md describes each key.
 *
 * An entry is known by its reference, "<time>-<id>:<shelf>:<tenant>", so the order of an index is that of time. A shelf
 * is a tenant's entries of one class from one sort of caller; only a later entry on its own shelf can push one out. */
#pragma once

#include "billing/commit.h"
#include "bothy/internal/v1/record.pb-c.h"
#include "common/base/text.h"

#define KEY_AUDIT_ITEMS "billing:audit:items" /* A hash from reference to AUDIT_VERSION and an AuditItem. */
#define AUDIT_VERSION 1
/* Sorted sets of references, in which every score is 0. */
#define KEY_AUDIT_ALL "billing:audit:all"
#define KEY_AUDIT_TENANT "billing:audit:tenant:" /* and the tenant */
#define KEY_AUDIT_SHELF "billing:audit:shelf:"   /* and "<shelf>:<tenant>" */

/* A shelf of refusals holds this many times fewer. */
#define AUDIT_REFUSALS_DIVISOR 10

/* Lua that defines the procedures `audit_put` and `audit_expire`. */
extern const char audit_procedures[];

/* Sorts after the references of earlier times, and before all others. */
struct short_text audit_time_mark(int64_t wall_us);
bool audit_is_reference(const char *text);

/* Stores the entry of a record from that edge. A record that it refuses has changed nothing. */
int audit_put(const Bothy__Internal__V1__Audit *audit, const char *edge, uint64_t shelf_entries_max,
              struct commit *commit, struct err *err);
/* Reads a value of KEY_AUDIT_ITEMS. The caller frees the message. */
Bothy__V1__AuditItem *audit_unpack(struct slice stored, struct err *err);
