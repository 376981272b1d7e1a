/* What S3 says in XML. */
#pragma once

#include "common/store/store.h"

struct s3_failure {
    char code[64], message[200]; /* "" if the body has none. */
};
struct s3_failure s3_xml_failure(struct slice body);

/* One page of ListObjectsV2. Replaces `token` with that of the next page, or empties it. */
int s3_xml_listing(struct slice body, const char *prefix, store_visit_fn *visit, void *ctx, struct buf *token,
                   struct err *err);
