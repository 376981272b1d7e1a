/* Short names for the generated types that this folder uses.
 * The messages of Run, Exec and Start give shared fields the same numbers, for workspaces and sandboxes alike, so bytes
 * of one can be read as its relative. A unit test keeps it so. */
#pragma once

#include "proto/call.h"
#include "proto/wire/field.h"

typedef Bothy__V1__File File;
typedef Bothy__V1__Exited Exited;
typedef Bothy__V1__ProcessServiceExecRequest ExecRequest;
typedef Bothy__V1__ProcessServiceExecResponse ExecEvent;
typedef Bothy__V1__ProcessServiceWaitRequest WaitRequest;
typedef Bothy__V1__ProcessServiceWaitResponse WaitResponse;
typedef Bothy__V1__SandboxServiceExecRequest SandboxRequest;
typedef Bothy__V1__SandboxServiceExecResponse SandboxEvent;
typedef Bothy__V1__FileServiceUploadRequest UploadRequest;
typedef Bothy__V1__FileServiceDownloadRequest DownloadRequest;
typedef Bothy__V1__FileServiceDownloadResponse DownloadResponse;

#define EXEC_REQUEST_INIT BOTHY__V1__PROCESS_SERVICE_EXEC_REQUEST__INIT
#define EXEC_EVENT(name) BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_##name
#define SANDBOX_EVENT_INIT BOTHY__V1__SANDBOX_SERVICE_EXEC_RESPONSE__INIT
#define SANDBOX_EVENT(name) BOTHY__V1__SANDBOX_SERVICE_EXEC_RESPONSE__EVENT_##name

static inline bool is_hard_link(const File *file) { return file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_HARD_LINK; }

/* The answers of the three methods that read kept output have one layout, and Attach's have every kind of event. */
typedef Bothy__V1__ProcessServiceAttachResponse OutputEvent;
#define OUTPUT_EVENT(name) BOTHY__V1__PROCESS_SERVICE_ATTACH_RESPONSE__EVENT_##name
static inline bool reads_output(enum method_id method) {
    return method == METHOD_PROCESS_READ || method == METHOD_PROCESS_ATTACH || method == METHOD_SERVICE_READ;
}

/* Where a field that several messages have lies in this one, or NULL if it has none of that name. */
static inline void *member_named(const void *message, const char *name) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(((const ProtobufCMessage *)message)->descriptor, name);
    return field ? field_at(message, field->offset) : NULL;
}

/* The same memory as the message, but for the struct itself, whose members may be changed. The caller frees it. */
static inline void *shallow_copy(const void *message) {
    return mem_copy(message, ((const ProtobufCMessage *)message)->descriptor->sizeof_message);
}
