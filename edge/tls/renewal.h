/* Renewal: a thread that keeps a certificate from an ACME authority for each of the operator's names, and for each
 * domain that a route has. They lie in one directory, as NAME.pem with their keys, beside the account's key. */
#pragma once

#include "common/base/map.h"
#include "edge/tls/certificates.h"

/* As in docs/configuration.md. */
struct acme_settings {
    char *directory, *ca_file, *email, *dns_hook;
    struct map names;
};

#define RENEWAL_RETRY_S_MIN 15
#define RENEWAL_RETRY_S_MAX (6 * 3600)

struct renewal;
/* Borrows all three. It asks for nothing before the first renewal_set_domains, when the edge can answer challenges. */
struct renewal *renewal_new(const struct acme_settings *settings, const char *dir, struct certificates *certificates,
                            struct err *err);
void renewal_free(struct renewal *renewal); /* Gives up an order that is under way. Accepts NULL. */
/* Takes the map, of which only the keys count. From any thread. */
void renewal_set_domains(struct renewal *renewal, struct map domains);
