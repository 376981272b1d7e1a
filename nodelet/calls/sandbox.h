/* SandboxService/Exec: inputs in, one command, declared outputs out. Each stage is an ordinary relayed call. */
#pragma once

#include "nodelet/workspace/hold.h"

#define SANDBOX_TIMEOUT_DEFAULT_MS (10 * 60 * 1000)
#define SANDBOX_TIMEOUT_MAX_MS (24 * 60 * 60 * 1000)
#define SANDBOX_OUTPUTS_MAX 1024
/* How long a transfer of inputs or outputs may stand still, and a command's unread output outlast its timeout. */
#define SANDBOX_STALL_MS_MAX (90 * 1000)
/* How long each of the two transfers may take in all. */
#define SANDBOX_TRANSFER_MS_MAX (60 * 60 * 1000)

/* Takes a hold on a sandbox that has not started, and the server's end. However the call ends, it lets go of both. */
void sandbox_serve(struct hold *hold, struct call *call);
