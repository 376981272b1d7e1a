/* Puts listings into a catalog, as the scheduler would. */
#pragma once

#include "edge/gate/admission.h"

#define ALICE_ID "aaaaaaaaaaaaaaaaaaaa"
#define BOB_ID "bbbbbbbbbbbbbbbbbbbb"
#define PUBLIC_PORT 80
#define PRIVATE_PORT 3000

static inline void list_workspace(struct catalog *catalog, char *id, char *tenant, char *name, bool removed) {
    PortListing public = BOTHY__INTERNAL__V1__PORT_LISTING__INIT, private = public;
    public.port = PUBLIC_PORT;
    public.public_ = true;
    private.port = PRIVATE_PORT;
    WorkspaceListing workspace = BOTHY__INTERNAL__V1__WORKSPACE_LISTING__INIT;
    workspace.id = id;
    workspace.tenant = tenant;
    workspace.name = name;
    workspace.project = "default";
    workspace.ports = (PortListing *[]){ &public, &private };
    workspace.n_ports = 2;
    Listing listing = BOTHY__INTERNAL__V1__LISTING__INIT;
    listing.item_case = BOTHY__INTERNAL__V1__LISTING__ITEM_WORKSPACE;
    listing.workspace = &workspace;
    listing.removed = removed;
    catalog_apply(catalog, &listing);
}

static inline void list_tenant(struct catalog *catalog, char *name, bool suspended) {
    TenantListing tenant = BOTHY__INTERNAL__V1__TENANT_LISTING__INIT;
    tenant.name = name;
    tenant.suspended = suspended;
    Listing listing = BOTHY__INTERNAL__V1__LISTING__INIT;
    listing.item_case = BOTHY__INTERNAL__V1__LISTING__ITEM_TENANT;
    listing.tenant = &tenant;
    catalog_apply(catalog, &listing);
}

static inline void list_name(struct catalog *catalog, char *name) {
    NameListing route = BOTHY__INTERNAL__V1__NAME_LISTING__INIT;
    PortListing port = BOTHY__INTERNAL__V1__PORT_LISTING__INIT;
    port.port = PRIVATE_PORT;
    route.name = name;
    route.workspace_id = ALICE_ID;
    route.port = &port;
    Listing listing = BOTHY__INTERNAL__V1__LISTING__INIT;
    listing.item_case = BOTHY__INTERNAL__V1__LISTING__ITEM_NAME;
    listing.name = &route;
    catalog_apply(catalog, &listing);
}

/* With no tenant, an operator's key. */
static inline TokenListing token_of(char *tenant, uint32_t scopes) {
    TokenListing token = BOTHY__INTERNAL__V1__TOKEN_LISTING__INIT;
    token.tenant = tenant;
    token.by_operator = !tenant[0];
    token.scopes = scopes;
    return token;
}

static inline void list_token(struct catalog *catalog, const char *secret, TokenListing token) {
    struct sha256_hex hash = admission_hash(secret);
    token.hash = hash.text;
    Listing listing = BOTHY__INTERNAL__V1__LISTING__INIT;
    listing.item_case = BOTHY__INTERNAL__V1__LISTING__ITEM_TOKEN;
    listing.token = &token;
    catalog_apply(catalog, &listing);
}
