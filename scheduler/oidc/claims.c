#include "scheduler/oidc/claims.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "proto/json.h"

#define CLOCK_SLACK_S 60

static const char *text_of(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value)
               ? json_string_value(value)
               : "";
}

int claims_check_discovery(const json_t *document, const char *issuer, struct err *err) {
    if (!text_equal(text_of(document, "issuer"), issuer))
        return err_set(err, ERR_FAILED_PRECONDITION, 0,
                       "the provider calls itself \"%.200s\"; ask the operator to make `oidc_issuer` exactly that",
                       text_of(document, "issuer"));
    const char *userinfo = text_of(document, "userinfo_endpoint");
    if (text_after(text_of(document, "authorization_endpoint"), "https://") &&
        text_after(text_of(document, "token_endpoint"), "https://") &&
        (!userinfo[0] || text_after(userinfo, "https://")))
        return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "the provider's endpoints are not HTTPS; ask the operator");
}

static bool is_for(const json_t *claims, const char *client_id) {
    const json_t *audience = json_object_get(claims, "aud");
    const char *party = text_of(claims, "azp");
    bool is_named = text_equal(text_of(claims, "aud"), client_id);
    for (size_t i = 0; i < json_array_size(audience); i++)
        is_named |= text_equal(json_string_value(json_array_get(audience, i)) ?: "", client_id);
    return is_named && (party[0] ? text_equal(party, client_id) : json_array_size(audience) <= 1);
}

json_t *claims_of_id_token(const char *id_token, const struct expected *expected, struct err *err) {
    const char *start = strchr(id_token, '.'), *end = start ? strchr(start + 1, '.') : NULL;
    scoped(buf_free) struct buf text = { 0 };
    json_auto_t *claims = end && base64_decode(slice_of(start + 1, (size_t)(end - start - 1)), &text)
                              ? json_parse_bounded(buf_slice(&text), err)
                              : NULL;
    const char *fault = NULL;
    if (!text_of(claims, "sub")[0])
        fault = "cannot be read";
    else if (!text_equal(text_of(claims, "iss"), expected->issuer))
        fault = "is from another issuer";
    else if (!is_for(claims, expected->client_id))
        fault = "is for another client";
    else if (json_number_value(json_object_get(claims, "exp")) + CLOCK_SLACK_S < (double)expected->now_s)
        fault = "has expired";
    else if (!expected->nonce[0] || !text_equal(text_of(claims, "nonce"), expected->nonce))
        fault = "is for another sign-in";
    if (!fault) return json_incref(claims);
    return err_set(err, ERR_UNAUTHENTICATED, 0, "the provider's ID token %s; sign in again", fault), NULL;
}

const char *claims_email(const json_t *claims, struct err *err) {
    const char *email = text_of(claims, "email");
    /* Some providers write the flag as a string. */
    bool is_verified = json_is_true(json_object_get(claims, "email_verified")) ||
                       text_equal(text_of(claims, "email_verified"), "true");
    if (strchr(email, '@') && is_verified) return email;
    err_set(err, ERR_UNAUTHENTICATED, 0, "the provider gave no verified e-mail address for you; verify yours there");
    return NULL;
}
