/* The YAML of the plans that a new cluster starts with. The list ends with NULL. */
#pragma once

extern const char *const shipped_plans[];
