#include "tools/cli/remote/values.h"

#include "common/base/clock.h"
#include "common/base/mem.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#define SIGNAL_MAX 64

/* The API takes zero as "the default", which is not what someone who types it means. */
static int refuse_zero(const char *name, struct err *err) {
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "--%s is zero; give more, or leave it out for the default", name);
}

static int read_amount(const struct args *args, const char *name,
                       int (*parse)(const char *text, uint64_t *ret, struct err *err), uint64_t *ret, struct err *err) {
    const char *text = args_value(args, name, NULL);
    if (!text) return 0;
    if (parse(text, ret, err) < 0) return err_wrap(err, "--%s", name);
    return *ret ? 0 : refuse_zero(name, err);
}

int duration_from_args(const struct args *args, const char *name, uint64_t *ret_ms, struct err *err) {
    return read_amount(args, name, text_parse_duration, ret_ms, err);
}

int limits_from_args(const struct args *args, struct bothy_container *container, struct err *err) {
    container->size = sizeof *container;
    const char *cpu = args_value(args, "cpu", NULL);
    if (cpu && text_parse_cores(cpu, &container->cpu_millicores, err) < 0) return err_wrap(err, "--cpu");
    if (cpu && container->cpu_millicores == 0) return refuse_zero("cpu", err);
    if (read_amount(args, "memory", text_parse_size, &container->memory_bytes, err) < 0 ||
        read_amount(args, "disk", text_parse_size, &container->disk_bytes, err) < 0 ||
        read_amount(args, "shm", text_parse_size, &container->shm_bytes, err) < 0 ||
        read_amount(args, "keep-output", text_parse_size, &container->output_bytes, err) < 0)
        return -1;
    return args_number(args, "processes", 1, UINT32_MAX, &container->processes, err);
}

int container_from_args(const struct args *args, struct bothy_container *container, struct err *err) {
    container->image = args_value(args, "image", NULL);
    container->project = args_value(args, "project", NULL);
    container->env = args_values(args, "env");
    container->labels = args_values(args, "label");
    return limits_from_args(args, container, err);
}

void container_free(struct bothy_container *container) {
    free((void *)container->env);
    free((void *)container->labels);
}

int port_parse(const char *text, uint32_t *ret_port, struct err *err) {
    uint64_t port;
    if (!text_parse_u64(text, &port) || port == 0 || port > UINT16_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.60s\" is not a port; give a number from 1 to 65535", text);
    *ret_port = (uint32_t)port;
    return 0;
}

int signal_parse(const char *text, int *ret_signal, struct err *err) {
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    uint64_t number = 0;
    (void)text_parse_u64(text, &number);
    for (int signal = 1; signal <= SIGNAL_MAX; signal++) {
        const char *known = sigabbrev_np(signal);
        if (number != (uint64_t)signal && (!known || strcasecmp(name, known) != 0)) continue;
        *ret_signal = signal;
        return 0;
    }
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "\"%.60s\" is not a signal; give a name like KILL, or a number from 1 to %d", text, SIGNAL_MAX);
}

int moment_parse(const char *text, int64_t now_us, int64_t *ret_us, struct err *err) {
    scoped(drop_mem) char *midnight = mem_printf("%sT00:00:00Z", text);
    if (clock_parse(text, ret_us, err) == 0 || clock_parse(midnight, ret_us, err) == 0) return 0;
    /* A bare number could as well be a year or a Unix time, so an age needs its unit. */
    bool has_unit = text[strspn(text, "0123456789. ")] != '\0';
    uint64_t age_ms = 0;
    if (!text_equal(text, "now") && (!has_unit || text_parse_duration(text, &age_ms, err) < 0))
        return err_set(
            err, ERR_INVALID_ARGUMENT, 0,
            "\"%.60s\" is not a time; write 2026-03-01T12:00:00Z, a date like 2026-03-01, or an age like 10m", text);
    *ret_us = age_ms < (uint64_t)now_us / 1000 ? now_us - (int64_t)age_ms * 1000 : 0;
    return 0;
}

static int read_moment(const struct args *args, const char *name, int64_t now_us, int64_t *ret_us, struct err *err) {
    const char *text = args_value(args, name, NULL);
    return text && moment_parse(text, now_us, ret_us, err) < 0 ? err_wrap(err, "--%s", name) : 0;
}

int period_from_args(const struct args *args, int64_t now_us, int64_t *ret_start_us, int64_t *ret_end_us,
                     struct err *err) {
    if (read_moment(args, "from", now_us, ret_start_us, err) < 0 ||
        read_moment(args, "to", now_us, ret_end_us, err) < 0)
        return -1;
    if (args_flag(args, "to") && (*ret_end_us < *ret_start_us || *ret_end_us == 0))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--to is before --from; for ages, --from takes the larger one");
    return 0;
}

struct bothy_transfer transfer_parse(char *text, bool is_input) {
    char *colon = is_input ? strrchr(text, ':') : strchr(text, ':');
    if (colon) *colon = '\0';
    const char *second = colon ? colon + 1 : NULL;
    return is_input ? (struct bothy_transfer){ .local = text, .remote = second }
                    : (struct bothy_transfer){ .local = second, .remote = text };
}

const char *remote_path(const char *word) {
    size_t len = strcspn(word, ":/");
    return len > 0 && word[len] == ':' ? word + len + 1 : NULL;
}

struct short_text cores_text(uint64_t millicores) {
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%.10g", (double)millicores / 1000);
    return out;
}

struct short_text time_text(int64_t wall_us) { return clock_format(wall_us / US_PER_S * US_PER_S); }

struct short_text age_text(int64_t then_us, int64_t now_us) {
    static const struct {
        char letter;
        int64_t seconds;
    } units[] = { { 'd', 86400 }, { 'h', 3600 }, { 'm', 60 }, { 's', 1 } };
    int64_t age = now_us > then_us ? (now_us - then_us) / US_PER_S : 0;
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && age < 2 * units[i].seconds) i++;
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%" PRId64 "%c", age / units[i].seconds, units[i].letter);
    return out;
}

struct short_text expiry_text(int64_t expire_us, int64_t now_us) {
    if (expire_us == 0) return (struct short_text){ "never" };
    return expire_us <= now_us ? (struct short_text){ "expired" } : age_text(now_us, expire_us);
}
