#include "scheduler/oidc/sign_in.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/config.h"
#include "common/store/fetch.h"
#include "common/thread.h"
#include "proto/json.h"
#include "proto/wire/caller.h"
#include "scheduler/api/api.h"
#include "scheduler/api/waiter.h"
#include "scheduler/oidc/claims.h"
#include "scheduler/saving/saver.h"
#include "scheduler/state/access.h"

#include <inttypes.h>
#include <strings.h>

#define ANSWER_BYTES_MAX (256 * KIB)
#define DISCOVERY_KEPT_MS (10 * 60 * 1000)
#define SESSION_NAME "signed in by OpenID Connect"
#define SESSIONS_KEPT 20 /* For each principal. */

typedef Bothy__Internal__V1__SignInServiceFinishRequest FinishRequest;

struct sign_in {
    struct scheduler *scheduler;
    struct call *call;
    char *key, *redirect_uri;
    struct thread *thread;
    const FinishRequest *request; /* NULL for Describe. Lent by the call. */
    struct fetcher *fetcher;
    json_t *discovery;
    char *email;
};

int sign_in_check_settings(const struct oidc_settings *settings, struct err *err) {
    if (!settings->issuer[0] && !settings->client_id[0]) return 0;
    if (!text_after(settings->issuer, "https://"))
        return config_refuse("oidc_issuer", err, "it must be the provider's URL, like https://accounts.example.com");
    if (!settings->client_id[0]) return config_refuse("oidc_issuer", err, "it needs `oidc_client_id` too");
    if (!settings->session_ms) return config_refuse("oidc_session", err, "it must be over 0");
    scoped(drop_mem) char *secret =
        settings->client_secret_file[0] ? fs_read_line(settings->client_secret_file, err) : NULL;
    return settings->client_secret_file[0] && !secret ? config_blame("oidc_client_secret_file", err) : 0;
}

/* ---- On the thread ---- */

static const char *member(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name)) ?: "";
}

static json_t *ask(const struct sign_in *sign_in, struct fetch fetch, struct err *err) {
    scoped(buf_free) struct buf answer = { 0 };
    fetch.answer = &answer;
    fetch.answer_bytes_max = ANSWER_BYTES_MAX;
    fetch.peer = "the sign-in provider";
    fetch.ca_file = sign_in->scheduler->settings->oidc.ca_file;
    int status = fetcher_ask(sign_in->fetcher, &fetch, err);
    json_auto_t *body = status < 0 ? NULL : json_parse_bounded(buf_slice(&answer), err);
    if (status == 200 && json_is_object(body)) return json_incref(body);
    if (status >= 0)
        err_set(err, status / 100 == 4 && member(body, "error")[0] ? ERR_UNAUTHENTICATED : ERR_UNAVAILABLE, 0,
                "the sign-in provider answered %d %.60s; try again, or ask the operator", status,
                member(body, "error"));
    return NULL;
}

static void append_escaped(struct buf *form, const char *before, const char *text) {
    buf_append(form, slice_str(before));
    buf_append_escaped(form, text, "");
}

static bool takes_basic(const json_t *discovery) {
    const json_t *methods = json_object_get(discovery, "token_endpoint_auth_methods_supported");
    bool takes = !json_array_size(methods);
    for (size_t i = 0; i < json_array_size(methods); i++)
        takes |= text_equal(json_string_value(json_array_get(methods, i)) ?: "", "client_secret_basic");
    return takes;
}

static json_t *redeem(const struct sign_in *sign_in, struct err *err) {
    const struct oidc_settings *settings = &sign_in->scheduler->settings->oidc;
    scoped(drop_mem) char *secret =
        settings->client_secret_file[0] ? fs_read_line(settings->client_secret_file, err) : NULL;
    if (settings->client_secret_file[0] && !secret)
        return err_set(err, ERR_UNAVAILABLE, 0, "the scheduler cannot read its client secret; ask the operator"), NULL;
    scoped(buf_free) struct buf form = { 0 }, pair = { 0 }, basic = { 0 };
    append_escaped(&form, "grant_type=authorization_code&code=", sign_in->request->code);
    append_escaped(&form, "&code_verifier=", sign_in->request->code_verifier);
    append_escaped(&form, "&redirect_uri=", sign_in->redirect_uri);
    if (secret && takes_basic(sign_in->discovery)) {
        append_escaped(&pair, "", settings->client_id);
        append_escaped(&pair, ":", secret);
        buf_printf(&basic, "Authorization: Basic ");
        base64_encode(buf_slice(&pair), &basic);
    } else {
        append_escaped(&form, "&client_id=", settings->client_id);
        if (secret) append_escaped(&form, "&client_secret=", secret);
    }
    return ask(
        sign_in,
        (struct fetch){ "POST",
                        member(sign_in->discovery, "token_endpoint"),
                        { "Content-Type: application/x-www-form-urlencoded", basic.len ? buf_cstr(&basic) : NULL },
                        buf_slice(&form) },
        err);
}

