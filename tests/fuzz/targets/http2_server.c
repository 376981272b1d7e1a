/* A client's bytes to our server, in HTTP/2. A reset may overtake a message, so here the cuts may matter. */
#include "tests/fuzz/support/wire.h"

void fuzz(struct slice input) {
    scoped(buf_free) struct buf transcript = { 0 };
    wire_serve(20, input, true, &transcript);
    wire_serve(20, input, false, &transcript);
}
