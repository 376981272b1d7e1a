#include "edge/tls/renewal.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "edge/tls/order.h"

#include <curl/curl.h>
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/stat.h>

#define ACCOUNT_KEY_FILE "account.jws-key"
#define KEY_FILE_BYTES_MAX (16 * KIB)
#define LOOK_S_MAX 3600
#define UNWANTED_KEPT_S (100 * 24 * 3600)

/* Of a name whose last order failed. */
struct setback {
    int64_t pause_s, next_try_s;
};

struct renewal {
    const struct acme_settings *settings;
    const char *dir;
    struct certificates *certificates;
    struct authority authority;
    struct map domains, setbacks; /* The thread's own. */
    pthread_t thread;

    atomic_bool stopping;
    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    struct map new_domains;
    bool has_news;
};

static int64_t now_s(void) { return clock_wall_us() / US_PER_S; }

static char *path_of(const struct renewal *renewal, const char *name) {
    return mem_printf("%s/%s%s.pem", renewal->dir, name[0] == '*' ? "_" : "", name + (name[0] == '*'));
}

static int renew(struct renewal *renewal, const char *name, const char *dns_hook, struct err *err) {
    scoped(buf_free) struct buf pem = { 0 };
    scoped(drop_mem) char *path = path_of(renewal, name);
    struct order order = { &renewal->authority, name, dns_hook, renewal->certificates };
    if (order_place(&order, &pem, err) < 0 || fs_replace(AT_FDCWD, path, buf_slice(&pem), 0600, err) < 0) return -1;
    certificates_reload(renewal->certificates);
    /* Otherwise a wrong clock, or a wrong certificate, would have it ordered again without a pause. */
    if (certificates_renewal_time(renewal->certificates, name) > now_s()) return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "the new one is unusable, or old already; check the clock");
}

/* Returns when to look at it again. */
static int64_t tend(struct renewal *renewal, const char *name, const char *dns_hook) {
    struct setback *setback = map_get(&renewal->setbacks, name);
    int64_t due_s = MAX(certificates_renewal_time(renewal->certificates, name), setback ? setback->next_try_s : 0);
    if (due_s > now_s() || renewal->stopping) return due_s;
    struct err err;
    if (renew(renewal, name, dns_hook, &err) == 0) {
        log_info("got a certificate for %s", name);
        free(map_remove(&renewal->setbacks, name));
        return certificates_renewal_time(renewal->certificates, name);
    }
    authority_forget(&renewal->authority);
    if (!setback) map_put(&renewal->setbacks, name, setback = mem_new(struct setback));
    setback->pause_s = MIN(MAX(setback->pause_s * 4, RENEWAL_RETRY_S_MIN), RENEWAL_RETRY_S_MAX);
    if (!renewal->stopping)
        log_error("no certificate for %s: %s; trying again in %d s", name, err.text, (int)setback->pause_s);
    return setback->next_try_s = now_s() + setback->pause_s;
}

static bool is_wanted(const struct renewal *renewal, const char *name) {
    return map_get(&renewal->settings->names, name) || map_get(&renewal->domains, name);
}

static void forget_unwanted(struct renewal *renewal) {
    MAP_FOREACH(entry, &renewal->setbacks)
        if (!is_wanted(renewal, entry->key) && ((struct setback *)entry->value)->next_try_s < now_s())
            free(map_remove(&renewal->setbacks, entry->key));
    DIR *listing = opendir(renewal->dir);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *dot = strrchr(entry->d_name, '.');
        if (!dot || !text_equal(dot, ".pem")) continue;
        scoped(drop_mem) char *name = mem_copy(entry->d_name, (size_t)(dot - entry->d_name));
        if (name[0] == '_') name[0] = '*';
        struct stat status;
        scoped(drop_mem) char *path = path_of(renewal, name);
        if (!is_wanted(renewal, name) && stat(path, &status) == 0 && status.st_mtime + UNWANTED_KEPT_S < now_s())
            (void)unlink(path);
    }
    if (listing) (void)closedir(listing);
}

static int64_t tend_own_names(struct renewal *renewal) {
    int64_t next_s = now_s() + LOOK_S_MAX;
    MAP_FOREACH(entry, &renewal->settings->names) {
        int64_t due_s = tend(renewal, entry->key, renewal->settings->dns_hook);
        next_s = MIN(next_s, due_s);
    }
    return next_s;
}

