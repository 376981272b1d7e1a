/* Days in a time zone of the machine's tz database, such as "Europe/Berlin". Threads: any, after zones_start. */
#pragma once

#include "common/base/date.h"

#define ZONE_UTC "UTC"

/* Call it before there are other threads. From then on the process's own local time means nothing. */
void zones_start(void);
int zone_check(const char *zone, struct err *err);

struct date zone_date(const char *zone, int64_t second);
/* The first second that is of that date or a later one. Where the clocks skip midnight, a day starts at one. */
int64_t zone_date_start(const char *zone, struct date date);
