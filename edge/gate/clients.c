#include "edge/gate/clients.h"

#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/base/text.h"

#include <arpa/inet.h>

#define NETWORK_BYTES 8

struct client {
    uint64_t connections;
    bool warned;
};

static struct short_text network_of(const char *address) {
    struct short_text network;
    struct in6_addr parsed;
    if (inet_pton(AF_INET6, address, &parsed) == 1)
        text_hex(slice_of(&parsed, NETWORK_BYTES), network.text);
    else
        text_copy(network.text, address);
    return network;
}

bool clients_enter(struct clients *clients, const char *address) {
    struct short_text network = network_of(address);
    (void)pthread_mutex_lock(&clients->lock);
    struct client *client = map_get(&clients->by_network, network.text);
    if (!client) map_put(&clients->by_network, network.text, client = mem_new(struct client));
    bool admitted = client->connections < clients->connections_max, warns = !admitted && !client->warned;
    client->connections += admitted;
    client->warned |= warns;
    (void)pthread_mutex_unlock(&clients->lock);
    if (warns) log_warn("%s has as many connections as `client_connections_max` allows; more are closed", address);
    return admitted;
}

void clients_leave(struct clients *clients, const char *address) {
    struct short_text network = network_of(address);
    (void)pthread_mutex_lock(&clients->lock);
    struct client *client = map_get(&clients->by_network, network.text);
    if (--client->connections == 0) free(map_remove(&clients->by_network, network.text));
    (void)pthread_mutex_unlock(&clients->lock);
}
