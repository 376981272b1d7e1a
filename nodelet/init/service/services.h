/* A workspace's services. Their files are read when they are first asked about, and nothing starts before Boot. */
#pragma once

#include "nodelet/init/call.h"

#define SERVICES_MAX 64

struct services;
struct processes;
struct services *services_new(struct processes *processes); /* It lasts as long as init. */
void services_watch(struct services *services, struct poller *poller);
void services_step(struct services *services); /* After processes_step. */

extern const struct handler service_boot_handler, service_create_handler, service_list_handler, service_get_handler,
    service_read_handler, service_start_handler, service_stop_handler, service_delete_handler;
