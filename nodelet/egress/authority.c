#include "nodelet/egress/authority.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/net/issue.h"
#include "common/net/tls.h"

#include <fcntl.h>

static int make(const char *path, struct buf *pem, struct err *err) {
    static const struct certificate_order order = { "bothy gateway CA",
                                                    20 * 365,
                                                    {
                                                        { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
                                                        { NID_key_usage, "critical,keyCertSign" },
                                                        { NID_subject_key_identifier, "hash" },
                                                    } };
    scoped(identity_free) struct identity identity = { 0 };
    if (identity_issue(&order, NULL, time(NULL), &identity, err) < 0) return -1;
    identity_to_pem(&identity, pem, pem);
    return fs_replace(AT_FDCWD, path, buf_slice(pem), 0600, err);
}

int authority_load(const char *state_dir, struct buf *ret_pem, struct container_authority *ret_public,
                   struct err *err) {
    scoped(drop_mem) char *path = mem_printf("%s/gateway-ca.pem", state_dir);
    if (fs_read(AT_FDCWD, path, 16 * KIB, ret_pem, err) < 0 &&
        (err->reason != ERR_FILE_NOT_FOUND || make(path, ret_pem, err) < 0))
        return -1;
    scoped(identity_free) struct identity identity = { 0 };
    scoped(buf_free) struct buf certificate = { 0 }, key = { 0 };
    if (identity_from_pem(buf_slice(ret_pem), &identity, err) == 0) identity_to_pem(&identity, &certificate, &key);
    if (!certificate.len || certificate.len >= sizeof ret_public->pem)
        return err_set(err, ERR_MALFORMED, 0, "%s is not as the nodelet made it; remove it, and restart the workspaces",
                       path);
    text_copy(ret_public->pem, buf_cstr(&certificate));
    ret_public->hash = (uint32_t)X509_subject_name_hash(identity.certificate);
    return 0;
}
