/* Reflection: the API's schema, as gRPC's tools ask for it. No I/O, and it never changes, so any thread may use it. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

struct reflection;
struct reflection *reflection_new(void);
void reflection_free(struct reflection *reflection); /* Accepts NULL. */

bool reflection_has_service(const struct reflection *reflection, const char *name);
/* From a packed ServerReflectionRequest, appends a packed response. Fails only if that does not unpack. */
int reflection_answer(const struct reflection *reflection, struct slice question, struct buf *out, struct err *err);