/* A provider may keep the address out of the ID token. */
static json_t *ask_about_user(const struct sign_in *sign_in, const json_t *tokens, const json_t *claims,
                              struct err *err) {
    scoped(drop_mem) char *bearer = mem_printf("Authorization: Bearer %s", member(tokens, "access_token"));
    text_make_printable(bearer);
    json_auto_t *user =
        ask(sign_in, (struct fetch){ "GET", member(sign_in->discovery, "userinfo_endpoint"), { bearer } }, err);
    if (!user || text_equal(member(user, "sub"), member(claims, "sub"))) return json_incref(user);
    return err_set(err, ERR_UNAUTHENTICATED, 0, "the provider described another user; sign in again"), NULL;
}

static int consult(void *ctx, struct err *err) {
    struct sign_in *sign_in = ctx;
    const struct oidc_settings *settings = &sign_in->scheduler->settings->oidc;
    size_t len = strlen(settings->issuer);
    scoped(drop_mem) char *url = mem_printf("%.*s/.well-known/openid-configuration",
                                            (int)(len - (settings->issuer[len - 1] == '/')), settings->issuer);
    if ((!sign_in->discovery && !(sign_in->discovery = ask(sign_in, (struct fetch){ "GET", url }, err))) ||
        claims_check_discovery(sign_in->discovery, settings->issuer, err) < 0)
        return -1;
    if (!sign_in->request) return 0;
    struct expected expected = { settings->issuer, settings->client_id, sign_in->request->nonce,
                                 clock_wall_us() / US_PER_S };
    json_auto_t *tokens = redeem(sign_in, err);
    json_auto_t *claims = tokens ? claims_of_id_token(member(tokens, "id_token"), &expected, err) : NULL;
    if (!claims) return -1;
    bool asks = !member(claims, "email")[0] && member(sign_in->discovery, "userinfo_endpoint")[0];
    json_auto_t *user = asks ? ask_about_user(sign_in, tokens, claims, err) : json_incref(claims);
    const char *email = user ? claims_email(user, err) : NULL;
    return email ? (sign_in->email = mem_strdup(email), 0) : -1;
}

/* ---- On the loop ---- */

static void describe(const struct sign_in *sign_in) {
    Bothy__Internal__V1__SignInServiceDescribeResponse response =
        BOTHY__INTERNAL__V1__SIGN_IN_SERVICE_DESCRIBE_RESPONSE__INIT;
    response.authorization_endpoint = (char *)member(sign_in->discovery, "authorization_endpoint");
    response.client_id = sign_in->scheduler->settings->oidc.client_id;
    response.redirect_uri = sign_in->redirect_uri;
    response.scope = "openid email";
    call_reply(sign_in->call, &response);
}

/* So that signing in again and again does not use up a tenant's tokens. */
static void end_oldest_session(struct state *state, const Principal *principal) {
    const StoredToken *oldest = NULL;
    size_t count = 0;
    struct key prefix = state_key(principal->tenant, "");
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_TOKEN], prefix.text) {
        const Token *token = ((const StoredToken *)entry->value)->token;
        if (token->parent_id[0] || !text_equal(token->principal, principal->name) ||
            !text_equal(token->name, SESSION_NAME))
            continue;
        if (!count++ || timestamp_us(token->create_time) < timestamp_us(oldest->token->create_time))
            oldest = entry->value;
    }
    if (count >= SESSIONS_KEPT) access_revoke(state, oldest);
}

/* For message_free. */
static Bothy__V1__TokenServiceCreateResponse *begin_session(struct scheduler *scheduler, const Principal *principal,
                                                            struct err *err) {
    struct token_secret secret = crypto_new_token();
    Token draft = BOTHY__V1__TOKEN__INIT;
    draft.tenant = principal->tenant;
    draft.name = SESSION_NAME;
    draft.principal = principal->name;
    end_oldest_session(&scheduler->state, principal);
    const StoredToken *stored =
        access_add_token(&scheduler->state, draft, secret.id, crypto_sha256_hex(slice_str(secret.text)).text,
                         clock_wall_us(), scheduler->settings->oidc.session_ms, err);
    if (!stored) return NULL;
    Token token = api_describe_token(&scheduler->state, stored);
    Bothy__V1__TokenServiceCreateResponse session = BOTHY__V1__TOKEN_SERVICE_CREATE_RESPONSE__INIT;
    session.token = &token;
    session.secret = secret.text;
    return message_clone(&session);
}

