#include "edge/directory/nodes.h"

#include "common/base/text.h"

#define IDLE_LINKS_MAX 32

struct nodes {
    struct loop *loop;
    const struct directory *directory;
    struct link_tls *tls;
    struct map by_name;
};

struct node {
    char *address;
    struct link_client *link;
};

static void node_free(void *value) {
    struct node *node = value;
    if (!node) return;
    link_client_free(node->link);
    free(node->address);
    free(node);
}

struct nodes *nodes_new(struct loop *loop, const struct directory *directory, struct link_tls *tls) {
    struct nodes *nodes = mem_new(struct nodes);
    *nodes = (struct nodes){ .loop = loop, .directory = directory, .tls = tls };
    return nodes;
}

void nodes_free(struct nodes *nodes) {
    if (!nodes) return;
    map_clear(&nodes->by_name, node_free);
    free(nodes);
}

struct link_client *nodes_link_at(struct nodes *nodes, const char *name, const char *address) {
    struct node *node = map_get(&nodes->by_name, name);
    if (node && text_equal(node->address, address)) return node->link;
    scoped(drop_mem) char *peer_name = mem_printf("node %s", name);
    struct link_client_options options = {
        .address = address,
        .peer_name = peer_name,
        .idle_max = IDLE_LINKS_MAX,
        .response_bytes_max = MESSAGE_BYTES_MAX,
        .accept_fds = true,
        .tls = nodes->tls,
    };
    node = mem_new(struct node);
    *node = (struct node){ mem_strdup(address), link_client_new(nodes->loop, &options) };
    node_free(map_put(&nodes->by_name, name, node));
    return node->link;
}

struct link_client *nodes_link(struct nodes *nodes, const char *name, struct err *err) {
    const NodeListing *listing = catalog_node(directory_catalog(nodes->directory), name);
    if (listing && listing->address[0]) return nodes_link_at(nodes, name, listing->address);
    err_set(err, ERR_UNAVAILABLE, 0, "node %s, which holds the workspace, is away; try again when it is back", name);
    return NULL;
}

void nodes_begin_leaving(struct nodes *nodes) {
    if (!nodes) return;
    MAP_FOREACH(entry, &nodes->by_name) link_client_begin_leaving(((struct node *)entry->value)->link);
}
