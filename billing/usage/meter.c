#include "billing/usage/meter.h"

#include "common/base/mem.h"

const struct meter_facts meters[METER_COUNT] = {
    [METER_CPU_USED] = { "cpu_used", "CPU used", MEASURE_CORE_US },
    [METER_CPU_RESERVED] = { "cpu_reserved", "CPU reserved", MEASURE_MILLICORE_US },
    [METER_MEMORY_USED] = { "memory_used", "Memory used", MEASURE_BYTE_US },
    [METER_MEMORY_RESERVED] = { "memory_reserved", "Memory reserved", MEASURE_BYTE_US },
    [METER_ASLEEP_CPU_RESERVED] = { "asleep_cpu_reserved", "CPU reserved while asleep", MEASURE_MILLICORE_US },
    [METER_ASLEEP_MEMORY_USED] = { "asleep_memory_used", "Memory used while asleep", MEASURE_BYTE_US },
    [METER_ASLEEP_MEMORY_RESERVED] = { "asleep_memory_reserved", "Memory reserved while asleep", MEASURE_BYTE_US },
    [METER_DISK] = { "disk", "Disks", MEASURE_BYTE_US, true },
    [METER_SNAPSHOTS] = { "snapshots", "Snapshots", MEASURE_BYTE_US, true },
    [METER_VOLUMES] = { "volumes", "Volumes", MEASURE_BYTE_US, true },
    [METER_ARTIFACTS] = { "artifacts", "Artifacts", MEASURE_BYTE_US, true },
    [METER_INGRESS] = { "ingress", "Traffic in", MEASURE_BYTES },
    [METER_EGRESS] = { "egress", "Traffic out", MEASURE_BYTES },
    [METER_CREATES] = { "creates", "Workspaces and sandboxes created", MEASURE_TIMES },
};

int meter_parse(const char *name, enum meter *ret_meter, struct err *err) {
    for (*ret_meter = 0; *ret_meter < METER_COUNT; ++*ret_meter)
        if (text_equal(name, meters[*ret_meter].name)) return 0;
    scoped(buf_free) struct buf names = { 0 };
    for (enum meter meter = 0; meter < METER_COUNT; meter++)
        buf_printf(&names, "%s%s", meter ? ", " : "", meters[meter].name);
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "there is no meter `%.60s`; use one of %s", name, buf_cstr(&names));
}

void quantities_add(struct quantities *quantities, const Life *life, const struct usage *usage) {
    static const enum meter keepers[] = { [LIFE_KIND(UNSPECIFIED)] = METER_DISK,
                                          [LIFE_KIND(SNAPSHOTS)] = METER_SNAPSHOTS,
                                          [LIFE_KIND(VOLUME)] = METER_VOLUMES,
                                          [LIFE_KIND(ARTIFACT)] = METER_ARTIFACTS };
    wide *raw = quantities->raw;
    raw[keepers[life->kind]] += usage->disk_byte_us;
    if (life_is_span(life)) return;
    const Bothy__V1__Resources *limits = life->placement->resources;
    bool asleep = life->state == LIFE_STATE(ASLEEP);
    raw[METER_CPU_USED] += usage->totals[TOTAL_CPU_US];
    raw[asleep ? METER_ASLEEP_CPU_RESERVED : METER_CPU_RESERVED] += (wide)limits->cpu_millicores * usage->duration_us;
    raw[asleep ? METER_ASLEEP_MEMORY_USED : METER_MEMORY_USED] += usage->memory_byte_us;
    raw[asleep ? METER_ASLEEP_MEMORY_RESERVED : METER_MEMORY_RESERVED] +=
        (wide)limits->memory_bytes * usage->duration_us;
    raw[METER_INGRESS] += usage->totals[TOTAL_INGRESS_BYTES];
    raw[METER_EGRESS] += usage->totals[TOTAL_EGRESS_BYTES];
    raw[METER_CREATES] += usage->totals[TOTAL_CREATES];
}

bool quantities_are_empty(const struct quantities *quantities) {
    wide any = 0;
    for (enum meter meter = 0; meter < METER_COUNT; meter++) any |= quantities->raw[meter];
    return !any;
}
