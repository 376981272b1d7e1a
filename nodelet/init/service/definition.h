/* A service's definition: checked, with its defaults filled in, and as a file holds it. Pure.
 * The file is the line "bothy-service VERSION enabled|stopped LENGTH", then that many bytes of a ServiceSpec. */
#pragma once

#include "nodelet/init/service/policy.h"
#include "proto/wire/message.h"
#include "proto/wire/method.h"

#define DEFINITION_VERSION 1
#define DEFINITION_FILE_BYTES_MAX (132 * KIB) /* The largest request, its defaults and the first line. */
#define SERVICE_NAME_CHARS_MAX 63
#define SERVICE_BACKOFF_DEFAULT_MS 100
#define SERVICE_MAX_BACKOFF_DEFAULT_MS 30000
#define SERVICE_BACKOFF_MS_MAX (24 * 3600 * 1000)
#define SERVICE_READY_DEFAULT_MS 60000
#define SERVICE_READY_MS_MAX (3600 * 1000)
#define SERVICE_HTTP_PATH_BYTES_MAX 2048
#define SERVICE_LOG_DEFAULT_BYTES (8 * MIB)
#define SERVICE_LOG_BYTES_MIN (64 * KIB)

typedef Bothy__V1__ServiceSpec ServiceSpec;
typedef Bothy__V1__Readiness Readiness;

int definition_check_name(const char *name, struct err *err);
/* The result is for message_free. Two that mean the same are message_equal. `given` may be NULL, which is refused. */
ServiceSpec *definition_complete(const ServiceSpec *given, struct err *err);

/* These take a complete one. */
struct policy definition_policy(const ServiceSpec *spec);
uint64_t definition_ms(const Google__Protobuf__Duration *duration);
void definition_encode(const ServiceSpec *spec, bool enabled, struct buf *out);

/* Fails with DATA_LOSS, or with UNSUPPORTED_VERSION. The result is complete. */
ServiceSpec *definition_decode(struct slice file, bool *ret_enabled, struct err *err);
