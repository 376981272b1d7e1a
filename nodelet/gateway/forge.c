#include "nodelet/gateway/forge.h"

#include "common/base/buf.h"
#include "common/base/log.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "common/net/issue.h"
#include "common/net/tls.h"
#include "nodelet/gateway/judge/inspect.h"
#include "proto/egress/rule.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CERTIFICATES_MAX 256
#define CERTIFICATE_DAYS 30
#define KEEP_S 86400

struct forge {
    struct tls *tls;
    struct identity authority;
    struct map made; /* By name. */
    time_t emptied_at;
};

static void free_made(void *identity) {
    identity_free(identity);
    free(identity);
}

static int issue(const struct forge *forge, const char *name, struct identity *ret_identity, struct err *err) {
    scoped(drop_mem) char *alternative = mem_printf("DNS:%s", name);
    const struct certificate_order order = { "bothy gateway",
                                             CERTIFICATE_DAYS,
                                             {
                                                 { NID_basic_constraints, "critical,CA:FALSE" },
                                                 { NID_key_usage, "critical,digitalSignature" },
                                                 { NID_ext_key_usage, "serverAuth" },
                                                 { NID_subject_alt_name, alternative },
                                                 { NID_subject_key_identifier, "hash" },
                                                 { NID_authority_key_identifier, "keyid:always" },
                                             } };
    return identity_issue(&order, &forge->authority, time(NULL), ret_identity, err);
}

static struct identity choose(void *ctx, const char *asked, bool for_acme) {
    struct forge *forge = ctx;
    struct host_text name = host_of_authority(slice_str(asked));
    struct identity fresh = { 0 };
    if (!forge->authority.certificate || !host_is_valid(name.text, strlen(name.text))) return fresh;
    if (forge->made.count == CERTIFICATES_MAX || time(NULL) - forge->emptied_at > KEEP_S) {
        map_clear(&forge->made, free_made);
        forge->emptied_at = time(NULL);
    }
    const struct identity *made = map_get(&forge->made, name.text);
    if (made) return identity_share(made);
    struct err err;
    if (issue(forge, name.text, &fresh, &err) < 0) {
        log_error("%s", err.text);
        return fresh;
    }
    map_put(&forge->made, name.text, mem_copy(&fresh, sizeof fresh));
    return identity_share(&fresh);
}

struct forge *forge_new(struct err *err) {
    scoped(drop_mem) struct forge *forge = mem_new(struct forge);
    return (forge->tls = tls_server_new(choose, forge, err)) ? take_ptr(&forge) : NULL;
}

void forge_free(struct forge *forge) {
    if (!forge) return;
    map_clear(&forge->made, free_made);
    identity_free(&forge->authority);
    tls_free(forge->tls);
    free(forge);
}

void forge_set_authority(struct forge *forge, const char *pem) {
    map_clear(&forge->made, free_made);
    identity_free(&forge->authority);
    struct err err;
    if (identity_from_pem(slice_str(pem), &forge->authority, &err) < 0)
        log_error("cannot use the node's certificate authority: %s", err.text);
}

struct tls *forge_tls(const struct forge *forge) { return forge->tls; }
