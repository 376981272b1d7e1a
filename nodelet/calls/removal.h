/* FileService/Remove, which must work on a full disk: when init finds no room, it is asked again under a loan. */
#pragma once

#include "nodelet/calls/serve.h"

/* Takes the server's end. `relay` takes that of each attempt. */
typedef void removal_relay_fn(struct served *served, struct call *call);
void removal_serve(struct served *served, struct call *call, removal_relay_fn *relay);
