#include "nodelet/init/index.h"

#include "bothy/internal/v1/spool.pb-c.h"
#include "common/base/clock.h"
#include "nodelet/init/describe.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>

#define OFFSET_MAX (UINT64_MAX / 4) /* So that no sum wraps. */

typedef Bothy__Internal__V1__SpoolIndex Index;
typedef Bothy__Internal__V1__SpoolOutput StoredOutput;
typedef Bothy__Internal__V1__SpoolProcess StoredProcess;
#define INDEX_INIT BOTHY__INTERNAL__V1__SPOOL_INDEX__INIT

/* ---- Writing. Messages packed one after another read as one that has all their entries. ---- */

/* Each stream is tagged with its number, which is how blocks and processes name it. */
static void pack_output(struct output *output, const char *name, uint32_t *count, struct buf *out) {
    struct spool_stream *streams = output->streams;
    for (uint32_t i = 0; i < OUTPUT_STREAMS; i++) streams[i].tag = *count * OUTPUT_STREAMS + i;
    ++*count;
    StoredOutput stored = BOTHY__INTERNAL__V1__SPOOL_OUTPUT__INIT;
    stored.name = (char *)name;
    stored.stdout_begin = streams[OUTPUT_STDOUT].begin;
    stored.stdout_end = streams[OUTPUT_STDOUT].end;
    stored.stderr_begin = streams[OUTPUT_STDERR].begin;
    stored.stderr_end = streams[OUTPUT_STDERR].end;
    Index index = INDEX_INIT;
    index.outputs = (StoredOutput *[]){ &stored };
    index.n_outputs = 1;
    message_pack(&index, out);
}

static void pack_process(const struct process *process, bool with_argv, struct buf *out) {
    struct description room;
    StoredProcess stored = BOTHY__INTERNAL__V1__SPOOL_PROCESS__INIT;
    stored.process = describe_process(process, true, &room);
    if (!with_argv) stored.process->n_argv = 0;
    stored.output = process->output->streams[0].tag / OUTPUT_STREAMS;
    stored.stdout_base = process->base[OUTPUT_STDOUT];
    stored.stderr_base = process->base[OUTPUT_STDERR];
    if (process->retry_key) stored.retry_key = process->retry_key;
    Index index = INDEX_INIT;
    index.processes = (StoredProcess *[]){ &stored };
    index.n_processes = 1;
    message_pack(&index, out);
}

#define UNTAGGED UINT32_MAX

static void untag(struct output *output) {
    for (int i = 0; i < OUTPUT_STREAMS; i++) output->streams[i].tag = UNTAGGED;
}

static void pack_blocks(const struct spool *spool, struct slice listed, struct buf *out) {
    const struct spool_entry *entries = (const struct spool_entry *)listed.ptr;
    size_t count = listed.len / sizeof *entries, kept = 0;
    scoped(drop_mem) uint32_t *columns = mem_alloc(3 * count + 1, sizeof *columns);
    Index index = INDEX_INIT;
    index.limit_bytes = spool->blocks_max * SPOOL_BLOCK_BYTES;
    index.block_numbers = columns;
    index.block_streams = columns + count;
    index.block_checksums = columns + 2 * count;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].stream->tag == UNTAGGED) continue; /* Forgotten, but somebody still reads it. */
        index.block_numbers[kept] = entries[i].number;
        index.block_streams[kept] = entries[i].stream->tag;
        index.block_checksums[kept++] = entries[i].checksum;
    }
    index.n_block_numbers = index.n_block_streams = index.n_block_checksums = kept;
    message_pack(&index, out);
}

void index_pack(struct processes *processes, bool with_argv, struct buf *out) {
    scoped(buf_free) struct buf listed = { 0 };
    spool_list(&processes->spool, &listed);
    for (size_t at = 0; at < listed.len; at += sizeof(struct spool_entry))
        ((struct spool_entry *)(listed.ptr + at))->stream->tag = UNTAGGED;
    MAP_FOREACH(entry, &processes->by_id) untag(((struct process *)entry->value)->output);

    uint32_t count = 0;
    MAP_FOREACH(entry, &processes->logs) pack_output(entry->value, entry->key, &count, out);
    MAP_FOREACH(entry, &processes->by_id) {
        const struct process *process = entry->value;
        if (process->state < PROCESS_RUNNING) continue;
        if (process->output->streams[0].tag == UNTAGGED) pack_output(process->output, "", &count, out);
        pack_process(process, with_argv, out);
    }
    pack_blocks(&processes->spool, buf_slice(&listed), out);
}

