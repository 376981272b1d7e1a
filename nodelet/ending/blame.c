#include "nodelet/ending/blame.h"

#include "common/base/text.h"

#include <signal.h>

/* As glibc, musl, Go and libuv spell EDQUOT and ENOSPC, less a first letter that may be of either case. */
#define SAYS_QUOTA "uota exceeded"
#define SAYS_DISK_QUOTA "isk quota exceeded"
#define SAYS_NO_SPACE "o space left on device"

void last_words_add(struct last_words *words, int stream, struct slice bytes) {
    struct buf *kept = &words->streams[stream];
    struct slice older;
    if (bytes.len > LAST_WORDS_BYTES) slice_take(&bytes, bytes.len - LAST_WORDS_BYTES, &older);
    if (kept->len + bytes.len > LAST_WORDS_BYTES) buf_consume(kept, kept->len + bytes.len - LAST_WORDS_BYTES);
    buf_append(kept, bytes);
}

void last_words_free(struct last_words *words) {
    for (size_t i = 0; i < COUNT_OF(words->streams); i++) buf_free(&words->streams[i]);
}

static bool mention(const struct last_words *words, const char *phrase) {
    for (size_t i = 0; i < COUNT_OF(words->streams); i++)
        if (words->streams[i].len && memmem(words->streams[i].ptr, words->streams[i].len, phrase, strlen(phrase)))
            return true;
    return false;
}

/* Any other signal was somebody's wish, which explains the end better than a limit does. */
static bool may_follow_from_a_limit(int signal) {
    return signal == 0 || signal == SIGKILL || signal == SIGABRT || signal == SIGBUS || signal == SIGSEGV ||
           signal == SIGILL || signal == SIGTRAP;
}

bool blame_is_possible(struct ending ending) {
    return ending.exit_code != 0 && !ending.reason && may_follow_from_a_limit(ending.signal);
}

static struct ending blamed(struct ending ending, enum err_reason reason, uint64_t limit, uint64_t used) {
    return (struct ending){ ending.exit_code, ending.signal, reason, limit, used };
}

static struct ending blamed_on_memory(struct ending ending, const Pressure *after) {
    /* A shell passes on its child's death as this code. */
    if (ending.exit_code == EXIT_CODE_SIGNAL_BASE + SIGKILL) ending.signal = SIGKILL;
    return blamed(ending, ERR_OUT_OF_MEMORY, after->memory_limit_bytes, after->memory_peak_bytes);
}

/* 0 if a volume's size may as well have been what refused a write. */
static uint64_t disk_limit_to_blame(const Pressure *after) {
    return after->can_write_volume && !after->disk_full ? 0 : after->disk_limit_bytes;
}

struct ending blame_ending(struct ending ending, const Pressure *before, const Pressure *after,
                           const struct last_words *words) {
    if (!blame_is_possible(ending)) return ending;
    if (after->oom_kills > before->oom_kills) return blamed_on_memory(ending, after);
    if (ending.signal == SIGKILL) return ending;
    if (after->refused_forks > before->refused_forks)
        return blamed(ending, ERR_TOO_MANY_PROCESSES, after->process_limit, 0);
    /* A write to a mapping that finds no room raises SIGBUS. */
    bool bus_error = ending.exit_code == EXIT_CODE_SIGNAL_BASE + SIGBUS;
    /* The disk need not be full now: the command may have cleaned up, or asked for too much at once. */
    if (mention(words, SAYS_DISK_QUOTA) ||
        (after->disk_full && (!before->disk_full || mention(words, SAYS_QUOTA) || (bus_error && !after->shm_full))))
        return blamed(ending, ERR_DISK_FULL, disk_limit_to_blame(after), 0);
    if (after->shm_full && (!before->shm_full || mention(words, SAYS_NO_SPACE) || bus_error))
        return blamed(ending, ERR_SHM_FULL, after->shm_limit_bytes, 0);
    return ending;
}

struct ending blame_undo(struct ending ending) {
    bool is_blamed = ending.reason == ERR_OUT_OF_MEMORY || ending.reason == ERR_TOO_MANY_PROCESSES ||
                     ending.reason == ERR_DISK_FULL || ending.reason == ERR_SHM_FULL;
    return is_blamed ? blamed(ending, ERR_NONE, 0, 0) : ending;
}

/* Init's sentences are "cause; remedy". */
static void add_limit(struct err *err, enum err_reason reason, const char *limit, const char *new_remedy) {
    const char *remedy = strrchr(err->text, ';') ?: strchr(err->text, '\0');
    err_fill(err, reason, 0, "%.*s (limit %s)%s", (int)(remedy - err->text), err->text, limit, new_remedy ?: remedy);
}

/* Then a limit above its own refused the fork. A start takes up to two. */
static bool is_far_from_process_limit(const Pressure *after) {
    return after->process_count > 0 && after->process_count + 2 < after->process_limit / 2;
}

void blame_error(struct err *err, const Pressure *before, const Pressure *after) {
    if (err->reason == ERR_UNAVAILABLE && after->oom_kills > before->oom_kills) {
        struct ending_message room;
        (void)ending_describe(blamed_on_memory((struct ending){ 0 }, after), &room);
        *err = room.sentence;
    } else if (err->reason == ERR_OUT_OF_MEMORY) {
        add_limit(err, err->reason, text_size(after->memory_limit_bytes).text, NULL);
    } else if (err->reason == ERR_TOO_MANY_PROCESSES && is_far_from_process_limit(after)) {
        const char *purpose_end = strstr(err->text, ": the workspace is at") ?: strchr(err->text, '\0');
        err_fill(err, err->reason, 0,
                 "%.*s: the tenant's containers, or the node's, together have as many processes as they may; end some, "
                 "or stop another workspace",
                 (int)(purpose_end - err->text), err->text);
    } else if (err->reason == ERR_TOO_MANY_PROCESSES) {
        scoped(drop_mem) char *limit = mem_printf("%u", after->process_limit);
        add_limit(err, err->reason, limit, NULL);
    } else if (err->reason == ERR_DISK_FULL && strstr(err->text, SAYS_QUOTA)) {
        if (disk_limit_to_blame(after)) add_limit(err, err->reason, text_size(after->disk_limit_bytes).text, NULL);
    } else if (err->reason == ERR_DISK_FULL && strstr(err->text, " /dev/shm/")) {
        add_limit(err, ERR_SHM_FULL, text_size(after->shm_limit_bytes).text,
                  "; remove some files there, or ask for a larger /dev/shm");
    }
}