/* However many domains fail slowly, the operator's names wait for no more than one of them. */
static int64_t tend_all(struct renewal *renewal) {
    int64_t own_s = tend_own_names(renewal), next_s = INT64_MAX;
    MAP_FOREACH(entry, &renewal->domains) {
        int64_t due_s = tend(renewal, entry->key, "");
        next_s = MIN(next_s, due_s);
        if (own_s <= now_s() && !renewal->stopping) own_s = tend_own_names(renewal);
    }
    forget_unwanted(renewal);
    return MIN(own_s, next_s);
}

static void *run(void *ctx) {
    struct renewal *renewal = ctx;
    for (struct timespec until = { .tv_sec = INT32_MAX };; until.tv_sec = tend_all(renewal)) {
        (void)pthread_mutex_lock(&renewal->lock);
        while (!renewal->stopping && !renewal->has_news &&
               pthread_cond_timedwait(&renewal->changed, &renewal->lock, &until) != ETIMEDOUT)
            continue;
        if (renewal->has_news) {
            map_clear(&renewal->domains, NULL);
            renewal->domains = renewal->new_domains;
            renewal->new_domains = (struct map){ 0 };
        }
        renewal->has_news = false;
        (void)pthread_mutex_unlock(&renewal->lock);
        if (renewal->stopping) return NULL;
    }
}

void renewal_set_domains(struct renewal *renewal, struct map domains) {
    (void)pthread_mutex_lock(&renewal->lock);
    map_clear(&renewal->new_domains, NULL);
    renewal->new_domains = domains;
    renewal->has_news = true;
    (void)pthread_cond_signal(&renewal->changed);
    (void)pthread_mutex_unlock(&renewal->lock);
}

static int check_settings(const struct acme_settings *settings, struct err *err) {
    if (!text_after(settings->directory, "https://"))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`acme_directory` must be the authority's https:// URL");
    if (settings->dns_hook[0] && access(settings->dns_hook, X_OK) < 0)
        return err_set(err, ERR_INVALID_ARGUMENT, errno, "cannot run the `acme_dns_hook` %s", settings->dns_hook);
    MAP_FOREACH(entry, &settings->names) {
        const char *plain = text_after(entry->key, "*.") ?: entry->key;
        if (plain[strspn(plain, "abcdefghijklmnopqrstuvwxyz0123456789-.")] || !strchr(plain, '.') || plain[0] == '.')
            return err_set(err, ERR_INVALID_ARGUMENT, 0,
                           "`acme_names` has \"%s\"; write host names in lower case, without a port", entry->key);
        if (plain != entry->key && !settings->dns_hook[0])
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "only DNS can prove %s; set `acme_dns_hook`", entry->key);
    }
    return 0;
}

static EVP_PKEY *account_key(const char *dir, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("%s/" ACCOUNT_KEY_FILE, dir);
    scoped(buf_free) struct buf pem = { 0 };
    if (fs_make_dirs(AT_FDCWD, dir, 0700, err) < 0) return NULL;
    if (fs_read(AT_FDCWD, path, KEY_FILE_BYTES_MAX, &pem, err) < 0) {
        if (err->reason != ERR_FILE_NOT_FOUND) return NULL;
        EVP_PKEY *fresh = papers_new_key();
        papers_write_key(fresh, &pem);
        EVP_PKEY_free(fresh);
        if (fs_replace(AT_FDCWD, path, buf_slice(&pem), 0600, err) < 0) return NULL;
    }
    EVP_PKEY *key = papers_read_key(buf_slice(&pem));
    if (!key) err_set(err, ERR_DATA_LOSS, 0, "%s is not a P-256 key; remove it, and a new account will be made", path);
    return key;
}

struct renewal *renewal_new(const struct acme_settings *settings, const char *dir, struct certificates *certificates,
                            struct err *err) {
    EVP_PKEY *key = check_settings(settings, err) < 0 ? NULL : account_key(dir, err);
    if (!key) return NULL;
    struct renewal *renewal = mem_new(struct renewal);
    *renewal = (struct renewal){ settings, dir, certificates, .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER };
    renewal->authority =
        (struct authority){ settings->directory, settings->ca_file, settings->email, key, &renewal->stopping };
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || pthread_create(&renewal->thread, NULL, run, renewal) != 0)
        abort(); /* No memory. */
    return renewal;
}

void renewal_free(struct renewal *renewal) {
    if (!renewal) return;
    renewal->stopping = true;
    renewal_set_domains(renewal, (struct map){ 0 });
    (void)pthread_join(renewal->thread, NULL);
    authority_forget(&renewal->authority);
    EVP_PKEY_free(renewal->authority.key);
    map_clear(&renewal->domains, NULL);
    map_clear(&renewal->new_domains, NULL);
    map_clear(&renewal->setbacks, free);
    free(renewal);
    curl_global_cleanup();
}
