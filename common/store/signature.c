#include "common/store/signature.h"

#include "common/base/buf.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"

#include <string.h>
#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

static struct sha256 chain(struct sha256 key, const char *text) {
    return crypto_hmac(slice_of(key.bytes, sizeof key.bytes), slice_str(text));
}

char *signature_url(const struct signer *signer, const char *verb, const char *path, const struct map *parameters,
                    int64_t now_s, unsigned lifetime_s) {
    char moment[sizeof "20260301T120005Z"], day[sizeof "20260301"];
    (void)strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){ now_s }, &(struct tm){ 0 }));
    text_copy(day, moment);
    scoped(drop_mem) char *scope = mem_printf("%s/%s/s3/aws4_request", day, signer->region),
                          *credential = mem_printf("%s/%s", signer->key_id, scope),
                          *lifetime = mem_printf("%u", lifetime_s), *first_key = mem_printf("AWS4%s", signer->secret);
    scoped(map_drop) struct map sorted = { 0 };
    MAP_FOREACH(entry, parameters) map_put(&sorted, entry->key, entry->value);
    map_put(&sorted, "X-Amz-Algorithm", ALGORITHM);
    map_put(&sorted, "X-Amz-Credential", credential);
    map_put(&sorted, "X-Amz-Date", moment);
    map_put(&sorted, "X-Amz-Expires", lifetime);
    map_put(&sorted, "X-Amz-SignedHeaders", "host");

    scoped(buf_free) struct buf escaped = { 0 }, query = { 0 };
    buf_append_escaped(&escaped, path, "/");
    MAP_FOREACH(entry, &sorted) {
        buf_printf(&query, "%s%s=", query.len ? "&" : "", entry->key);
        buf_append_escaped(&query, entry->value, "");
    }
    scoped(drop_mem) char *request = mem_printf("%s\n%s\n%s\nhost:%s\n\nhost\nUNSIGNED-PAYLOAD", verb,
                                                buf_cstr(&escaped), buf_cstr(&query), strstr(signer->origin, "//") + 2);
    scoped(drop_mem) char *statement =
        mem_printf(ALGORITHM "\n%s\n%s\n%s", moment, scope, crypto_sha256_hex(slice_str(request)).text);
    struct sha256 key = crypto_hmac(slice_str(first_key), slice_str(day));
    struct sha256 signature = chain(chain(chain(chain(key, signer->region), "s3"), "aws4_request"), statement);
    struct sha256_hex hex;
    text_hex(slice_of(signature.bytes, sizeof signature.bytes), hex.text);
    return mem_printf("%s%s?%s&X-Amz-Signature=%s", signer->origin, buf_cstr(&escaped), buf_cstr(&query), hex.text);
}
