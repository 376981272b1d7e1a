#include "nodelet/calls/removal.h"

#include "nodelet/calls/first.h"
#include "nodelet/container/loan.h"
#include "nodelet/workspace/hold.h"

/* Whatever filled the disk may still be writing, and take a loan before init has used it. */
#define LOANS_MAX 4

struct removal {
    struct served *served;
    removal_relay_fn *relay;
    struct call *call, *attempt;
    void *request;
    struct hold *hold; /* From the first loan on. */
    struct loan *loan;
    unsigned loan_count;
    bool borrowing; /* Until that is done, nothing may end this. */
};

static void end(struct removal *removal, const void *response, const struct err *err) {
    err ? call_close(removal->call, err) : call_reply(removal->call, response);
    call_close(removal->attempt, NULL);
    loan_repay(removal->loan);
    if (removal->hold) hold_release(removal->hold);
    message_free(removal->request);
    free(removal);
}

static void wake(void *ctx);

static void on_lent(void *ctx, const struct err *err) {
    struct removal *removal = ctx;
    removal->borrowing = false;
    wake(removal); /* Without the loan, the next attempt says what is wrong. */
}

static bool borrow(struct removal *removal) {
    struct err unable;
    if (!removal->hold) removal->hold = hold_new(removal->served->workspaces, call_header(removal->call), &unable);
    if (!removal->hold || removal->loan_count++ == LOANS_MAX || hold_ready(removal->hold, &unable) != 1) return false;
    struct loan *earlier = removal->loan;
    removal->borrowing = true;
    removal->loan = loan_take(hold_container(removal->hold), hold_placement(removal->hold)->resources->disk_bytes,
                              on_lent, removal);
    loan_repay(earlier);
    return true;
}

static void on_answer(void *ctx, const void *response, const struct err *err) {
    struct removal *removal = ctx;
    if (!err || err->reason != ERR_DISK_FULL || !borrow(removal)) return end(removal, response, err);
    call_close(take_ptr(&removal->attempt), NULL);
}

static int take_request(struct removal *removal, struct err *err) {
    struct slice packed;
    int rc = receive_first(removal->call, &packed, err);
    if (rc <= 0) return rc;
    return (removal->request = message_unpack(method_request(call_method(removal->call)), packed, err)) ? 1 : -1;
}

static void wake(void *ctx) {
    struct removal *removal = ctx;
    if (removal->borrowing) return;
    struct err err = { ERR_CANCELED, "the caller went away" };
    int rc = call_peer_closed(removal->call) ? -1 : removal->request ? 1 : take_request(removal, &err);
    if (rc < 0) return end(removal, NULL, &err);
    if (rc == 0 || removal->attempt) return;
    struct call *server;
    removal->attempt = call_open(call_loop(removal->call), METHOD_FILE_REMOVE, call_header(removal->call), &server);
    call_ask(removal->attempt, removal->request, on_answer, removal);
    removal->relay(removal->served, server);
}

void removal_serve(struct served *served, struct call *call, removal_relay_fn *relay) {
    struct removal *removal = mem_new(struct removal);
    *removal = (struct removal){ .served = served, .relay = relay, .call = call };
    call_watch(call, wake, removal);
}
