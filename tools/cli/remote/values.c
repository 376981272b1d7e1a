#include "tools/cli/remote/values.h"

#include "common/base/clock.h"
#include "common/base/date.h"
#include "common/base/mem.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#define SIGNAL_MAX 64
#define MODE_MAX 07777

/* The API takes zero as "the default", which is not what someone who types it means. */
int refuse_zero(const char *name, struct err *err) {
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

const char *project_from_args(const struct args *args) { return args_value(args, "project", NULL); }

struct bothy_file_options file_options_from_args(const struct args *args) {
    return (struct bothy_file_options){ .size = sizeof(struct bothy_file_options),
                                        .user = args_value(args, "user", NULL) };
}

int size_from_args(const struct args *args, const char *name, uint64_t *ret_bytes, struct err *err) {
    return read_amount(args, name, text_parse_size, ret_bytes, err);
}

int offset_from_args(const struct args *args, const char *name, uint64_t *ret_bytes, struct err *err) {
    const char *text = args_value(args, name, NULL);
    return text && text_parse_size(text, ret_bytes, err) < 0 ? err_wrap(err, "--%s", name) : 0;
}

int duration_or_never_from_args(const struct args *args, const char *name, uint64_t *ret_ms, struct err *err) {
    const char *text = args_value(args, name, NULL);
    if (!text) return 0;
    if (text_equal(text, "never") || text_equal(text, "off"))
        *ret_ms = BOTHY_NEVER;
    else if (text_parse_duration(text, ret_ms, err) < 0 || *ret_ms == 0)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--%s is \"%.60s\"; give a time such as 10m, or `never`", name,
                       text);
    return 0;
}

int mode_from_args(const struct args *args, uint32_t *ret_mode, struct err *err) {
    const char *text = args_value(args, "mode", NULL);
    if (!text) return 0;
    unsigned long mode = text[strspn(text, "01234567")] ? 0 : strtoul(text, NULL, 8);
    if (mode == 0 || mode > MODE_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--mode is \"%.60s\"; give octal from 1 to 7777, such as 755",
                       text);
    *ret_mode = (uint32_t)mode;
    return 0;
}

int port_from_args(const struct args *args, const char *name, uint32_t *ret_port, struct err *err) {
    return args_number(args, name, 1, UINT16_MAX, ret_port, err);
}

int refuse_empty_words(const struct args *args, struct err *err) {
    for (size_t i = 0; i < args->word_count; i++)
        if (!args->words[i][0])
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "argument %zu is empty; write `bothy %s %s`", i + 1,
                           args->command->name, args->command->words);
    return 0;
}

int tty_size_parse(const char *text, struct bothy_terminal *ret_terminal, struct err *err) {
    const char *cross = strchrnul(text, 'x');
    scoped(drop_mem) char *first = mem_copy(text, (size_t)(cross - text));
    uint64_t columns, rows;
    if (!*cross || !text_parse_u64(first, &columns) || !text_parse_u64(cross + 1, &rows) || columns == 0 || rows == 0 ||
        columns > UINT16_MAX || rows > UINT16_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "\"%.60s\" is not a terminal's size; write COLUMNSxROWS, such as 120x40", text);
    *ret_terminal = (struct bothy_terminal){ sizeof *ret_terminal, (uint32_t)columns, (uint32_t)rows };
    return 0;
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
    struct when when;
    if (when_parse(text, &when, err) == 0) {
        *ret_us = when.is_date ? date_start_in_utc(when.date) * US_PER_S : when.wall_us;
        return 0;
    }
    /* A bare number could as well be a year or a Unix time, so an age needs its unit. */
    bool has_unit = text[strspn(text, "0123456789. ")] != '\0';
    uint64_t age_ms = 0;
    struct err no_age;
    if (!text_equal(text, "now") && (!has_unit || text_parse_duration(text, &age_ms, &no_age) < 0))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s, or an age like 10m", err->text);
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

struct short_text duration_text(uint64_t ms) {
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = { { "d", 86400000 }, { "h", 3600000 }, { "m", 60000 }, { "s", 1000 }, { "ms", 1 } };
    if (ms == BOTHY_NEVER) return (struct short_text){ "never" };
    struct short_text out = { "0s" };
    for (size_t i = 0, len = 0; i < COUNT_OF(units); ms %= units[i++].ms)
        if (ms >= units[i].ms)
            len += (size_t)snprintf(out.text + len, sizeof out.text - len, "%" PRIu64 "%s", ms / units[i].ms,
                                    units[i].name);
    return out;
}

struct short_text mode_text(const char *type, uint32_t mode) {
    struct short_text out = { "?rwxrwxrwx" };
    out.text[0] = text_equal(type, "regular")     ? '-'
                  : text_equal(type, "directory") ? 'd'
                  : text_equal(type, "symlink")   ? 'l'
                                                  : '?';
    for (size_t bit = 0; bit < 9; bit++)
        if (!(mode & 0400U >> bit)) out.text[1 + bit] = '-';
    /* setuid, setgid and sticky each show in an x's place, as a capital where that is unset. */
    for (size_t i = 0; i < 3; i++)
        if (mode & 04000U >> i) out.text[3 + 3 * i] = (out.text[3 + 3 * i] == 'x' ? "sst" : "SST")[i];
    return out;
}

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

struct short_text digest_text(const char *digest) {
    struct short_text start;
    text_copy_into(start.text, sizeof "sha256:" + 12, digest);
    return start;
}
