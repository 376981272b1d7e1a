/* Idempotency keys: a method's owner puts this in front of its handlers, so that a call repeated with the same key is
 * carried out once.
 * - A unary call is answered as the first was, waiting for it if need be. The first goes on for a while after its
 *   caller has gone, since a lost connection is why callers repeat. A failure is forgotten, so a repeat runs anew.
 * - A stream cannot be played again, so its repeat is refused. But that of ProcessService/Exec is passed on, since
 *   the workspace keeps the command's output and knows the key.
 * Keys belong to one token, so that a narrower one cannot collect the answer to a wider one. They are kept in memory: a
 * restart of the owner forgets them. */
#pragma once

#include "proto/call.h"

#define REPLAY_LIFETIME_MS (3600 * 1000) /* From the answer. */
#define REPLAY_KEYS_MAX 20000            /* For each tenant. Past this its oldest are forgotten early. */

struct replay;
/* `next` takes the server's end of each call that is to be carried out. */
struct replay *replay_new(struct loop *loop, void (*next)(void *ctx, struct call *call), void *ctx);
void replay_free(struct replay *replay); /* Breaks the calls that it runs. Accepts NULL. */
void replay_accept(struct replay *replay, struct call *server);

char *replay_key(const CallHeader *header); /* The caller and key together, or NULL for none. The caller frees it. */
