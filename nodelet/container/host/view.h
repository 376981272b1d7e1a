/* The files from which programs learn the size of their machine. In a container each is covered by a file in memory
 * that gives its share. The spawner makes them, and the nodelet keeps them current. */
#pragma once

#include "nodelet/container/cgroup/group.h"

enum view { VIEW_MEMINFO, VIEW_CPUINFO, VIEW_ONLINE, VIEW_COUNT };
extern const char *const view_paths[VIEW_COUNT]; /* From the container's root. */

struct view_facts {
    struct group_memory memory; /* For VIEW_MEMINFO; the rest is for the others. */
    uint32_t cpu_millicores;
    const char *node_cpuinfo;
};

int view_read_cpuinfo(struct buf *out, struct err *err);
void view_render(enum view view, const struct view_facts *facts, struct buf *out);
/* Over the old text, in a file that has just been opened: a mount cannot be replaced in one step. */
int view_write(int fd, enum view view, const struct view_facts *facts, struct err *err);
