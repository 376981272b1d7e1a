#include "billing/warrant.h"

#include "common/base/mem.h"
#include "proto/seal.h"

static int check_tenant(const struct warrant *warrant, const char *tenant, struct err *err) {
    if (map_get(&warrant->tenants, tenant)) return 0;
    return err_set(err, ERR_PERMISSION_DENIED, 0, "nothing of the tenant %.63s was placed on it", tenant);
}

int warrant_check(struct warrant *warrant, struct slice seal_key, const Bothy__Internal__V1__Record *record,
                  struct commit *commit, struct err *err) {
    if (record->kind_case == BOTHY__INTERNAL__V1__RECORD__KIND_DECISIONS)
        return check_tenant(warrant, record->decisions->tenant, err);
    if (record->kind_case != BOTHY__INTERNAL__V1__RECORD__KIND_LIFE || !record->life->placement) return 0;
    const Bothy__Internal__V1__Placement *placement = record->life->placement;
    struct sealed what = { placement->id, placement->tenant, placement->project, warrant->node, placement->generation };
    if (!seal_key.len || !seal_is_valid(seal_key, what, placement->seal))
        return record->life->kind == BOTHY__INTERNAL__V1__LIFE_KIND__LIFE_KIND_VOLUME
                   ? check_tenant(warrant, placement->tenant, err)
                   : err_set(err, ERR_PERMISSION_DENIED, 0, "%.63s was not placed on it", placement->id);
    if (map_put(&warrant->tenants, placement->tenant, warrant)) return 0;
    scoped(drop_mem) char *field = mem_printf(FIELD_TENANT "%s", placement->tenant);
    commit_set(commit, warrant->hash_key, slice_str(field), slice_str(""));
    return 0;
}
