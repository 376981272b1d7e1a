/* The first message of a call, for servers that must see to more than a handler can when none comes. */
#pragma once

#include "proto/call.h"

/* 1 with bytes that last until the next receive, 0 if it has not come yet, or -1 if it never will. */
static inline int receive_first(struct call *server, struct slice *ret_packed, struct err *err) {
    enum call_event event = call_receive_bytes(server, ret_packed, err);
    if (event == CALL_DONE) return err_set(err, ERR_MALFORMED, 0, "the request has no message; send one");
    return event == CALL_FAILED ? -1 : event == CALL_MESSAGE;
}
