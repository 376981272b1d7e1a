/* Paths as text. Pure. The caller frees the results. */
#pragma once

/* Without empty components, "." and final slashes: "./a//b/" is "a/b". Nothing left of a relative path is ".". */
char *path_tidy(const char *path);
/* The last component of `source`, inside `directory`. */
char *path_inside(const char *directory, const char *source);
/* Where an input or output lands, tidied. That is the destination itself, unless only the destination is spelt as a
 * directory ("out/", ".") or there is none: then it keeps its name, inside. */
char *path_landing(const char *source, const char *destination);
