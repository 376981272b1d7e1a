/* Our HTTP on one end of a socket pair, with the input as the peer. TLS is OpenSSL's, so it is left out. */
#pragma once

#include "common/net/rules.h"
#include "tests/fuzz/support/fuzz.h"

/* Both append to `transcript` each message that arrived whole. `version` is 11 or 20. See take_piece for `whole`. */
/* Serves the requests in the input by echoing them. */
void wire_serve(int version, struct slice input, bool whole, struct buf *transcript);
/* Sends the request that the input's first line names (a method, or "upgrade"), and reads the rest as the answer. */
void wire_ask(int version, struct slice input, bool whole, struct buf *transcript);

/* Adds the rest of the input, whose lines are names and values by turns. */
void take_fields(struct slice *input, struct head_store *store);
/* It is normalised as head.h promises; and an app or client to which a proxy passes it reads that one head, no other.
 */
void require_sound_head(const struct http_head *head);
