#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/redis.h"
#include "tests/unit/unit.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static bool up, answered;
static int down_count;
static struct err last;

static void on_up(void *ctx) { up = true; }

static void on_down(void *ctx, const struct err *err) {
    down_count++;
    last = *err;
}

static void on_exec(void *ret_count, const redisReply *reply, const struct err *err) {
    answered = true;
    *(size_t *)ret_count = reply ? reply->elements : 0;
}

static pid_t start_server(const char *dir) {
    pid_t pid = fork();
    if (pid != 0) return pid;
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    execlp("redis-server", "redis-server", "--port", "0", "--dir", dir, "--unixsocket", "socket", "--appendonly", "yes",
           "--appendfsync", "always", "--logfile", "log", NULL);
    _exit(1);
}

static void an_absent_server_is_reported_once_and_a_long_transaction_passes(void **state) {
    static const struct redis_events events = { on_up, on_down };
    char dir[] = "/tmp/bothy-redis-XXXXXX";
    assert_non_null(mkdtemp(dir));
    scoped(drop_mem) char *address = mem_printf("unix:%s/socket", dir);
    struct loop *loop = loop_new(&last);
    struct redis_settings settings = { address, "" };
    struct redis *redis = redis_new(loop, &settings, &events, NULL);
    for (int i = 0; i < 5; i++) loop_turn(loop);
    assert_err(&last, ERR_UNAVAILABLE, "cannot reach Redis");
    pid_t pid = start_server(dir);
    for (; !up; loop_turn(loop)) assert_int_equal(waitpid(pid, NULL, WNOHANG), 0);
    assert_int_equal(down_count, 1);

    size_t sent = 200001, count = 0; /* More than may wait for an answer. */
    redis_call(redis, NULL, NULL, "MULTI");
    for (size_t i = 0; i < sent; i++) redis_call(redis, NULL, NULL, "PING");
    redis_call(redis, on_exec, &count, "EXEC");
    while (!answered) loop_turn(loop);
    assert_int_equal(count, sent);

    redis_free(redis);
    loop_free(loop);
    (void)kill(pid, SIGKILL);
    (void)waitpid(pid, NULL, 0);
    assert_ok(fs_remove_tree(dir, &last), &last);
}

int main(void) {
    const struct CMUnitTest tests[] = { cmocka_unit_test(
        an_absent_server_is_reported_once_and_a_long_transaction_passes) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
