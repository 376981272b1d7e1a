#include "common/daemon/scrapes.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/metric.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#define CONNECTIONS_MAX 16

static int64_t start_us;

static void write_process(const char *program, struct buf *out) {
    metrics_write_head(out, "gauge", "bothy_build_info", "The program and its version.");
    buf_printf(out, "bothy_build_info{program=\"%s\",version=\"" BOTHY_VERSION "\"} 1\n", program);
    metrics_write_gauge(out, "process_start_time_seconds", "When it started.", (double)start_us / US_PER_S);
    struct timespec cpu = { 0 };
    (void)clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    metrics_write_head(out, "counter", "process_cpu_seconds_total", "Its CPU time.");
    buf_printf(out, "process_cpu_seconds_total %.3f\n", (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9);
    scoped(drop_mem) char *pages = fs_read_line("/proc/self/statm", &(struct err){ 0 });
    if (pages && strchr(pages, ' '))
        metrics_write_gauge(out, "process_resident_memory_bytes", "Its memory.",
                            strtod(strchr(pages, ' '), NULL) * (double)sysconf(_SC_PAGESIZE));
}

static void on_request(void *program, struct http_exchange *exchange) {
    const struct http_head *request = http_head(exchange);
    scoped(buf_free) struct buf body = { 0 };
    bool is_scrape = text_equal(request->method, "GET") && text_equal(request->path, "/metrics");
    if (is_scrape) {
        write_process(program, &body);
        metrics_write(&body);
    }
    const struct http_field type = { "content-type", "text/plain; version=0.0.4; charset=utf-8" };
    http_respond(exchange, &(struct http_head){
                               .status = is_scrape ? 200 : 404, .fields = { &type, 1 }, .length = (int64_t)body.len });
    if (body.len) http_send(exchange, buf_slice(&body));
    http_finish(exchange, (struct http_fields){ 0 });
    http_close(exchange);
}

struct http_server *scrapes_listen(struct loop *loop, const char *program, const char *address, struct err *err) {
    struct http_server_options options = { .handle = on_request,
                                           .ctx = (void *)program,
                                           .limits.connections = CONNECTIONS_MAX };
    struct http_server *server = http_server_new(loop, &options);
    start_us = clock_wall_us();
    if (http_server_listen(server, address, err) >= 0) return server;
    http_server_free(server);
    return NULL;
}
