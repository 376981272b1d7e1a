/* Finds what a mistyped word was meant to be. Pure. */
#pragma once

#include <stddef.h>

/* Start with { .typed = word }, offer every candidate, then read `best`: NULL if none is close. */
struct nearest {
    const char *typed;
    const char *best;
    size_t distance;
};
void nearest_offer(struct nearest *nearest, const char *candidate);
