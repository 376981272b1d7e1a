/* An entry of the audit log, as a plain value of fixed size. It takes from a call's messages only the fields that it
 * knows to be names, so a field that is added to the API stays out of the log until it is listed here. No I/O. */
#pragma once

#include "common/crypto.h"
#include "edge/audit/audit.h"

/* The keys of AuditItem.target. */
/* clang-format off */
#define ENTRY_TARGETS(X) \
    X(amount) X(budget) X(dry_run) X(invoice) X(month) X(plan) X(port) X(principal) X(program) X(project) X(public) \
    X(role) X(route) X(sandbox_id) X(service) X(share_id) X(secret) X(snapshot) X(tenant) X(token_id) X(volume) \
    X(workspace) X(workspace_id) X(node) X(webhook) X(image) X(build) X(build_id) X(trigger) \
    X(environment) X(release) X(release_id) X(digest) X(task) X(review_id)
/* clang-format on */

enum entry_text {
    ENTRY_TENANT,
    ENTRY_RESULT,
    ENTRY_PRINCIPAL,
    ENTRY_TOKEN_ID,
    ENTRY_METHOD,
    ENTRY_ADDRESS,
#define X(key) TARGET_##key,
    ENTRY_TARGETS(X)
#undef X
        ENTRY_TEXT_COUNT
};

/* As long as any valid name. Longer text is cut. */
#define ENTRY_TEXT_BYTES_MAX 63

#define AUDIT_CLASS(name) BOTHY__INTERNAL__V1__AUDIT_CLASS__AUDIT_CLASS_##name

struct entry {
    char id[ID_CHARS + 1];
    char texts[ENTRY_TEXT_COUNT][ENTRY_TEXT_BYTES_MAX + 1]; /* Printable, and without any token's secret. */
    bool by_operator;
    Bothy__Internal__V1__AuditClass audit_class;
    int64_t time_us, end_time_us; /* The end is 0 while the call runs. */
    uint32_t count;
};

struct entry entry_begin(const struct audit_call *call, int64_t now_us); /* It has no id yet. */
void entry_take_response(struct entry *entry, const void *response);
void entry_end(struct entry *entry, const char *result, int64_t now_us);
/* Counts a later entry into this one, which keeps only what they share. */
void entry_merge(struct entry *entry, const struct entry *later);
void entry_pack(const struct entry *entry, struct buf *out); /* Appends a Record. */

/* Ends the text where a token's secret begins. A token is a valid name, and people paste one in the wrong place. */
void entry_cut_secret(char *text);
