#include "tools/cli/frame/nearest.h"

#include "common/base/text.h"

#include <sys/param.h>

#define WORD_CHARS_MAX 32

/* The fewest insertions, deletions, replacements and swaps of neighbours that turn one into the other. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len) {
    size_t cost[WORD_CHARS_MAX + 1][WORD_CHARS_MAX + 1];
    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_len][b_len];
}

void nearest_offer(struct nearest *nearest, const char *candidate) {
    size_t typed_len = strlen(nearest->typed), len = strlen(candidate);
    if (typed_len > WORD_CHARS_MAX || len > WORD_CHARS_MAX) return;
    size_t distance = edit_distance(nearest->typed, typed_len, candidate, len);
    /* "mem" for "memory" and "labels" for "label" are near, however much is missing. */
    if (MIN(typed_len, len) >= 3 && strncmp(nearest->typed, candidate, MIN(typed_len, len)) == 0)
        distance = MIN(distance, 1);
    if (distance > (typed_len < 5 ? 1 : 2) || (nearest->best && distance >= nearest->distance)) return;
    nearest->best = candidate;
    nearest->distance = distance;
}
