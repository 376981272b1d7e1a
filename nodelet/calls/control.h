/* WorkspaceService's Start, Stop and Sleep. Once one has begun it goes on, even if its caller leaves. */
#pragma once

#include "nodelet/workspace/hold.h"

/* Takes the hold and the server's end. */
void control_serve(struct hold *hold, struct call *call);
