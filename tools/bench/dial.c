/* The client behind each TCP proxy, which runs in a workspace. It asks bothy-bench-origin for "/" on a new connection
 * each time, or for "/bulk" again and again on the same, and prints the answers a second.
 * Usage: bothy-bench-dial IP PORT HOST small|bulk CLIENTS SECONDS */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SMALL_BYTES 1024
#define BULK_BYTES (64 << 20)
#define CLIENTS_MAX 256

static struct sockaddr_in address;
static char request[256];
static bool bulk;
static double end_s;
static atomic_long answers;

static double now_s(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void require(bool done, const char *what) {
    if (done) return;
    perror(what);
    _exit(1);
}

static void fetch(int fd) {
    char start[2 * SMALL_BYTES];
    require(send(fd, request, strlen(request), MSG_NOSIGNAL) > 0, "send");
    ssize_t len = recv(fd, start, sizeof start, 0);
    const char *body = len > 0 ? memmem(start, (size_t)len, "\r\n\r\n", 4) : NULL;
    require(body && memcmp(start, "HTTP/1.1 200", 12) == 0, "no answer");
    /* The kernel discards the rest, so that the client costs as little as it can. */
    for (ssize_t left = (bulk ? BULK_BYTES : SMALL_BYTES) - (start + len - body - 4); left > 0; left -= len)
        require((len = recv(fd, NULL, (size_t)left, MSG_TRUNC)) > 0, "recv");
    answers++;
}

static void *run_client(void *unused) {
    while (now_s() < end_s) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        require(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0, "connect");
        do fetch(fd);
        while (bulk && now_s() < end_s);
        (void)close(fd);
    }
    return NULL;
}

int main(int argc, char **argv) {
    long count = argc == 7 ? strtol(argv[5], NULL, 10) : 0;
    if (count < 1 || count > CLIENTS_MAX) {
        (void)fputs("usage: bothy-bench-dial IP PORT HOST small|bulk CLIENTS SECONDS\n", stderr);
        return 2;
    }
    address = (struct sockaddr_in){ AF_INET, htons((uint16_t)strtol(argv[2], NULL, 10)), { inet_addr(argv[1]) } };
    bulk = strcmp(argv[4], "bulk") == 0;
    (void)snprintf(request, sizeof request, "GET /%s HTTP/1.1\r\nHost: %s\r\n\r\n", bulk ? "bulk" : "", argv[3]);
    double start_s = now_s();
    end_s = start_s + strtod(argv[6], NULL);
    pthread_t clients[CLIENTS_MAX];
    for (long i = 0; i < count; i++) require(pthread_create(&clients[i], NULL, run_client, NULL) == 0, "thread");
    for (long i = 0; i < count; i++) (void)pthread_join(clients[i], NULL);
    printf("%f\n", (double)answers / (now_s() - start_s));
    return 0;
}
