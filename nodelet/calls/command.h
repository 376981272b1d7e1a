/* From the command that a client asks for to the one that init is given. Pure. */
#pragma once

#include "common/crypto.h"
#include "nodelet/calls/messages.h"
#include "nodelet/ending/allowance.h"
#include "nodelet/image/image.h"

int command_check(const ExecRequest *request, struct allowance *ret_allowance, struct err *err);

/* Appends the request, packed, with its user, an absolute cwd and its whole environment (as environment.h has it,
 * then its own), and without its stdin. It also reads as a ProcessServiceStartRequest. */
int command_complete(const ExecRequest *request, const struct image *image,
                     const Bothy__Internal__V1__Placement *placement, const Bothy__Internal__V1__Charter *charter,
                     struct buf *out, struct err *err);
/* Of the command as its caller gave it. What it inherits can change between two tries, as a secret does. */
struct sha256_hex command_digest(const ExecRequest *request);
