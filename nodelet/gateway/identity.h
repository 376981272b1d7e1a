/* A guest's signed identities, one for each host. Each is renewed at half its life and used until near its end, so a
 * short outage of the scheduler is not noticed. */
#pragma once

#include "nodelet/gateway/guest.h"

/* 1 with the token, which lasts until the loop goes on; -1; or 0, and then the guest's flows are ticked once there is
 * an answer. */
int identity_get(struct guest *guest, const char *host, const char **ret_token, struct err *err);
void identities_free(struct guest *guest);
