/* What an earlier init left in the spool, which the tenant may have controlled. Input: a SpoolIndex. */
#include "nodelet/init/describe.h"
#include "nodelet/init/index.h"
#include "tests/fuzz/support/fuzz.h"

#include <sys/mman.h>

static void require_readable(const struct process *process) {
    struct description room;
    const Bothy__V1__Process *entry = describe_process(process, false, &room);
    require(entry->exited && entry->stdout_dropped_bytes <= entry->stdout_bytes);
    struct excerpt excerpt = process_excerpt(process);
    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        scoped(buf_free) struct buf bytes = { 0 };
        uint64_t from = excerpt_read(&excerpt, i, 0, excerpt.size[i], KIB, &bytes);
        require(from + bytes.len <= excerpt.size[i] && (bytes.len > 0 || from == excerpt.size[i]));
    }
}

/* Returns how many processes it found. */
static size_t load_and_save(struct slice packed, struct buf *out) {
    scoped(drop_fd) int fd = memfd_create("spool", MFD_CLOEXEC);
    struct processes processes = { 0 };
    processes_open(&processes, fd);
    index_unpack(&processes, packed, FUZZ_NOW_US);
    require(processes.spool.used_count <= processes.spool.blocks_max);
    index_pack(&processes, true, out);
    MAP_FOREACH(entry, &processes.by_id) require_readable(entry->value);
    size_t count = processes.by_id.count;
    processes_free(&processes);
    return count;
}

void fuzz(struct slice input) {
    scoped(buf_free) struct buf first = { 0 }, second = { 0 };
    size_t count = load_and_save(input, &first);
    require(load_and_save(buf_slice(&first), &second) == count);
}
