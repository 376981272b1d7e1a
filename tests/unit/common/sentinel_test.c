#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/sentinel.h"
#include "tests/unit/unit.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>

/* What one Sentinel says to each SENTINEL MASTER in turn, and from then on. A real one cannot be held at these steps.
 */
static const struct {
    const char *ip, *epoch, *flags;
} answers[] = {
    { "10.0.0.1", "0", "master" },
    { "10.0.0.1", "1", "s_down,o_down,master,failover_in_progress" },
    { "10.0.0.3", "1", "master" },
    { "10.0.0.1", "0", "master" },
};
static _Atomic size_t asked_count;

static void answer(int fd, const char *command) {
    if (text_equal(command, "ROLE")) (void)dprintf(fd, "*1\r\n+sentinel\r\n");
    if (text_equal(command, "INFO")) (void)dprintf(fd, "+\r\n");
    if (!text_equal(command, "SENTINEL")) return;
    size_t at = asked_count < COUNT_OF(answers) ? asked_count : COUNT_OF(answers) - 1;
    (void)dprintf(fd, "*8\r\n+ip\r\n+%s\r\n+port\r\n+7379\r\n+config-epoch\r\n+%s\r\n+flags\r\n+%s\r\n", answers[at].ip,
                  answers[at].epoch, answers[at].flags);
    asked_count++;
}

static void *serve(void *listener) {
    int fd = accept(*(int *)listener, NULL, NULL);
    redisReader *reader = redisReaderCreate();
    char bytes[256];
    for (ssize_t n; (n = read(fd, bytes, sizeof bytes)) > 0;) {
        redisReaderFeed(reader, bytes, (size_t)n);
        for (void *request; redisReaderGetReply(reader, &request) == REDIS_OK && request; freeReplyObject(request))
            answer(fd, ((redisReply *)request)->element[0]->str);
    }
    redisReaderFree(reader);
    close(fd);
    return NULL;
}

static void count_move(void *count) { ++*(int *)count; }

static void neither_a_failover_under_way_nor_an_older_epoch_leads_to_the_old_primary(void **state) {
    struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t len = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), move_count = 0;
    assert_true(listener >= 0 && bind(listener, (struct sockaddr *)&address, len) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, (struct sockaddr *)&address, &len) == 0);
    pthread_t server;
    assert_int_equal(pthread_create(&server, NULL, serve, &listener), 0);
    scoped(drop_mem) char *place = mem_printf("sentinel://127.0.0.1:%d/bothy", ntohs(address.sin_port));
    struct err err;
    struct loop *loop = loop_new(&err);
    struct redis_settings settings = { place, "" };
    struct sentinels *sentinels = sentinels_new(loop, &settings, count_move, &move_count, &err);
    assert_null(sentinels_primary(sentinels, &err));
    while (asked_count <= COUNT_OF(answers)) loop_turn(loop);
    assert_string_equal(sentinels_primary(sentinels, &err), "tcp://10.0.0.3:7379");
    assert_int_equal(move_count, 2);
    sentinels_free(sentinels);
    pthread_join(server, NULL);
    loop_free(loop);
    close(listener);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neither_a_failover_under_way_nor_an_older_epoch_leads_to_the_old_primary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
