/* What a bus_stream needs to know of its client. */
#pragma once

#include "proto/bus/bus.h"

struct loop *bus_client_loop(const struct bus_client *client);
const char *bus_client_server_name(const struct bus_client *client);
bool bus_client_is_up(const struct bus_client *client);
