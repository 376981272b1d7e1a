#include "nodelet/calls/pressure.h"

#include "common/base/clock.h"

Pressure pressure_read(const struct hold *hold) {
    Pressure pressure = PRESSURE_INIT;
    pressure.monotonic_us = clock_monotonic_us();
    const Placement *placement = hold_placement(hold);
    for (size_t i = 0; i < placement->n_attachments; i++)
        if (!placement->attachments[i]->mount->read_only) pressure.can_write_volume = true;
    const Bothy__V1__Resources *limits = placement->resources;
    pressure.cpu_millicores = limits->cpu_millicores;
    pressure.memory_limit_bytes = limits->memory_bytes;
    pressure.process_limit = limits->processes;
    pressure.disk_limit_bytes = limits->disk_bytes;
    pressure.shm_limit_bytes = limits->shm_bytes;
    pressure.output_limit_bytes = limits->output_bytes;
    struct container_pressure counted = hold_pressure(hold);
    pressure.memory_peak_bytes = counted.memory_peak_bytes;
    pressure.oom_kills = counted.oom_kills;
    pressure.process_count = counted.pids_current;
    pressure.refused_forks = counted.pids_limit_hits;
    pressure.disk_full = counted.disk_full;
    pressure.shm_full = counted.shm_full;
    return pressure;
}
