/* message_unpack, for each public request, and each response, since init writes some. Input: a method, then bytes. */
#include "tests/fuzz/support/schema.h"

void fuzz(struct slice input) {
    const struct method *method = take_method(&input);
    if (!method) return;
    scoped(drop_message) void *request = unpack_or_null(method_request(method), input);
    scoped(drop_message) void *response = unpack_or_null(method_response(method), input);
    if (request) require_sound_message(request);
    if (response) require_sound_message(response);
}
