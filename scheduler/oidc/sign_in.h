/* SignInService: the authorization code flow, of which the browser keeps the state, the nonce and the PKCE verifier. So
 * nothing is kept for a stranger. Each call asks the provider from a thread of its own. */
#pragma once

#include "proto/call.h"

#define SIGN_INS_MAX 16 /* At once. */
#define SIGN_IN_TENANTS_MAX 20

struct oidc_settings {
    char *issuer, *client_id, *client_secret_file, *ca_file;
    uint64_t session_ms;
};
int sign_in_check_settings(const struct oidc_settings *settings, struct err *err);

struct scheduler;
call_handler_fn api_sign_in;                     /* Both methods. */
void sign_ins_stop(struct scheduler *scheduler); /* It turns the loop. */