static void finish(const struct sign_in *sign_in) {
    struct scheduler *scheduler = sign_in->scheduler;
    const char *trouble = saver_trouble(scheduler->saver);
    if (trouble) return call_refuse(sign_in->call, ERR_UNAVAILABLE, "nobody can sign in while %s; try again", trouble);
    Bothy__V1__TokenServiceCreateResponse *sessions[SIGN_IN_TENANTS_MAX];
    Bothy__Internal__V1__SignInServiceFinishResponse response =
        BOTHY__INTERNAL__V1__SIGN_IN_SERVICE_FINISH_RESPONSE__INIT;
    response.sessions = sessions;
    struct err err;
    err_set(
        &err, ERR_PRINCIPAL_NOT_FOUND, 0,
        "%.100s is in no team here; ask an admin to run `bothy principal create %.100s --kind person --role developer`",
        sign_in->email, sign_in->email);
    MAP_FOREACH(entry, &scheduler->state.tables[KIND_PRINCIPAL]) {
        const Principal *principal = entry->value;
        if (principal->kind == BOTHY__V1__PRINCIPAL_KIND__PRINCIPAL_KIND_PERSON &&
            strcasecmp(principal->name, sign_in->email) == 0 && response.n_sessions < SIGN_IN_TENANTS_MAX &&
            (sessions[response.n_sessions] = begin_session(scheduler, principal, &err)))
            response.n_sessions++;
    }
    response.n_sessions ? waiter_reply_when_saved(scheduler, sign_in->call, &response)
                        : call_close(sign_in->call, &err);
    while (response.n_sessions) message_free(sessions[--response.n_sessions]);
}

static void on_consulted(void *ctx, const struct err *err) {
    scoped(drop_mem) struct sign_in *sign_in = ctx;
    struct scheduler *scheduler = sign_in->scheduler;
    if (!err && !scheduler->discovery) {
        scheduler->discovery = json_deep_copy(sign_in->discovery);
        scheduler->discovery_ms = clock_monotonic_ms();
    }
    if (err || scheduler->is_stopping)
        call_close(sign_in->call, err);
    else
        sign_in->request ? finish(sign_in) : describe(sign_in);
    map_remove(&scheduler->sign_ins, sign_in->key);
    fetcher_free(sign_in->fetcher);
    json_decref(sign_in->discovery);
    free(sign_in->email);
    free(sign_in->redirect_uri);
    free(sign_in->key);
}

void api_sign_in(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    bool finishes = call_method(call)->id == METHOD_SIGN_IN_FINISH;
    if (!scheduler->settings->oidc.issuer[0] && finishes)
        return call_refuse(call, ERR_FAILED_PRECONDITION, "this cluster has no sign-in provider; use `bothy console`");
    if (!scheduler->settings->oidc.issuer[0]) {
        call_send_bytes(call, slice_str(""));
        return call_close(call, NULL);
    }
    if (scheduler->sign_ins.count >= SIGN_INS_MAX)
        return call_close(call, &(struct err){ ERR_RATE_LIMITED, "too many are signing in; try again", 1000 });
    if (clock_monotonic_ms() - scheduler->discovery_ms > DISCOVERY_KEPT_MS)
        json_decref(take_ptr(&scheduler->discovery));
    struct sign_in *sign_in = mem_new(struct sign_in);
    *sign_in = (struct sign_in){ scheduler,
                                 call,
                                 mem_printf("%" PRIu64, ++scheduler->waiter_serial),
                                 mem_printf("%s" CONSOLE_PATH "callback", scheduler->settings->api_url),
                                 .request = finishes ? request : NULL,
                                 .fetcher = fetcher_new(),
                                 .discovery = json_deep_copy(scheduler->discovery) };
    map_put(&scheduler->sign_ins, sign_in->key, sign_in);
    sign_in->thread = thread_start(scheduler->loop, consult, on_consulted, sign_in);
}

void sign_ins_stop(struct scheduler *scheduler) {
    MAP_FOREACH(entry, &scheduler->sign_ins) thread_cancel(((struct sign_in *)entry->value)->thread);
    while (scheduler->sign_ins.count) loop_turn(scheduler->loop);
    json_decref(take_ptr(&scheduler->discovery));
}
