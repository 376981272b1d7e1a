#include "nodelet/workspace/note.h"

#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/base/text.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>

#define VERSION 1

struct stored {
    uint8_t version, mode, stopping, reason, cause, unused[3];
    uint64_t time_us; /* Little-endian. */
    char detail[NOTE_BYTES - 16];
};
_Static_assert(sizeof(struct stored) == NOTE_BYTES, "a note has no padding");

void note_pack(const struct note *note, uint8_t out[NOTE_BYTES]) {
    struct stored stored = { .version = VERSION,
                             .mode = note->mode,
                             .stopping = note->stopping,
                             .reason = note->reason,
                             .cause = note->activity.cause,
                             .time_us = htole64((uint64_t)note->activity.time_us) };
    text_copy(stored.detail, note->activity.detail);
    memcpy(out, &stored, sizeof stored);
}

int note_unpack(struct slice bytes, struct note *ret_note, struct err *err) {
    if (bytes.len > 0 && bytes.ptr[0] > VERSION)
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                       "its note has format %d, and this nodelet reads format %d; run the release that wrote it",
                       bytes.ptr[0], VERSION);
    struct stored stored = { 0 };
    if (bytes.len == sizeof stored) memcpy(&stored, bytes.ptr, sizeof stored);
    int64_t time_us = (int64_t)le64toh(stored.time_us);
    if (stored.version != VERSION || stored.mode > MODE_STOPPED || stored.reason >= REST_REASON_COUNT ||
        stored.cause >= CAUSE_COUNT || time_us <= 0 || stored.detail[sizeof stored.detail - 1])
        return err_set(err, ERR_MALFORMED, 0, "its note is damaged");
    *ret_note = (struct note){ stored.mode, stored.stopping, stored.reason, { time_us, stored.cause, "" } };
    text_copy(ret_note->activity.detail, stored.detail);
    text_make_printable(ret_note->activity.detail);
    return 0;
}

/* What is to happen to one file. */
struct change {
    uint8_t bytes[NOTE_BYTES];
    bool synced, removes;
    disk_done_fn *done;
    void *ctx;
    struct err *failure;
};

struct notes {
    struct loop *loop;
    int dir_fd;
    struct map waiting, writing; /* By id. The pool thread has the second while it is not empty. */
    struct timer *timer;
    bool timer_runs, urgent;
    bool is_failing;
};

static int write_note(int dir_fd, const char *id, const struct change *change, struct err *err) {
    if (change->removes) {
        (void)unlinkat(dir_fd, id, 0); /* Or the next start prunes it. */
        return 0;
    }
    scoped(drop_fd) int fd = openat(dir_fd, id, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && fs_write_all(fd, slice_of(change->bytes, NOTE_BYTES)) == 0 &&
        (!change->synced || (fdatasync(fd) == 0 && fsync(dir_fd) == 0)))
        return 0;
    return err_set(err, ERR_INTERNAL, errno, "the node cannot store the state of workspace %s", id);
}

static void write_all(void *ctx) {
    struct notes *notes = ctx;
    struct err err;
    MAP_FOREACH(entry, &notes->writing) {
        struct change *change = entry->value;
        if (write_note(notes->dir_fd, entry->key, change, &err) < 0) change->failure = mem_copy(&err, sizeof err);
    }
}

static void begin_writing(void *ctx);

static void schedule(struct notes *notes) {
    if (notes->writing.count > 0 || notes->waiting.count == 0) return;
    if (notes->urgent) return begin_writing(notes);
    if (!notes->timer_runs) timer_start(notes->timer, NOTE_WRITE_DELAY_MS);
    notes->timer_runs = true;
}

static void on_written(void *ctx) {
    struct notes *notes = ctx;
    struct map written = notes->writing;
    notes->writing = (struct map){ 0 };
    MAP_FOREACH(entry, &written) {
        struct change *change = entry->value;
        if (change->failure && !notes->is_failing) log_error("%s", change->failure->text);
        notes->is_failing = change->failure;
        if (change->done) change->done(change->ctx, change->failure);
        free(change->failure);
    }
    map_clear(&written, free);
    schedule(notes);
}

static void begin_writing(void *ctx) {
    struct notes *notes = ctx;
    timer_stop(notes->timer);
    notes->timer_runs = notes->urgent = false;
    notes->writing = notes->waiting;
    notes->waiting = (struct map){ 0 };
    loop_work(notes->loop, write_all, on_written, notes);
}

static struct change *change_of(struct notes *notes, const char *id, const struct note *note) {
    struct change *change = map_get(&notes->waiting, id);
    if (!change) map_put(&notes->waiting, id, change = mem_new(struct change));
    change->removes = !note;
    if (note) note_pack(note, change->bytes);
    return change;
}

void notes_put(struct notes *notes, const char *id, const struct note *note, bool synced) {
    change_of(notes, id, note)->synced |= synced;
    schedule(notes);
}

void notes_commit(struct notes *notes, const char *id, const struct note *note, disk_done_fn *done, void *ctx) {
    struct change *change = change_of(notes, id, note);
    change->synced = notes->urgent = true;
    change->done = done;
    change->ctx = ctx;
    schedule(notes);
}

void notes_remove(struct notes *notes, const char *id) { notes_put(notes, id, NULL, false); }

int notes_read(struct notes *notes, const char *id, struct note *ret_note, struct err *err) {
    scoped(buf_free) struct buf bytes = { 0 };
    return fs_read(notes->dir_fd, id, 4 * KIB, &bytes, err) < 0 ? -1 : note_unpack(buf_slice(&bytes), ret_note, err);
}

void notes_prune(struct notes *notes, const struct map *ids_to_keep) {
    scoped(drop_fd) int fd = openat(notes->dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) return;
    take_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (entry->d_name[0] != '.' && !map_get(ids_to_keep, entry->d_name)) notes_remove(notes, entry->d_name);
    (void)closedir(dir);
}

struct notes *notes_open(struct loop *loop, const char *state_dir, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("%s/notes", state_dir);
    if (fs_make_dirs(AT_FDCWD, path, 0700, err) < 0) return NULL;
    scoped(drop_fd) int parent_fd = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent_fd < 0 || fd < 0 || fsync(parent_fd) < 0) {
        err_set(err, ERR_INTERNAL, errno, "cannot open %s", path);
        return NULL;
    }
    struct notes *notes = mem_new(struct notes);
    *notes = (struct notes){ .loop = loop, .dir_fd = take_fd(&fd), .timer = timer_new(loop, begin_writing, notes) };
    return notes;
}

void notes_close(struct notes *notes) {
    if (!notes) return;
    while (notes->waiting.count > 0 || notes->writing.count > 0) {
        notes->urgent = true;
        schedule(notes);
        loop_turn(notes->loop);
    }
    timer_free(notes->timer);
    drop_fd(&notes->dir_fd);
    free(notes);
}
