#include "proto/peer_ticket.h"

#include "common/base/buf.h"
#include "common/base/clock.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

static char *sign(const char *key, const char *workspace_id, int64_t expiry_s) {
    scoped(drop_mem) char *subject = mem_printf("%" PRId64 "/%s", expiry_s, workspace_id);
    struct sha256 signature = crypto_hmac(slice_str(key), slice_str(subject));
    struct sha256_hex hex;
    text_hex(slice_of(signature.bytes, sizeof signature.bytes), hex.text);
    return mem_printf("%" PRId64 "/%s", expiry_s, hex.text);
}

char *peer_ticket_make(const char *key, const char *workspace_id, int64_t now_us) {
    return sign(key, workspace_id, now_us / US_PER_S + PEER_TICKET_LIFETIME_S);
}

bool peer_ticket_is_valid(const char *ticket, const char *key, const char *workspace_id, int64_t now_us) {
    int64_t expiry_s = strtoll(ticket, NULL, 10);
    scoped(drop_mem) char *right = sign(key, workspace_id, expiry_s);
    return expiry_s > now_us / US_PER_S && strlen(ticket) == strlen(right) &&
           CRYPTO_memcmp(ticket, right, strlen(right)) == 0;
}
