/* Builds, sources and apps, as other calls' requests and results hold them. */
#pragma once

#include "tools/sdk/c/calls/request.h"

extern const struct result_type build_type, build_source_type, app_type;

int build_source_set(struct pool *pool, void *request, const struct bothy_build_source *source, struct err *err);
/* A whole public function, for a list whose only filter is the project. */
const void *list_in_project(struct bothy *client, enum method_id method, const char *project,
                            const struct result_type *type, struct bothy_error *error);

/* A whole public function, whose request is as request_of makes it. */
#define RETURN_GET(client, method, type, error, ...) \
    scoped(pool_free) struct pool pool_ = { 0 }; \
    return client_get(client, method, request_of(&pool_, method, __VA_ARGS__), type, error)
#define RETURN_TELL(client, method, error, ...) \
    scoped(pool_free) struct pool pool_ = { 0 }; \
    return client_tell(client, method, request_of(&pool_, method, __VA_ARGS__), error)
