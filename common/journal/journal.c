#include "common/journal/journal.h"

#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/journal/segment.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <sys/file.h>
#include <sys/stat.h>

struct segment {
    uint64_t first_sequence;
    size_t bytes;
};

/* All that the pool thread touches, so that the journal can be freed under it. */
struct sync {
    struct journal *journal; /* NULL once that has happened. */
    char *dir;
    struct segment_name *names;
    size_t name_count;
    bool has_new_file;
    uint64_t sequence;
    int errnum;
};

struct journal {
    struct loop *loop;
    struct journal_options options; /* Owns `dir`. */
    int dir_fd;
    char id[ID_CHARS + 1];

    struct segment *segments; /* Oldest first. An open journal has at least one. */
    size_t segment_count, bytes;
    int write_fd; /* The newest segment, or -1 if the next record must start another. */
    uint64_t last;
    struct buf encoded;

    uint64_t synced;
    bool has_new_file, sync_is_due;
    struct timer *sync_timer;
    struct sync *sync;
    loop_fn *on_synced;
    void *ctx;

    size_t read_index, read_offset;
    uint64_t read_after;
    int read_fd;
    struct buf read_scratch;
};

static struct segment *newest(const struct journal *journal) { return &journal->segments[journal->segment_count - 1]; }

static struct segment_name name_of(const struct journal *journal, size_t index) {
    return segment_name(journal->id, journal->segments[index].first_sequence);
}

static bool ends_by(const struct journal *journal, size_t index, uint64_t sequence) {
    return index + 1 < journal->segment_count && journal->segments[index + 1].first_sequence - 1 <= sequence;
}

static int io_error(const struct journal *journal, const char *verb, int errnum, struct err *err) {
    return err_set(err, errnum == ENOSPC || errnum == EDQUOT ? ERR_DISK_FULL : ERR_INTERNAL, errnum,
                   "cannot %s the journal in %s", verb, journal->options.dir);
}

static void add_segment(struct journal *journal, uint64_t first_sequence, size_t bytes) {
    journal->segments = mem_resize(journal->segments, ++journal->segment_count, sizeof *journal->segments);
    *newest(journal) = (struct segment){ first_sequence, bytes };
    journal->bytes += bytes;
}

/* ---- Syncing ---- */

static struct sync *sync_new(struct journal *journal) {
    struct sync *sync = mem_new(struct sync);
    *sync = (struct sync){ .journal = journal,
                           .dir = mem_strdup(journal->options.dir),
                           .names = mem_alloc(journal->segment_count, sizeof *sync->names),
                           .has_new_file = journal->has_new_file,
                           .sequence = journal->last };
    for (size_t i = 0; i < journal->segment_count; i++)
        if (!ends_by(journal, i, journal->synced)) sync->names[sync->name_count++] = name_of(journal, i);
    return sync;
}

static void sync_free(struct sync *sync) {
    free(sync->dir);
    free(sync->names);
    free(sync);
}

static void sync_run(void *ctx) {
    struct sync *sync = ctx;
    scoped(drop_fd) int dir_fd = open(sync->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0 || (sync->has_new_file && fsync(dir_fd) < 0)) sync->errnum = errno;
    for (size_t i = 0; dir_fd >= 0 && i < sync->name_count; i++) {
        scoped(drop_fd) int fd = openat(dir_fd, sync->names[i].text, O_RDONLY | O_CLOEXEC);
        if (fd < 0 ? errno != ENOENT : fdatasync(fd) < 0) sync->errnum = errno;
    }
}

/* A failed sync cannot be tried again, since the kernel has marked the pages clean. The records are then safest with
 * the reader, so it gets them; later ones go to a new segment, where a hole in this one cannot hide them. */
static void sync_apply(struct journal *journal, const struct sync *sync) {
    journal->synced = sync->sequence;
    if (!sync->errnum) return;
    struct err err;
    io_error(journal, "sync", sync->errnum, &err);
    log_error("%s; a power cut may lose its latest records, so check the disk", err.text);
    drop_fd(&journal->write_fd);
}

static void sync_now(struct journal *journal) {
    struct sync *sync = sync_new(journal);
    sync->has_new_file = true;
    sync_run(sync);
    sync_apply(journal, sync);
    sync_free(sync);
}

static void sync_soon(struct journal *journal) {
    if (!journal->sync_is_due && !journal->sync) timer_start(journal->sync_timer, JOURNAL_SYNC_DELAY_MS);
    journal->sync_is_due = true;
}

static void on_sync_done(void *ctx) {
    struct sync *sync = ctx;
    struct journal *journal = sync->journal;
    if (journal) {
        journal->sync = NULL;
        sync_apply(journal, sync);
        if (journal->sync_is_due) timer_start(journal->sync_timer, JOURNAL_SYNC_DELAY_MS);
        if (journal->on_synced) journal->on_synced(journal->ctx);
    }
    sync_free(sync);
}

