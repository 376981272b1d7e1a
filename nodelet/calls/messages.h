/* Short names for the generated types that this folder uses.
 * The messages of Run, Exec and Start give shared fields the same numbers, for workspaces and sandboxes alike, so bytes
 * of one can be read as its relative. A unit test keeps it so. */
#pragma once

#include "proto/call.h"

typedef Bothy__V1__File File;
typedef Bothy__V1__Exited Exited;
typedef Bothy__V1__ProcessServiceExecRequest ExecRequest;
typedef Bothy__V1__ProcessServiceExecResponse ExecEvent;
typedef Bothy__V1__ProcessServiceReadRequest ReadRequest;
typedef Bothy__V1__ProcessServiceReadResponse ReadEvent;
typedef Bothy__V1__SandboxServiceExecRequest SandboxRequest;
typedef Bothy__V1__SandboxServiceExecResponse SandboxEvent;
typedef Bothy__V1__FileServiceUploadRequest UploadRequest;
typedef Bothy__V1__FileServiceDownloadRequest DownloadRequest;
typedef Bothy__V1__FileServiceDownloadResponse DownloadResponse;

#define EXEC_REQUEST_INIT BOTHY__V1__PROCESS_SERVICE_EXEC_REQUEST__INIT
#define EXEC_EVENT(name) BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_##name
#define READ_EVENT(name) BOTHY__V1__PROCESS_SERVICE_READ_RESPONSE__EVENT_##name
#define SANDBOX_EVENT_INIT BOTHY__V1__SANDBOX_SERVICE_EXEC_RESPONSE__INIT
#define SANDBOX_EVENT(name) BOTHY__V1__SANDBOX_SERVICE_EXEC_RESPONSE__EVENT_##name
