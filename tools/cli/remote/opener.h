#pragma once

/* Gives a link that has just been printed to the person's browser, or says that there is none. */
void opener_open(const char *url);
