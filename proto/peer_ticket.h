/* A ticket is the scheduler's word to a node that another node may connect to one of its workspaces. It is signed with
 * a key that the first node chose, so no node can make one for another. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PEER_TICKET_LIFETIME_S 300 /* Long enough for clocks that differ. */

char *peer_ticket_make(const char *key, const char *workspace_id, int64_t now_us); /* The caller frees it. */
bool peer_ticket_is_valid(const char *ticket, const char *key, const char *workspace_id, int64_t now_us);
