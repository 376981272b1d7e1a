/* The SDK's reading of how a call ended. Input: lines that are the trailers' names and values by turns. */
#include "tests/fuzz/support/wire.h"
#include "tools/sdk/c/core/status.h"

void fuzz(struct slice input) {
    scoped(head_store_free) struct head_store store = { 0 };
    take_fields(&input, &store);
    struct err err;
    if (!succeeded(head_seal_trailers(&store, &err), &err)) return;
    const char *status = http_field(store.head.fields, "grpc-status");
    bool says_ok = status && status[0] && !status[strspn(status, "0")];
    struct bothy_error exact = { 0 };
    require((status_read(store.head.fields, &exact, &err) == 0) == says_ok);
    if (says_ok) return;
    /* The CLI prints both to a terminal. */
    require(exact.code > CODE_OK && exact.code <= CODE_UNAUTHENTICATED && is_printable(exact.message));
    require(exact.reason[0] && !exact.reason[strspn(exact.reason, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")]);
}
