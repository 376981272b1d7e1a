/* What the edge reads in a head: route names, tokens, content types, timeouts, and what it passes to an app.
 * Input: the authority, the path, then lines that are names and values by turns. */
#include "edge/api/codec.h"
#include "edge/api/grpc.h"
#include "edge/gate/admission.h"
#include "edge/proxy/host.h"
#include "edge/proxy/policy.h"
#include "tests/fuzz/support/wire.h"

#define DOMAIN "bothy.localhost"
#define TIMEOUT_MS_MAX (UINT64_C(99999999) * 3600000)

static void try_host(const char *authority) {
    struct route_host name;
    if (!host_read(authority, DOMAIN ":8443", &(struct catalog){ 0 }, &name) || !name.target.port) return;
    /* A route has one name. */
    scoped(drop_mem) char *host = mem_printf("%u-%s." DOMAIN, name.target.port, name.target.workspace_id);
    const char *rest = text_after(authority, host);
    require(rest && strlen(name.target.workspace_id) == ID_CHARS);
    rest += *rest == '.';
    require(!*rest || *rest == ':');
}

static void try_call(struct http_fields fields, enum method_id id) {
    struct err err;
    const struct format *format = format_choose(http_field(fields, "content-type"), method_get(id), &err);
    if (!format) return require_sentence(&err);
    require(format->fits & (method_get(id)->shape == SHAPE_UNARY ? FITS_UNARY : FITS_STREAMS));
    uint64_t timeout_ms = 0;
    if (succeeded(format->codec->read_head(fields, &timeout_ms, &err), &err))
        return require(timeout_ms <= TIMEOUT_MS_MAX);
    /* The sentence quotes the client, and goes back in a field. */
    scoped(buf_free) struct buf encoded = { 0 };
    grpc_encode_message(err.text, &encoded);
    for (size_t i = 0; i < encoded.len; i++) require(encoded.ptr[i] >= ' ' && encoded.ptr[i] <= '~');
}

static void try_passing(const struct http_head *head, bool public) {
    char token[CREDENTIAL_BYTES_MAX + 1];
    struct passage passage = { "2001:db8::1", 20, credential_find(head, token), 80, public, false };
    scoped(passed_head_free) struct passed_head passed;
    passed_head_init(&passed);
    policy_request_head(head, &passage, &(struct catalog){ 0 }, &passed);
    /* All that is left is the app's own. */
    enum credential_source left = credential_find(&passed.head, token);
    require(left == FROM_NOWHERE || left == FROM_AUTHORIZATION);
    size_t origins = 0;
    for (size_t i = 0; i < passed.head.fields.count; i++) {
        struct http_field field = passed.head.fields.items[i];
        if (text_equal(field.name, "authorization")) require(!strstr(field.value, "bothy_"));
        origins += strlen(field.name) == strlen("x-forwarded-for") && field.name[0] == 'x' &&
                   strspn(field.name + 1, "-_") && text_after(field.name + 2, "forwarded") &&
                   strspn(field.name + 11, "-_") && text_equal(field.name + 12, "for");
    }
    require(origins == 1);
    require(text_after(http_field(passed.head.fields, "forwarded"), "for=\"[2001:db8::1]\";"));
}

void fuzz(struct slice input) {
    scoped(drop_mem) char *authority = take_line(&input);
    scoped(drop_mem) char *path = take_line(&input);
    scoped(head_store_free) struct head_store store = { 0 };
    head_add(&store, slice_str(":method"), slice_str("POST"));
    head_add(&store, slice_str(":path"), slice_str(path[0] == '/' ? path : "/"));
    head_add(&store, slice_str(":authority"), slice_str(authority));
    take_fields(&input, &store);
    struct err err;
    if (!succeeded(head_seal_request(&store, 20, &err), &err)) return;
    try_host(store.head.authority);
    const char *authorization = http_field(store.head.fields, "authorization");
    const char *token = admission_bearer(authorization);
    if (token) require(token > authorization + strlen("Bearer") && token[0] && !strchr(" \t", token[0]));
    try_call(store.head.fields, METHOD_SANDBOX_RUN);
    try_call(store.head.fields, METHOD_SANDBOX_EXEC);
    try_passing(&store.head, true);
    try_passing(&store.head, false);
}
