#include "billing/usage/life.h"

#include "proto/wire/name.h"

bool life_is_valid(const Life *life) {
    const Placement *placement = life->placement;
    struct err err;
    return placement && (unsigned)life->kind <= LIFE_KIND(ARTIFACT) &&
           (life_is_span(life) || (placement->resources && !life->kind)) && placement->create_time_us >= 0 &&
           name_check("", placement->id, &err) == 0 && name_check("", placement->tenant, &err) == 0 &&
           (!placement->name[0] || name_check("", placement->name, &err) == 0);
}

bool life_is_selected(const Life *life, const Selection *selection) {
    return !selection || ((!selection->workspace[0] || life_is_of_a_workspace(life)) &&
                          selection_matches(selection, life->placement));
}

const char *life_kind_word(const Life *life) {
    static const char *const words[] = { [LIFE_KIND(SNAPSHOTS)] = "snapshots",
                                         [LIFE_KIND(VOLUME)] = "volume",
                                         [LIFE_KIND(ARTIFACT)] = "artifact" };
    return words[life->kind] ?: life->placement->sandbox ? "sandbox" : "workspace";
}

const char *life_state_word(const Life *life) {
    if (life_is_span(life)) return life->kind ? "stored" : "stopped";
    return life->state == LIFE_STATE(ASLEEP) ? "asleep" : "running";
}
