/* A client's bytes to our server, in HTTP/1.1. Where the stream was cut must not change what is read from it. */
#include "tests/fuzz/support/wire.h"

void fuzz(struct slice input) {
    scoped(buf_free) struct buf at_once = { 0 };
    scoped(buf_free) struct buf in_pieces = { 0 };
    wire_serve(11, input, true, &at_once);
    wire_serve(11, input, false, &in_pieces);
    require(slice_equal(buf_slice(&at_once), buf_slice(&in_pieces)));
}
