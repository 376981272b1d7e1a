#include "nodelet/container/host/view.h"

#include "common/base/fs.h"
#include "common/base/mem.h"

#include <errno.h>
#include <sys/param.h>

#define CPUINFO_BYTES_MAX (16 * MIB)

const char *const view_paths[VIEW_COUNT] = {
    [VIEW_MEMINFO] = "proc/meminfo",
    [VIEW_CPUINFO] = "proc/cpuinfo",
    [VIEW_ONLINE] = "sys/devices/system/cpu/online",
};

int view_read_cpuinfo(struct buf *out, struct err *err) {
    return fs_read(AT_FDCWD, "/proc/cpuinfo", CPUINFO_BYTES_MAX, out, err);
}

/* Every line keeps its place whatever the figures are, so a reader that a rewrite overtakes still finds whole lines. */
static void render_meminfo(const struct group_memory *memory, struct buf *out) {
    uint64_t total = memory->limit_bytes, unused = total - MIN(memory->used_bytes, total);
    uint64_t files = memory->active_file_bytes + memory->inactive_file_bytes;
    const struct {
        const char *name;
        uint64_t bytes;
    } lines[] = {
        { "MemTotal:", total },
        { "MemFree:", unused },
        { "MemAvailable:", unused + files + memory->reclaimable_slab_bytes },
        { "Buffers:", 0 },
        { "Cached:", files + memory->shared_bytes },
        { "SwapCached:", 0 },
        { "Active:", memory->anonymous_bytes + memory->shared_bytes + memory->active_file_bytes },
        { "Inactive:", memory->inactive_file_bytes },
        { "Active(file):", memory->active_file_bytes },
        { "Inactive(file):", memory->inactive_file_bytes },
        { "SwapTotal:", 0 },
        { "SwapFree:", 0 },
        { "AnonPages:", memory->anonymous_bytes },
        { "Shmem:", memory->shared_bytes },
        { "Slab:", memory->reclaimable_slab_bytes },
        { "SReclaimable:", memory->reclaimable_slab_bytes },
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        buf_printf(out, "%-16s%12ju kB\n", lines[i].name, (uintmax_t)(MIN(lines[i].bytes, total) / KIB));
}

/* A blank line ends each processor's part. */
static void render_cpuinfo(const char *node_cpuinfo, uint64_t cores, struct buf *out) {
    const char *end = node_cpuinfo;
    for (const char *blank; cores > 0 && (blank = strstr(end, "\n\n")); cores--) end = blank + 2;
    buf_append(out, slice_of(node_cpuinfo, (size_t)(end - node_cpuinfo)));
}

void view_render(enum view view, const struct view_facts *facts, struct buf *out) {
    uint64_t cores = howmany((uint64_t)facts->cpu_millicores, 1000);
    if (view == VIEW_MEMINFO)
        render_meminfo(&facts->memory, out);
    else if (view == VIEW_CPUINFO)
        render_cpuinfo(facts->node_cpuinfo, cores, out);
    else if (cores > 1)
        buf_printf(out, "0-%ju\n", (uintmax_t)cores - 1);
    else
        buf_printf(out, "0\n");
}

int view_write(int fd, enum view view, const struct view_facts *facts, struct err *err) {
    scoped(buf_free) struct buf text = { 0 };
    view_render(view, facts, &text);
    if (fs_write_all(fd, buf_slice(&text)) == 0 && ftruncate(fd, (off_t)text.len) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot write the container's /%s", view_paths[view]);
}
