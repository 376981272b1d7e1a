/* The console's files, read once and served on the API's host. They are the same for everyone: all that a page shows it
 * gets from the API. Threads: any, as it never changes. */
#pragma once

#include "common/net/exchange.h"

struct console;
/* With no `dir` it looks beside the program, and does without if nothing is there. */
struct console *console_new(const char *dir, struct err *err);
void console_free(struct console *console); /* Accepts NULL. */
/* Takes the exchange and returns true if the path is the console's. */
bool console_serve(const struct console *console, struct http_exchange *exchange, const char *path);