static int save(struct index *index, struct processes *processes, bool durably) {
    index->saved_ms = clock_monotonic_ms();
    index->due_ms = 0;
    index->saved_changes = processes->changes; /* After a failure too: the next change tries again. */
    processes->change_is_urgent = false;
    scoped(buf_free) struct buf packed = { 0 };
    index_pack(processes, true, &packed);
    if (packed.len > SLOTS_CONTENT_BYTES_MAX) {
        buf_free(&packed);
        index_pack(processes, false, &packed);
    }
    return slots_write(&index->slots, buf_slice(&packed), durably);
}

static void plan(struct index *index, const struct processes *processes) {
    if (index->slots.fd < 0 || index->saved_changes == processes->changes) return;
    if (!index->due_ms) index->due_ms = clock_monotonic_ms() + INDEX_DELAY_MS;
    if (processes->change_is_urgent) index->due_ms = MIN(index->due_ms, index->saved_ms + INDEX_PAUSE_MS);
}

void index_watch(struct index *index, const struct processes *processes, struct poller *poller) {
    plan(index, processes);
    if (index->due_ms) poller_wake_at(poller, index->due_ms);
}

void index_step(struct index *index, struct processes *processes) {
    plan(index, processes);
    if (index->due_ms && clock_monotonic_ms() >= index->due_ms) (void)save(index, processes, false);
}

int index_sync(struct index *index, struct processes *processes, struct err *err) {
    if (index->slots.fd < 0 || index->synced_changes == processes->changes) return 0;
    if (save(index, processes, true) < 0) return err_set(err, ERR_DATA_LOSS, errno, "cannot save the commands' output");
    index->synced_changes = processes->changes;
    return 0;
}

/* ---- Reading ---- */

static struct output *unpack_output(struct processes *processes, const StoredOutput *stored) {
    struct output *output = output_new(&processes->spool);
    output->streams[OUTPUT_STDOUT].begin = stored->stdout_begin;
    output->streams[OUTPUT_STDOUT].end = MIN(stored->stdout_end, OFFSET_MAX);
    output->streams[OUTPUT_STDERR].begin = stored->stderr_begin;
    output->streams[OUTPUT_STDERR].end = MIN(stored->stderr_end, OFFSET_MAX);
    if (*stored->name && !map_get(&processes->logs, stored->name))
        map_put(&processes->logs, stored->name, output_hold(output));
    return output;
}

static void unpack_blocks(struct spool *spool, const Index *index, struct output *const *outputs) {
    size_t stream_count = index->n_outputs * OUTPUT_STREAMS, count = 0;
    scoped(drop_mem) struct spool_stream **streams = mem_alloc(stream_count + 1, sizeof(struct spool_stream *));
    for (size_t i = 0; i < stream_count; i++) streams[i] = &outputs[i / OUTPUT_STREAMS]->streams[i % OUTPUT_STREAMS];
    size_t listed = MIN(index->n_block_numbers, MIN(index->n_block_streams, index->n_block_checksums));
    scoped(drop_mem) struct spool_entry *entries = mem_alloc(listed + 1, sizeof *entries);
    for (size_t i = 0; i < listed; i++)
        if (index->block_streams[i] < stream_count)
            entries[count++] = (struct spool_entry){ streams[index->block_streams[i]], index->block_numbers[i],
                                                     index->block_checksums[i] };
    spool_restore(spool, entries, count, streams, stream_count);
    spool_set_limit(spool, index->limit_bytes);
}

