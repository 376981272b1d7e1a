/* Certificates: what the edge shows for each name, from files that may change at any time. A change affects only later
 * handshakes, so no connection notices it; and a file that is damaged or half written leaves the old one in use.
 * Threads: any. */
#pragma once

#include "common/net/tls.h"

/* Each may be "". They are borrowed. */
struct certificate_paths {
    const char *certificate_file, *private_key_file; /* Also for names that no certificate has. */
    /* These hold NAME.pem or NAME.crt, with its key inside or in NAME.key. */
    const char *directory, *acme_directory;
};

struct certificates;
/* Fails if a file that the operator has named cannot be used. */
struct certificates *certificates_new(const struct certificate_paths *paths, struct err *err);
void certificates_free(struct certificates *certificates);   /* Accepts NULL. */
void certificates_reload(struct certificates *certificates); /* Reads the files that have changed. Blocks. */

struct identity certificates_choose(void *certificates, const char *name, bool for_acme); /* A tls_choose_fn. */
/* In seconds since 1970: when two thirds of the life of that name's certificate are over. 0 if it has none. */
int64_t certificates_renewal_time(struct certificates *certificates, const char *name);
/* What to show an authority that checks that name. NULL withdraws it. */
void certificates_set_challenge(struct certificates *certificates, const char *name, const struct identity *identity);