static void on_sync_timer(void *ctx) {
    struct journal *journal = ctx;
    journal->sync = sync_new(journal);
    journal->sync_is_due = journal->has_new_file = false;
    loop_work(journal->loop, sync_run, on_sync_done, journal->sync);
}

/* ---- Writing ---- */

static int start_segment(struct journal *journal, uint64_t first_sequence, struct err *err) {
    struct segment_name name = segment_name(journal->id, first_sequence);
    int fd = openat(journal->dir_fd, name.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) return io_error(journal, "write", errno, err);
    drop_fd(&journal->write_fd);
    journal->write_fd = fd;
    journal->has_new_file = true;
    journal->last = first_sequence - 1;
    /* An empty segment of that name may be there already. */
    if (!journal->segment_count || newest(journal)->first_sequence != first_sequence)
        add_segment(journal, first_sequence, 0);
    return 0;
}

int journal_append(struct journal *journal, struct slice record, struct err *err) {
    if (record.len > JOURNAL_RECORD_BYTES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "a record is over %s", text_size(JOURNAL_RECORD_BYTES_MAX).text);
    size_t len = SEGMENT_HEAD_BYTES + record.len;
    if (journal->bytes + len > journal->options.bytes_max)
        return err_set(err, ERR_DISK_FULL, 0, "the journal in %s has reached its bound of %s", journal->options.dir,
                       text_size(journal->options.bytes_max).text);
    if ((journal->write_fd < 0 || newest(journal)->bytes >= journal->options.segment_bytes) &&
        start_segment(journal, journal->last + 1, err) < 0)
        return -1;
    segment_encode((struct journal_record){ journal->last + 1, record }, &journal->encoded);
    off_t end = (off_t)newest(journal)->bytes;
    ssize_t written = pwrite(journal->write_fd, journal->encoded.ptr, len, end);
    if (written != (ssize_t)len) {
        int cause = written < 0 ? errno : ENOSPC;
        /* Should this fail too, the next record overwrites the part. */
        if (ftruncate(journal->write_fd, end) < 0) cause = errno;
        return io_error(journal, "write", cause, err);
    }
    journal->last++;
    journal->bytes += len;
    newest(journal)->bytes += len;
    sync_soon(journal);
    return 0;
}

int journal_skip(struct journal *journal, uint64_t sequence, struct err *err) {
    assert(sequence > journal->last);
    return start_segment(journal, sequence + 1, err);
}

/* ---- Reading ---- */

static void read_from(struct journal *journal, size_t index) {
    drop_fd(&journal->read_fd);
    journal->read_index = index;
    journal->read_offset = 0;
}

void journal_seek(struct journal *journal, uint64_t after_sequence) {
    size_t index = 0;
    while (ends_by(journal, index, after_sequence)) index++;
    read_from(journal, index);
    journal->read_after = after_sequence;
}

/* Like segment_read, at the reader's position. A segment that has been removed by hand counts as damaged. */
static int read_here(struct journal *journal, struct journal_record *ret_record) {
    if (journal->read_fd < 0)
        journal->read_fd = openat(journal->dir_fd, name_of(journal, journal->read_index).text, O_RDONLY | O_CLOEXEC);
    if (journal->read_fd < 0) return errno == ENOENT ? 0 : -1;
    return segment_read(journal->read_fd, journal->read_offset, &journal->read_scratch, ret_record);
}

int journal_read(struct journal *journal, struct journal_record *ret_record, struct err *err) {
    for (;;) {
        const struct segment *segment = &journal->segments[journal->read_index];
        if (journal->read_offset >= segment->bytes) {
            if (segment == newest(journal)) return 0;
            read_from(journal, journal->read_index + 1);
            continue;
        }
        int found = read_here(journal, ret_record);
        if (found < 0) return io_error(journal, "read", errno, err);
        if (found == 0) {
            log_warn("%s/%s is torn or damaged; its last %zu bytes are lost", journal->options.dir,
                     name_of(journal, journal->read_index).text, segment->bytes - journal->read_offset);
            journal->read_offset = segment->bytes;
            if (segment == newest(journal)) drop_fd(&journal->write_fd);
            continue;
        }
        if (ret_record->sequence > journal->synced) return 0;
        journal->read_offset += SEGMENT_HEAD_BYTES + ret_record->bytes.len;
        if (ret_record->sequence > journal->read_after) return 1;
    }
}

