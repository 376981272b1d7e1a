/* Gate: every call and every request to a route holds a pass from its arrival to its end. The gate admits it, counts it
 * in its tenant's share, ends it when it would no longer be admitted, and tells the audit log and its task's trace.
 * Borrows: all its options, which outlive it. */
#pragma once

#include "edge/audit/audit.h"
#include "edge/audit/trace.h"
#include "edge/directory/directory.h"
#include "edge/gate/admission.h"
#include "edge/gate/rations.h"
#include "edge/gate/share.h"

struct gate_options {
    struct directory *directory;
    struct audit *audit;
    struct shares *shares;
    struct rations *rations;
};

struct gate;
struct gate *gate_new(struct loop *loop, const struct gate_options *options);
void gate_free(struct gate *gate); /* End every pass before. Accepts NULL. */

/* Decides anew on the passes that rest on this listing, or on all if it is NULL. Those that fail have ended when it
 * returns. */
void gate_review(struct gate *gate, const Listing *changed);

void gate_note_sign_in(struct gate *gate, const Bothy__V1__Token *session, const char *address);

/* A client's connection counts, until it ends, for the first tenant whose route it uses. `tag` is the connection's. */
int gate_count_connection(struct gate *gate, void **tag, const char *tenant, struct err *err);
void gate_forget_connection(struct gate *gate, void *tag);

/* What a request says of itself. Any string but the address may be NULL. The address, the tenant and the route last as
 * long as the pass. */
struct applicant {
    const char *token, *address;
    const struct method *method; /* NULL for a request to a route. */
    const char *tenant;          /* A call's Bothy-Tenant header. */
    const char *workspace_id;    /* An automatic route's, as is the port. */
    uint32_t port;
    const char *route;      /* The name of any other. */
    const char *token_hash; /* In place of `token`, for one that has been proved in another way. */
    bool is_unrated;        /* Its own calls count towards the tenant's rate, and it does not. */
    struct trace *within;   /* That of the use of a tool which makes this call, and which outlasts it. */
};

/* Runs from the loop, and must end the pass. */
typedef void pass_cut_fn(void *ctx, const struct err *err);

struct pass;
/* `retry` runs when a pass_admit that gave 0 may give more. */
struct pass *pass_new(struct gate *gate, const struct applicant *applicant, loop_fn *retry, pass_cut_fn *cut,
                      void *ctx);
/* Frees it. `err` is the result, NULL for success. */
void pass_end(struct pass *pass, const struct err *err);

/* 1 if it may go ahead, 0 while the scheduler is asked about something that the directory lacks, or -1. Use *out at
 * once: it points into the directory. */
int pass_admit(struct pass *pass, struct admission *out, struct err *err);
/* For a refusal in *err that the holder makes for something else that the directory lacks. 0 or -1, as above. */
int pass_miss(struct pass *pass, struct err *err);
/* Whether its token could call that method now, on something. It counts nothing. */
bool pass_may_call(const struct pass *pass, const struct method *method);
/* An admitted request now holds this much of the edge's memory. Fails if that is more than its tenant may. */
int pass_hold(struct pass *pass, size_t bytes, struct err *err);

/* ---- A call's further steps, in their order ---- */

/* Its first message has come: admit it again. The message is borrowed until pass_begin or pass_end. */
void pass_present(struct pass *pass, const void *request);
void pass_tie_to_generation(struct pass *pass, uint64_t generation); /* It ends if its workspace moves on from that. */
int pass_begin(struct pass *pass, struct err *err);                  /* Its owner is about to get it. */
void pass_ask(struct pass *pass, struct slice packed);               /* For each request, whenever it is sent. */
void pass_answer(struct pass *pass, struct slice packed);            /* For each response. */

/* For an errand that is about to use a tool, whose calls are then one item of a trace and count as one. It sets
 * *ret_trace, even if it fails, unless the token is no task's. `method` is the chief one of those calls. */
int pass_begin_tool(struct pass *pass, const struct method *method, const char *name, struct slice arguments,
                    struct trace **ret_trace, struct err *err);
