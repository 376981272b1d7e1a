/* Times an HTTP request that wakes a workspace beside one that finds it awake, on one kept TLS connection. */
#include "common/base/mem.h"
#include "tools/bench/measure.h"

#include <openssl/ssl.h>
#include <stdio.h>

#define PAUSE_MS 50
#define SECONDS_MAX 3600
#define TARGET_RATIO 10.0
#define ANSWER_END "\r\n\r\nawake" /* As tools/bench/app.py has it. */

static BIO *connection;

static BIO *connect_to(const char *authority) {
    scoped(drop_mem) char *host = mem_copy(authority, strcspn(authority, ":")),
                          *address = mem_printf("127.0.0.1%s", authority + strlen(host));
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context || !SSL_CTX_load_verify_file(context, getenv("BOTHY_CA") ?: "")) return NULL;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    BIO *bio = BIO_new_ssl_connect(context);
    SSL *tls;
    bool open = bio && BIO_get_ssl(bio, &tls) > 0 && SSL_set_tlsext_host_name(tls, host) && SSL_set1_host(tls, host) &&
                BIO_set_conn_hostname(bio, address) > 0 && BIO_set_conn_mode(bio, BIO_SOCK_NODELAY) > 0 &&
                BIO_do_connect(bio) > 0;
    return open ? bio : NULL;
}

static bool ask(const char *const *request) {
    char answer[4096] = "";
    if (BIO_puts(connection, *request) <= 0) return false;
    for (int len = 0, got; !strstr(answer, ANSWER_END); len += got)
        if ((got = BIO_read(connection, answer + len, (int)sizeof answer - 1 - len)) <= 0 ||
            strncmp(answer, "HTTP/1.1 200", strlen("HTTP/1.1 200")) != 0)
            return false;
    return true;
}

static bool put_to_sleep(void) {
    struct bothy_error error;
    const struct bothy_workspace *workspace = bothy_workspace_sleep(measure_client(), MEASURE_WORKSPACE, &error);
    bool asleep = workspace && strcmp(workspace->state, "asleep") == 0;
    return measure_made(workspace, &error) && asleep;
}

int main(int argc, char **argv) {
    if (argc != 3 || strncmp(argv[2], "https://", strlen("https://")) != 0) {
        (void)fputs("usage: bothy-bench-wake ROUNDS URL\n", stderr);
        return 2;
    }
    char *authority = argv[2] + strlen("https://");
    authority[strcspn(authority, "/")] = '\0';
    if (!(connection = connect_to(authority))) {
        (void)fprintf(stderr, "cannot connect to %s\n", authority);
        return 2;
    }
    static const char *request;
    request = mem_printf("GET / HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n\r\n", authority,
                         getenv("BOTHY_TOKEN") ?: "");
    static struct series series[] = { { "asleep", ask, &request, put_to_sleep }, { "awake", ask, &request } };
    measure_rounds(series, COUNT_OF(series), measure_parse_rounds(argv[1]), PAUSE_MS, SECONDS_MAX);
    size_t failures = measure_print("A request to a workspace", series, COUNT_OF(series));
    return measure_judge(&series[0], &series[1], TARGET_RATIO, failures) ? 0 : 1;
}
