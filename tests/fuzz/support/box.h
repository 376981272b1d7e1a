/* A place for a tree writer that must not get out of its destination, "home/to".
 * It is a tmpfs that is mounted nowhere, and the process has a mount namespace of its own in which all else is
 * read-only. So a writer that does escape is caught, and harms nothing. That takes root. */
#pragma once

#include <stdbool.h>

/* The directory that paths start in. If the destination `exists`, it holds a "link" to a directory outside. */
int box_open(bool exists);
/* Requires that nothing outside the destination has changed, and removes the destination. */
void box_check(void);
