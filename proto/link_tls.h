/* TLS 1.3 for links between machines. Each side proves its CURVE key: the two keys agree on a secret that only their
 * holders can work out, and that is the handshake's pre-shared key. So no certificate has to be issued or renewed, and
 * each connection still has keys of its own. */
#pragma once

#include "common/base/err.h"
#include "common/base/map.h"

#include <openssl/ssl.h>
#include <stdbool.h>

#define LINK_KEY_HEX_CHARS 64

struct link_tls;
/* Keys are in hex. `clients` maps names to the public keys that a server admits, and is borrowed; NULL for a client. */
struct link_tls *link_tls_new(const char *secret_key, const struct map *clients, struct err *err);
/* A server admits these keys too, as peers. The map is like `clients`, and may change between handshakes. */
void link_tls_admit_peers(struct link_tls *tls, const struct map *peers);
bool link_tls_is_peer(const SSL *ssl);    /* For a server, after the handshake. */
void link_tls_free(struct link_tls *tls); /* After its sessions. Accepts NULL. */

/* For a socket, which it borrows. The handshake is part of the first reads and writes. `server_key` is NULL for a
 * server, and otherwise outlasts the session. */
SSL *link_tls_start(struct link_tls *tls, int fd, const char *server_key);
