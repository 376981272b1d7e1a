/* The cluster's certificate authority, which can vouch for localhost and nothing else, and the edge's certificate. */
#pragma once

#include "common/base/err.h"

#include <stdbool.h>
#include <time.h>

#define CA_KEY_FILE "secrets/ca.key"
#define EDGE_CERTIFICATE_FILE "edge.pem"
#define EDGE_TLS_KEY_FILE "secrets/edge-tls.key"
#define WORKSPACE_DOMAIN "bothy.localhost"

#define CERTIFICATE_DAYS 825 /* The longest that Apple's systems accept. */
#define CERTIFICATE_RENEW_DAYS 90

/* Whether both are there, belong together, and stay valid for CERTIFICATE_RENEW_DAYS from now. */
bool certificates_are_fresh(time_t now);
/* Makes whichever is not. The keys are root's. */
int certificates_ensure(time_t now, struct err *err);
