/* Catalog: tenants, tokens, workspaces, named routes and nodes as the scheduler listed them, and their form on disk. No
 * I/O. Owns: copies of the listings. What a look-up returns lasts until the next change. A zeroed catalog is empty. */
#pragma once

#include "bothy/internal/v1/directory.pb-c.h"
#include "common/base/buf.h"
#include "common/base/err.h"
#include "common/base/map.h"

typedef Bothy__Internal__V1__Listing Listing;
typedef Bothy__Internal__V1__TenantListing TenantListing;
typedef Bothy__Internal__V1__TokenListing TokenListing;
typedef Bothy__Internal__V1__WorkspaceListing WorkspaceListing;
typedef Bothy__Internal__V1__PortListing PortListing;
typedef Bothy__Internal__V1__NameListing NameListing;
typedef Bothy__Internal__V1__NodeListing NodeListing;

struct catalog {
    struct map tenants, tokens, workspaces, routes, nodes; /* Of Listing, by their keys. */
    struct map names;                                      /* "tenant/name" to one of the workspaces. */
    struct map lasting; /* "workspace id/token id" to the TokenListing of a lasting token. */
};

void catalog_apply(struct catalog *catalog, const Listing *listing); /* Skips kinds that a newer scheduler adds. */
void catalog_clear(struct catalog *catalog);                         /* Fits scoped(). */

/* Each gives NULL for what is not there. */
const TenantListing *catalog_tenant(const struct catalog *catalog, const char *name);
const TokenListing *catalog_token(const struct catalog *catalog, const char *hash);
const NameListing *catalog_route(const struct catalog *catalog, const char *name);
const NodeListing *catalog_node(const struct catalog *catalog, const char *name);
const WorkspaceListing *catalog_workspace(const struct catalog *catalog, const char *id);
const WorkspaceListing *catalog_tenant_workspace(const struct catalog *catalog, const char *tenant,
                                                 const char *id_or_name);
const PortListing *catalog_port(const WorkspaceListing *workspace, uint32_t port); /* Accepts NULL. */

/* `heard_us` is the wall time at which the catalog was last known to be current. */
void catalog_encode(const struct catalog *catalog, int64_t heard_us, struct buf *out);
/* What the second makes of the changes that the first has gathered may be appended to that, any number of times. */
void catalog_note_change(const Listing *listing, struct buf *changes);
void catalog_encode_changes(struct slice changes, int64_t heard_us, struct buf *out);
/* Into an empty catalog, which stays empty on failure. Changes that a crash cut short are left out, all together. */
int catalog_decode(struct slice bytes, struct catalog *catalog, int64_t *ret_heard_us, struct err *err);
