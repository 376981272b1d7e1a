#include "nodelet/tree/turns.h"

#include "common/base/text.h"

/* A NULL tenant stands for all. */
static size_t count(const struct turns *turns, const char *tenant, bool only_running) {
    size_t found = 0;
    for (const struct turn *turn = turns->first; turn; turn = turn->next)
        found += (turn->running || !only_running) && (!tenant || text_equal(turn->tenant, tenant));
    return found;
}

static struct turn *choose(const struct turns *turns) {
    struct turn *chosen = NULL;
    size_t fewest = TURNS_RUNNING_PER_TENANT_MAX;
    for (struct turn *turn = turns->first; turn; turn = turn->next) {
        size_t running = turn->running ? fewest : count(turns, turn->tenant, true);
        if (running >= fewest) continue;
        fewest = running;
        chosen = turn;
    }
    return chosen;
}

static void admit(struct turns *turns) {
    for (struct turn *turn; count(turns, NULL, true) < TURNS_RUNNING_MAX && (turn = choose(turns));) {
        turn->running = true;
        turn->begun(turn->ctx);
    }
}

static int refuse(const char *who, int most, struct err *err) {
    err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "%s has %d diffs, exports and imports under way or waiting; try again", who,
            most);
    err->retry_after_ms = TURNS_RETRY_MS;
    return -1;
}

int turns_join(struct turns *turns, struct turn *turn, struct err *err) {
    if (count(turns, turn->tenant, false) >= TURNS_PER_TENANT_MAX)
        return refuse("on this node the tenant", TURNS_PER_TENANT_MAX, err);
    if (count(turns, NULL, false) >= TURNS_MAX) return refuse("the node", TURNS_MAX, err);
    struct turn **end = &turns->first;
    while (*end) end = &(*end)->next;
    *end = turn;
    turn->next = NULL;
    admit(turns);
    return 0;
}

void turns_leave(struct turns *turns, struct turn *turn) {
    struct turn **place = &turns->first;
    while (*place && *place != turn) place = &(*place)->next;
    if (!*place) return;
    *place = turn->next;
    admit(turns);
}