/* All but what must be allocated. */
static bool read_fields(const StoredProcess *stored, const struct output *output, int64_t written_us,
                        struct process *process) {
    const Bothy__V1__Process *entry = stored->process;
    *process = (struct process){ .kind = (enum process_kind)entry->kind,
                                 .state = PROCESS_ENDED,
                                 .pid = (pid_t)entry->pid,
                                 .ending = { EXIT_CODE_SIGNAL_BASE + SIGKILL, SIGKILL, ENDING_WORKSPACE_STOPPED },
                                 .stdin_bytes = entry->stdin_bytes,
                                 .base = { stored->stdout_base, stored->stderr_base },
                                 .size = { entry->stdout_bytes, entry->stderr_bytes } };
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        if (process->base[i] > output->streams[i].end || process->size[i] > output->streams[i].end - process->base[i])
            return false;
    struct err err;
    if (process->kind <= PROCESS_SOLE || process->kind >= PROCESS_KINDS || strlen(entry->id) >= sizeof process->id ||
        timestamp_to_us(entry->start_time, "start_time", &process->start_time_us, &err) < 0)
        return false;
    text_copy(process->id, entry->id);
    process->end_time_us = MAX(written_us, process->start_time_us);
    return timestamp_to_us(entry->end_time, "end_time", &process->end_time_us, &err) == 0 &&
           terminal_read_size(entry->terminal, &process->terminal, &err) == 0 &&
           (!entry->exited || ending_parse(entry->exited, &process->ending));
}

/* NULL if it makes no sense. */
static struct process *unpack_process(const StoredProcess *stored, struct output *output, int64_t written_us) {
    struct process fields;
    if (!stored->process || !read_fields(stored, output, written_us, &fields)) return NULL;
    struct process *process = mem_copy(&fields, sizeof fields);
    process->output = output_hold(output);
    process_keep_argv(process, stored->process->argv, stored->process->n_argv);
    if (*stored->process->service) process->service = mem_strdup(stored->process->service);
    if (*stored->retry_key) process->retry_key = mem_strdup(stored->retry_key);
    return process;
}

static int compare_ends(const void *a, const void *b) {
    const struct process *first = *(struct process *const *)a, *second = *(struct process *const *)b;
    return (first->end_time_us > second->end_time_us) - (first->end_time_us < second->end_time_us);
}

static void unpack_processes(struct processes *processes, const Index *index, struct output *const *outputs,
                             int64_t written_us) {
    scoped(drop_mem) struct process **found = mem_alloc(index->n_processes + 1, sizeof(struct process *));
    size_t count = 0;
    const char *last_id = "";
    for (size_t i = 0; i < index->n_processes; i++) {
        const StoredProcess *stored = index->processes[i];
        if (stored->output >= index->n_outputs || !stored->process || strcmp(stored->process->id, last_id) <= 0)
            continue;
        if (!(found[count] = unpack_process(stored, outputs[stored->output], written_us))) continue;
        last_id = found[count++]->id;
        /* So that it is written down with this end, and not given a later one by every init that finds it. */
        processes->change_is_urgent |= !stored->process->exited;
    }
    processes->changes += processes->change_is_urgent;
    qsort((void *)found, count, sizeof(struct process *), compare_ends);
    for (size_t i = 0; i < count; i++) processes_adopt(processes, found[i]);
}

void index_unpack(struct processes *processes, struct slice packed, int64_t written_us) {
    static const Index empty = INDEX_INIT;
    struct err err;
    scoped(drop_message) Index *unpacked = message_unpack(&bothy__internal__v1__spool_index__descriptor, packed, &err);
    const Index *index = unpacked ?: &empty;
    scoped(drop_mem) struct output **outputs = mem_alloc(index->n_outputs + 1, sizeof(struct output *));
    for (size_t i = 0; i < index->n_outputs; i++) outputs[i] = unpack_output(processes, index->outputs[i]);
    unpack_blocks(&processes->spool, index, outputs);
    unpack_processes(processes, index, outputs, written_us);
    for (size_t i = 0; i < index->n_outputs; i++) output_release(outputs[i]);
}

void index_load(struct index *index, struct processes *processes) {
    index->slots.fd = processes->spool.fd;
    struct stat file;
    if (index->slots.fd < 0 || fstat(index->slots.fd, &file) < 0 || file.st_size == 0) return;
    scoped(buf_free) struct buf packed = { 0 };
    if (slots_read(&index->slots, &packed))
        index_unpack(processes, buf_slice(&packed), file.st_mtim.tv_sec * US_PER_S + file.st_mtim.tv_nsec / 1000);
    else
        (void)!ftruncate(index->slots.fd, 0);
}
