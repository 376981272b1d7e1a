/* The DNS that a workspace sees. An allowed name gets a stand-in address from 198.18.0.0/15, by which the gateway knows
 * the name again when the connection comes. Nothing is looked up until then. */
#pragma once

#include "common/base/buf.h"
#include "common/base/map.h"
#include "proto/egress/rule.h"
#include <sys/queue.h>

#define DNS_PACKET_BYTES_MAX 512
#define DNS_TTL_S 5
#define STAND_INS_MAX 1024 /* For each workspace. Past this, the one that was least recently used is forgotten. */

#define DNS_TYPE_A 1

struct dns_query {
    struct slice packet;           /* Its head and its one question. */
    char name[HOST_CHARS_MAX + 1]; /* In lower case. "" unless it is a valid host. */
    uint16_t type;
};

bool dns_parse(struct slice packet, struct dns_query *ret_query); /* False: it deserves no answer. */
/* With a NULL address the name does not exist. Otherwise it has that A record and no other. Returns the length. */
size_t dns_answer(const struct dns_query *query, const struct address *address, uint8_t out[DNS_PACKET_BYTES_MAX]);

/* A zeroed one is empty and ready. */
struct stand_ins {
    struct map by_name, by_address;
    TAILQ_HEAD(, stand_in) by_use;
};

bool address_is_stand_in(struct address address);
/* What a name gets unless another has it. So a gateway that has restarted can confirm a guess at the name. */
struct address stand_in_usual(const char *name);
struct address stand_in_for(struct stand_ins *stand_ins, const char *name);
const char *stand_in_name(struct stand_ins *stand_ins, struct address address); /* NULL if it is not known. */
void stand_ins_free(struct stand_ins *stand_ins);
