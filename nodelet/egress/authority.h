/* The node's certificate authority, with which its gateway intercepts. Only this node's containers trust it. */
#pragma once

#include "nodelet/container/container.h"

/* From `gateway-ca.pem` in that directory, which is made if it is missing. Gives the certificate with its key, and the
 * certificate alone. */
int authority_load(const char *state_dir, struct buf *ret_pem, struct container_authority *ret_public, struct err *err);
