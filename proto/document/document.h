/* A document is a message as an object of the store: "bothy-document 1\n", the CRC-32 of the rest (4 bytes,
 * little-endian), and the message as protobuf. Its name says which message. Threads: any. Every call blocks. */
#pragma once

#include "common/store/store.h"
#include "proto/wire/message.h"

int document_put(struct store *store, const char *name, const void *message, enum store_mode mode, struct err *err);
/* For message_free. ERR_FILE_NOT_FOUND if there is none. */
void *document_get(struct store *store, const char *name, const ProtobufCMessageDescriptor *descriptor,
                   struct err *err);
/* Hands over each of a folder's, in order of name. `take` owns the message, even if it fails. */
typedef int document_fn(void *ctx, const char *name, void *message, struct err *err);
int document_each(struct store *store, const char *folder, const ProtobufCMessageDescriptor *descriptor,
                  document_fn *take, void *ctx, struct err *err);
int document_damaged(const char *name, struct err *err); /* Returns -1. */

/* The same bytes, for a document that is kept elsewhere. */
void document_pack(const void *message, struct buf *out);
void *document_unpack(struct slice bytes, const ProtobufCMessageDescriptor *descriptor, struct err *err);

#define DOCUMENT_BYTES_MAX GIB