void journal_release(struct journal *journal, uint64_t sequence) {
    size_t count = 0;
    for (; ends_by(journal, count, sequence); count++) {
        /* One that stays is found again by the next run, and released again. */
        (void)unlinkat(journal->dir_fd, name_of(journal, count).text, 0);
        journal->bytes -= journal->segments[count].bytes;
    }
    journal->segment_count -= count;
    memmove(journal->segments, journal->segments + count, journal->segment_count * sizeof *journal->segments);
    if (journal->read_index < count)
        read_from(journal, 0);
    else
        journal->read_index -= count;
}

void journal_watch(struct journal *journal, loop_fn *synced, void *ctx) {
    journal->on_synced = synced;
    journal->ctx = ctx;
}

/* ---- Opening ---- */

static int adopt_file(struct journal *journal, const char *name, struct err *err) {
    char id[ID_CHARS + 1];
    uint64_t first_sequence = 0;
    int is_segment = segment_parse_name(name, id, &first_sequence, err);
    if (is_segment <= 0) return is_segment < 0 ? err_wrap(err, "%s", journal->options.dir) : 0;
    if (journal->id[0] && !text_equal(id, journal->id))
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "%s holds two journals, %s and %s; move one's files away",
                       journal->options.dir, journal->id, id);
    struct stat st;
    if (fstatat(journal->dir_fd, name, &st, 0) < 0) return io_error(journal, "read", errno, err);
    text_copy(journal->id, id);
    add_segment(journal, first_sequence, (size_t)st.st_size);
    return 0;
}

static int adopt_files(struct journal *journal, struct err *err) {
    struct dirent **entries;
    int count = scandirat(journal->dir_fd, ".", &entries, NULL, alphasort), result = 0;
    if (count < 0) return io_error(journal, "list", errno, err);
    for (int i = 0; i < count; i++) {
        if (result == 0) result = adopt_file(journal, entries[i]->d_name, err);
        free(entries[i]);
    }
    free(entries);
    return result;
}

/* What follows the last sound record may be damage to records that the reader has passed on already. So as many
 * numbers are left unused as could fit there, and the next record starts a segment of its own. */
static int find_last(struct journal *journal, struct err *err) {
    struct journal_record record = { .sequence = newest(journal)->first_sequence - 1 };
    int found;
    read_from(journal, journal->segment_count - 1);
    while ((found = read_here(journal, &record)) > 0) journal->read_offset += SEGMENT_HEAD_BYTES + record.bytes.len;
    if (found < 0) return io_error(journal, "read", errno, err);
    size_t unread_bytes = newest(journal)->bytes - journal->read_offset;
    journal->last = record.sequence + (unread_bytes + SEGMENT_HEAD_BYTES - 1) / SEGMENT_HEAD_BYTES;
    read_from(journal, 0);
    return 0;
}

static int recover(struct journal *journal, struct err *err) {
    const char *dir = journal->options.dir;
    if (fs_make_dirs(AT_FDCWD, dir, 0700, err) < 0) return -1;
    journal->dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (journal->dir_fd < 0) return io_error(journal, "open", errno, err);
    if (flock(journal->dir_fd, LOCK_EX | LOCK_NB) < 0)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "another program is using the journal in %s; stop it", dir);
    if (adopt_files(journal, err) < 0) return -1;
    if (journal->segment_count) return find_last(journal, err);
    scoped(drop_fd) int parent_fd = openat(journal->dir_fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent_fd < 0 || fsync(parent_fd) < 0) return io_error(journal, "make", errno, err);
    crypto_random_word(journal->id, ID_CHARS);
    return start_segment(journal, 1, err);
}

struct journal *journal_open(struct loop *loop, const struct journal_options *options, struct err *err) {
    struct journal *journal = mem_new(struct journal);
    *journal = (struct journal){ .loop = loop, .options = *options, .dir_fd = -1, .write_fd = -1, .read_fd = -1 };
    journal->options.dir = mem_strdup(options->dir);
    journal->sync_timer = timer_new(loop, on_sync_timer, journal);
    if (recover(journal, err) < 0) {
        journal_free(journal);
        return NULL;
    }
    sync_now(journal); /* A run that was killed leaves records that are only in the page cache. */
    return journal;
}

void journal_free(struct journal *journal) {
    if (!journal) return;
    if (journal->sync) journal->sync->journal = NULL;
    if (journal->synced < journal->last) sync_now(journal);
    timer_free(journal->sync_timer);
    drop_fd(&journal->read_fd);
    drop_fd(&journal->write_fd);
    drop_fd(&journal->dir_fd);
    buf_free(&journal->encoded);
    buf_free(&journal->read_scratch);
    free(journal->segments);
    free((char *)journal->options.dir);
    free(journal);
}

const char *journal_id(const struct journal *journal) { return journal->id; }

size_t journal_bytes(const struct journal *journal) { return journal->bytes; }

uint64_t journal_last(const struct journal *journal) { return journal->last; }
