/* ProxyService/Attend: an edge says which workspaces it is using, and hears which fall asleep or stop. */
#pragma once

#include "nodelet/calls/serve.h"

/* Takes the server's end. */
void attend_serve(struct served *served, struct call *call);
