/* Audit: notes every call that changes something, and every refusal, in a journal that it delivers to billing.
 * Nothing here waits for the disk or for billing, and nothing fails a call: see docs/audit.md for a full journal.
 * Owns: the journal. Borrows: the client of billing, which outlives it. */
#pragma once

#include "bothy/internal/v1/directory.pb-c.h"
#include "bothy/internal/v1/record.pb-c.h"
#include "proto/bus/bus.h"

struct audit_options {
    const char *dir; /* The journal's. */
    size_t journal_bytes_max;
    struct bus_client *billing;
};

struct audit;
struct audit *audit_new(struct loop *loop, const struct audit_options *options, struct err *err);
void audit_free(struct audit *audit); /* End every note before. Accepts NULL. */

/* What is known of a call. All is borrowed for the length of one function, and any pointer may be NULL. */
struct audit_call {
    const Bothy__Internal__V1__TokenListing *token; /* Also if it has expired, or may not make the call. */
    /* The tenant that an operator's key acts for, or that owns a route. A token's own tenant wins over this. Never a
     * name that a stranger claims, or they could write in that tenant's log. */
    const char *tenant;
    const struct method *method; /* NULL for a request to a route. */
    const char *address;         /* The client's IP address, without a port. */
    const void *request;         /* The first message, unpacked. */
    /* The workspace that the request or the route names, where the edge has looked it up. */
    const Bothy__Internal__V1__WorkspaceListing *workspace;
    uint32_t port; /* A route's, as is the name. */
    const char *route;
};

/* A changing call that is under way. */
struct audit_note;
/* Call it before the owner gets the call, so that no change goes unrecorded if the edge dies. Returns NULL, which the
 * next two accept, for a method that only reads. */
struct audit_note *audit_begin(struct audit *audit, const struct audit_call *call);
/* Takes what was made, such as a sandbox's id, from the first response, unpacked. Later ones are ignored. */
void audit_answer(struct audit_note *note, const void *response);
void audit_end(struct audit_note *note, const struct err *err); /* NULL for success. Frees the note. */

/* For a failed call or request to a route that has no note. It ignores failures that are no refusal, such as a
 * cancellation or an outage, and counts a flood rather than listing it, so it is cheap to call for each. */
void audit_refuse(struct audit *audit, const struct audit_call *call, const struct err *err);

void audit_write(struct audit *audit, const Bothy__Internal__V1__Record *record); /* Unless the journal is full. */
/* For a record that matters less than any entry. It is dropped once a quarter of the journal waits for billing. */
void audit_write_if_room(struct audit *audit, const Bothy__Internal__V1__Record *record);
