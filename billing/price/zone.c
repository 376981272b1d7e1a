/* libc converts only for the zone in TZ. setenv could move the environment under another thread's getenv, so TZ is
 * put there once, and afterwards only the text that it points to changes. */
#include "billing/price/zone.h"

#include "common/base/mem.h"

#include <ctype.h>
#include <fcntl.h>
#include <pthread.h>
#include <time.h>

#define ZONES_DIR "/usr/share/zoneinfo/"
#define ZONE_CHARS_MAX 63
#define VARIABLE "TZ=:"
/* No zone is further than this from UTC. */
#define OFFSET_S_MAX (16L * 3600)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char variable[sizeof VARIABLE + ZONE_CHARS_MAX] = VARIABLE ZONE_UTC;

void zones_start(void) {
    (void)putenv(variable);
    tzset();
}

int zone_check(const char *zone, struct err *err) {
    size_t len = 0;
    while (isalnum((unsigned char)zone[len]) || (zone[len] && strchr("/_+-", zone[len]))) len++;
    /* What starts in lower case is no zone of a place, or counts leap seconds. */
    bool is_named = isupper((unsigned char)zone[0]) && !zone[len] && len <= ZONE_CHARS_MAX;
    if (is_named && !strchr(zone, '/') && !text_equal(zone, ZONE_UTC))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "\"%s\" is ambiguous as a time zone; name a place, such as Europe/Berlin, or UTC", zone);
    scoped(drop_mem) char *path = mem_printf(ZONES_DIR "%s", zone);
    scoped(drop_fd) int fd = is_named ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char magic[4];
    if (text_equal(zone, ZONE_UTC) ||
        (fd >= 0 && read(fd, magic, sizeof magic) == sizeof magic && memcmp(magic, "TZif", sizeof magic) == 0))
        return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "there is no time zone \"%.60s\" in " ZONES_DIR "; name one like Europe/Berlin, or install tzdata",
                   zone);
}

struct date zone_date(const char *zone, int64_t second) {
    if (text_equal(zone, ZONE_UTC)) return date_in_utc(second);
    char *name = variable + strlen(VARIABLE);
    struct tm tm = { 0 };
    (void)pthread_mutex_lock(&lock);
    if (!text_equal(name, zone)) {
        text_copy_into(name, ZONE_CHARS_MAX + 1, zone);
        tzset();
    }
    (void)localtime_r(&(time_t){ second }, &tm);
    (void)pthread_mutex_unlock(&lock);
    return date_in_utc(second + tm.tm_gmtoff);
}

int64_t zone_date_start(const char *zone, struct date date) {
    int64_t in_utc = date_start_in_utc(date), low = in_utc - OFFSET_S_MAX, high = in_utc + OFFSET_S_MAX;
    if (text_equal(zone, ZONE_UTC)) return in_utc;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (date_start_in_utc(zone_date(zone, middle)) < in_utc)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
