/* Makes the certificates with which the gateway stands in for the hosts that it intercepts. Their authority is the
 * node's own, which only its containers trust. */
#pragma once

#include "common/base/err.h"

struct forge;
struct forge *forge_new(struct err *err);
void forge_free(struct forge *forge); /* After the servers that use it. Accepts NULL. */

void forge_set_authority(struct forge *forge, const char *pem);
/* For a server. A client must give a name, which the caller has checked. */
struct tls *forge_tls(const struct forge *forge);
