#include "proto/wire/selection.h"

#include "common/base/text.h"
#include "proto/wire/message.h"

typedef Bothy__Internal__V1__Placement Placement;

static bool is_wanted(const char *wanted, const char *value) { return !wanted[0] || text_equal(wanted, value); }

bool selection_matches(const Selection *selection, const Placement *placement) {
    if (!selection) return true;
    for (size_t i = 0; i < selection->n_labels; i++) {
        const char *value =
            message_pairs_get(MESSAGE_PAIRS(placement->labels), placement->n_labels, selection->labels[i]->key);
        if (!value || !text_equal(value, selection->labels[i]->value)) return false;
    }
    return is_wanted(selection->project, placement->project) && is_wanted(selection->api_key, placement->api_key) &&
           (is_wanted(selection->workspace, placement->name) || text_equal(selection->workspace, placement->id));
}

const BudgetHold *holds_find(const BudgetHolds *holds, const Placement *placement) {
    if (!holds) return NULL;
    size_t first = 0;
    for (size_t end = holds->n_holds; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (strcmp(holds->holds[middle]->tenant, placement->tenant) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    for (size_t i = first; i < holds->n_holds && text_equal(holds->holds[i]->tenant, placement->tenant); i++)
        if (selection_matches(holds->holds[i]->selection, placement)) return holds->holds[i];
    return NULL;
}
