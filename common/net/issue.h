/* Making certificates, each with a new P-256 key, and their PEM form. */
#pragma once

#include "common/base/buf.h"
#include "common/net/tls.h"

#include <openssl/x509v3.h>
#include <time.h>

struct certificate_order {
    const char *title; /* With a space in it, so that it is not read as a host name. A random word is added. */
    int days;          /* From yesterday, for clocks that lag. */
    struct extension {
        int nid;
        const char *value; /* In the syntax of OpenSSL's configuration, so never a tenant's unchecked text. */
    } extensions[8];
};

/* With a NULL issuer it signs itself. */
int identity_issue(const struct certificate_order *order, const struct identity *issuer, time_t now,
                   struct identity *ret_identity, struct err *err);

/* Appends each. The two may be one buffer. */
void identity_to_pem(const struct identity *identity, struct buf *certificate, struct buf *key);
/* From a certificate followed by its key. */
int identity_from_pem(struct slice pem, struct identity *ret_identity, struct err *err);
