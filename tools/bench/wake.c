/* Times an HTTP request that wakes a workspace beside one that finds it awake, on one kept TLS connection. */
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "tools/bench/measure.h"

#include <netinet/in.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#define PAUSE_MS 50
#define SECONDS_MAX 3600
#define TARGET_SHARE_OF_RUNC 0.25
#define SWAP_ROUNDS_MAX 20
#define SWAP_OUT_S 5 /* The node begins after one. */
#define APP_PORT 8000
#define ANSWER_END "\r\n\r\nawake" /* As tools/bench/app.py has it. */

static BIO *connection;
static pid_t bare_app;
static uint64_t swapped_in_before;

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

static uint64_t pages_swapped_in(void) {
    scoped(buf_free) struct buf text = { 0 };
    struct err err;
    const char *line =
        fs_read(AT_FDCWD, "/proc/vmstat", MIB, &text, &err) < 0 ? NULL : strstr(buf_cstr(&text), "pswpin ");
    return line ? strtoull(line + strlen("pswpin "), NULL, 10) : 0;
}

static bool swap_out(void) {
    bool asleep = put_to_sleep();
    (void)sleep(SWAP_OUT_S);
    swapped_in_before = pages_swapped_in();
    return asleep;
}

/* One that read nothing from swap is not what is to be timed, and counts as a failure. */
static bool ask_swapped(const char *const *request) { return ask(request) && pages_swapped_in() > swapped_in_before; }

/* Returns the number of failures. */
static size_t time_from_swap(const char *const *request, size_t rounds) {
    struct sysinfo machine;
    if (sysinfo(&machine) < 0 || machine.freeswap == 0) {
        (void)puts("A wake from swap is not timed: this machine has none.");
        return 0;
    }
    struct series series = { "a request, swapped out", ask_swapped, request, swap_out };
    measure_rounds(&series, 1, rounds, PAUSE_MS, SECONDS_MAX);
    return measure_print("Waking", &series, 1);
}

static bool stop(void) {
    struct bothy_error error;
    return measure_made(bothy_workspace_stop(measure_client(), MEASURE_WORKSPACE, NULL, &error), &error);
}

/* Until it has answered, with the image's own Python. */
static bool start_bare_app(const char *const *argv) {
    pid_t pid;
    if (posix_spawnp(&pid, argv[0], NULL, NULL, (char *const *)argv, environ) != 0) return false;
    struct sockaddr_in address = { AF_INET, htons(APP_PORT), { htonl(INADDR_LOOPBACK) } };
    bool answered = false;
    for (int tries = 0; !answered && tries < 50000; tries++) {
        scoped(drop_fd) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        answered = fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                   write(fd, "\r\n\r\n", 4) == 4 && read(fd, (char[64]){ 0 }, 64) > 0;
        if (!answered) (void)usleep(200);
    }
    bare_app = pid;
    return answered;
}

static bool end_bare_app(void) {
    pid_t pid = bare_app;
    bare_app = 0;
    return !pid || (kill(pid, SIGKILL) == 0 && waitpid(pid, NULL, 0) == pid);
}

int main(int argc, char **argv) {
    if (argc < 5 || strncmp(argv[2], "https://", strlen("https://")) != 0) {
        (void)fputs("usage: bothy-bench-wake ROUNDS URL RUNC_BUNDLE APP_COMMAND...\n", stderr);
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
    struct series series[] = {
        { "a request, asleep", ask, &request, put_to_sleep },
        { "a request, awake", ask, &request },
        { "fork and exec", measure_local, (const char *[]){ "true", NULL } },
        { "a request, stopped", ask, &request, stop },
        { "the app's own start", start_bare_app, (const char *const *)argv + 4 },
        { "runc run", measure_runc, (const char *const *)argv + 3, end_bare_app },
    };
    size_t rounds = measure_parse_rounds(argv[1]);
    measure_rounds(series, COUNT_OF(series), rounds, PAUSE_MS, SECONDS_MAX);
    size_t failures = measure_print("Waking", series, COUNT_OF(series));
    failures += time_from_swap(&request, MIN(rounds, SWAP_ROUNDS_MAX));
    bool met = measure_verdict("A wake from sleep, ms", measure_median(&series[0]),
                               measure_median(&series[1]) + measure_median(&series[2]), failures);
    met &= measure_verdict("A wake from stopped, ms", measure_median(&series[3]),
                           measure_median(&series[4]) + TARGET_SHARE_OF_RUNC * measure_median(&series[5]), failures);
    return !met;
}
