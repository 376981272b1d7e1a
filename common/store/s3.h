/* The store as an S3 bucket. Each call is as in store.h. Every request goes by a signed URL, ours as a guest's. */
#pragma once

#include "common/store/fetch.h"
#include "common/store/store.h"

#define S3_SCHEME "s3://"

struct s3;
struct s3 *s3_open(const struct store_settings *settings, struct err *err);
void s3_close(struct s3 *s3); /* Accepts NULL. */
char *s3_sign(const struct s3 *s3, const char *verb, const char *name);

int s3_put(struct s3 *s3, const char *name, struct slice bytes, enum store_mode mode, struct err *err);
int s3_get(struct s3 *s3, const char *name, uint64_t offset, size_t len, struct buf *out, struct err *err);
int s3_remove(struct s3 *s3, const char *name, struct err *err);
int s3_scan(struct s3 *s3, const char *folder, store_visit_fn *visit, void *ctx, struct err *err);

int s3_put_url(struct fetcher *fetcher, const char *url, struct slice bytes, enum store_mode mode, struct err *err);
int s3_get_url(struct fetcher *fetcher, const char *url, uint64_t offset, size_t len, struct buf *out, struct err *err);
