#include "nodelet/gateway/identity.h"

#include "nodelet/gateway/question.h"

#include <stdlib.h>

#define IDENTITIES_MAX 64
#define RETRY_MS 1000

struct signed_identity {
    struct guest *guest;
    struct question question;
    char *token;
    uint64_t renew_ms, expiry_ms;
    struct err failure;
};

static void free_one(void *ctx) {
    struct signed_identity *identity = ctx;
    question_clear(&identity->question);
    free(identity->token);
    free(identity);
}

void identities_free(struct guest *guest) { map_clear(&guest->identities, free_one); }

static void on_answer(void *ctx) {
    struct signed_identity *identity = ctx;
    const Bothy__Internal__V1__CharterServiceSignResponse *answer = identity->question.identity;
    uint64_t now_ms = loop_now_ms(identity->guest->gateway->loop);
    identity->failure = identity->question.failure;
    identity->renew_ms = now_ms + (answer ? answer->lifetime_ms / 2 : RETRY_MS);
    if (answer) {
        free(identity->token);
        identity->token = mem_strdup(answer->token);
        identity->expiry_ms = now_ms + answer->lifetime_ms - answer->lifetime_ms / 10;
    }
    question_clear(&identity->question);
    guest_tick_flows(identity->guest);
}

static struct signed_identity *identity_of(struct guest *guest, const char *host) {
    struct signed_identity *identity = map_get(&guest->identities, host);
    if (identity) return identity;
    if (guest->identities.count >= IDENTITIES_MAX)
        MAP_FOREACH(entry, &guest->identities)
            if (!((struct signed_identity *)entry->value)->question.gateway)
                free_one(map_remove(&guest->identities, entry->key));
    map_put(&guest->identities, host, identity = mem_new(struct signed_identity));
    identity->guest = guest;
    identity->question.task = (struct task){ .loop = guest->gateway->loop, .run = on_answer, .ctx = identity };
    return identity;
}

int identity_get(struct guest *guest, const char *host, const char **ret_token, struct err *err) {
    struct signed_identity *identity = identity_of(guest, host);
    uint64_t now_ms = loop_now_ms(guest->gateway->loop);
    if (!identity->question.gateway && now_ms >= identity->renew_ms) {
        scoped(drop_mem) char *audience = mem_printf("https://%s", host);
        Bothy__Internal__V1__Question asked = BOTHY__INTERNAL__V1__QUESTION__INIT;
        asked.id = guest->id;
        asked.audience = audience;
        question_ask(&identity->question, guest->gateway, asked);
    }
    *ret_token = identity->token;
    if (now_ms < identity->expiry_ms) return 1;
    if (identity->question.gateway) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0, "its identity cannot be signed: %s", identity->failure.text);
}
