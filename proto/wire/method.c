#include "proto/wire/method.h"

#include "common/base/text.h"

#include <assert.h>
#include <stdio.h>

#define PUBLIC(id, service, rpc, owner, scope, realm, reach, shape, effect, limit) \
    { METHOD_##id,   &bothy__v1__##service##_service__descriptor, \
      rpc,           OWNER_##owner, \
      ROLE_EDGE,     SCOPE_##scope, \
      REALM_##realm, REACH_##reach, \
      SHAPE_##shape, EFFECT_##effect, \
      limit },
#define INTERNAL(id, service, rpc, owner, role, shape, effect, limit) \
    { METHOD_##id,   &bothy__internal__v1__##service##_service__descriptor, \
      rpc,           OWNER_##owner, \
      ROLE_##role,   SCOPE_NONE, \
      REALM_ANY,     REACH_TENANT, \
      SHAPE_##shape, EFFECT_##effect, \
      limit },

static const struct method methods[METHOD_COUNT] = { PUBLIC_METHODS(PUBLIC) INTERNAL_METHODS(INTERNAL) };

const struct method *method_get(enum method_id id) {
    assert(id < METHOD_COUNT);
    return &methods[id];
}

const struct method *method_find(const char *path) {
    if (path[0] != '/') return NULL;
    for (const struct method *method = methods; method < methods + METHOD_COUNT; method++) {
        const char *rest = text_after(path + 1, method->service->name);
        if (rest && rest[0] == '/' && text_equal(rest + 1, method->rpc)) return method;
    }
    return NULL;
}

struct method_path method_path(const struct method *method) {
    struct method_path path;
    (void)snprintf(path.text, sizeof path.text, "/%s/%s", method->service->name, method->rpc);
    return path;
}

struct method_path method_name(const struct method *method) {
    struct method_path name;
    (void)snprintf(name.text, sizeof name.text, "%s/%s", method->service->short_name, method->rpc);
    return name;
}

static const ProtobufCMethodDescriptor *describe(const struct method *method) {
    return protobuf_c_service_descriptor_get_method_by_name(method->service, method->rpc);
}

const ProtobufCMessageDescriptor *method_request(const struct method *method) { return describe(method)->input; }

const ProtobufCMessageDescriptor *method_response(const struct method *method) { return describe(method)->output; }

bool method_is_of_tasks(const struct method *method) {
    return method->service == &bothy__v1__task_service__descriptor ||
           method->service == &bothy__v1__review_service__descriptor ||
           method->service == &bothy__v1__comment_service__descriptor;
}
