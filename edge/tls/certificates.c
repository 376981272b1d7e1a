#include "edge/tls/certificates.h"

#include "common/base/log.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "common/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <sys/stat.h>

#define HOST_BYTES_MAX 255

/* Enough of a file's status to tell that it has been changed, replaced or made readable. */
struct stamp {
    uint64_t inode, size, change_s, change_ns;
};

struct source {
    struct stamp stamps[2];   /* Of the certificate's file and the key's, when they were last tried. */
    struct identity identity; /* The last that was good, or zeroed. */
    bool seen;
};

struct certificates {
    struct certificate_paths paths;
    pthread_mutex_t reloading; /* Guards the next two. */
    struct map sources;        /* By the certificate's path. */
    bool changed;
    pthread_mutex_t lock;           /* Guards the rest. */
    struct map by_name, challenges; /* Of struct identity. "" has the one for any other name. */
};

static void free_identity(void *identity) {
    if (identity) identity_free(identity);
    free(identity);
}

static void put_identity(struct map *map, const char *name, const struct identity *identity) {
    struct identity shared = identity_share(identity);
    free_identity(map_put(map, name, mem_copy(&shared, sizeof shared)));
}

static int64_t seconds_of(const ASN1_TIME *time) {
    struct tm parts;
    return ASN1_TIME_to_tm(time, &parts) == 1 ? timegm(&parts) : 0;
}

static int64_t end_of(const struct identity *identity) { return seconds_of(X509_get0_notAfter(identity->certificate)); }

/* ---- Reading the files ---- */

static struct stamp stamp_of(const char *path) {
    struct stat status;
    if (stat(path, &status) < 0) return (struct stamp){ .inode = UINT64_MAX };
    return (struct stamp){ status.st_ino, (uint64_t)status.st_size, (uint64_t)status.st_ctim.tv_sec,
                           (uint64_t)status.st_ctim.tv_nsec };
}

static int read_pair(struct certificates *certificates, const char *path, const char *key_path, struct err *err) {
    struct source *source = map_get(&certificates->sources, path);
    if (!source) map_put(&certificates->sources, path, source = mem_new(struct source));
    source->seen = true;
    struct stamp stamps[] = { stamp_of(path), stamp_of(key_path) };
    if (memcmp(stamps, source->stamps, sizeof stamps) == 0) return 0;
    memcpy(source->stamps, stamps, sizeof stamps);
    struct identity loaded;
    if (identity_load(path, key_path, &loaded, err) < 0) return -1;
    if (source->identity.certificate) log_info("the certificate %s has been replaced", path);
    if (end_of(&loaded) < time(NULL)) log_warn("the certificate %s has expired; renew it", path);
    identity_free(&source->identity);
    source->identity = loaded;
    certificates->changed = true;
    return 0;
}

static void read_directory(struct certificates *certificates, const char *directory) {
    DIR *listing = directory[0] ? opendir(directory) : NULL;
    /* Unable to look, as when descriptors run out, it takes nothing for removed. */
    if (!listing && directory[0])
        MAP_FOREACH_PREFIX(entry, &certificates->sources, directory) ((struct source *)entry->value)->seen = true;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *name = entry->d_name, *dot = strrchr(name, '.');
        if (name[0] == '.' || !dot || !(text_equal(dot, ".pem") || text_equal(dot, ".crt"))) continue;
        scoped(drop_mem) char *path = mem_printf("%s/%s", directory, name),
                              *key = mem_printf("%s/%.*s.key", directory, (int)(dot - name), name);
        struct err err;
        if (read_pair(certificates, path, access(key, F_OK) == 0 ? key : path, &err) < 0) log_warn("%s", err.text);
    }
    if (listing) (void)closedir(listing);
}

static void source_free(void *value) {
    struct source *source = value;
    identity_free(&source->identity);
    free(source);
}

/* Of several for one name, the one that lasts longest. */
static void offer(struct map *by_name, const char *name, const struct identity *identity) {
    const struct identity *rival = map_get(by_name, name);
    if (!rival || end_of(rival) < end_of(identity)) put_identity(by_name, name, identity);
}

static void index_names(struct map *by_name, const struct identity *identity) {
    GENERAL_NAMES *names = X509_get_ext_d2i(identity->certificate, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *each = sk_GENERAL_NAME_value(names, i);
        if (each->type != GEN_DNS) continue;
        scoped(drop_mem) char *name =
            mem_copy(ASN1_STRING_get0_data(each->d.dNSName), (size_t)ASN1_STRING_length(each->d.dNSName));
        text_lower(name);
        if (name[0]) offer(by_name, name, identity);
    }
    GENERAL_NAMES_free(names);
}

static void publish(struct certificates *certificates) {
    struct map by_name = { 0 };
    MAP_FOREACH(entry, &certificates->sources) {
        const struct source *source = entry->value;
        if (!source->identity.certificate) continue;
        index_names(&by_name, &source->identity);
        if (text_equal(entry->key, certificates->paths.certificate_file)) put_identity(&by_name, "", &source->identity);
    }
    (void)pthread_mutex_lock(&certificates->lock);
    struct map old = certificates->by_name;
    certificates->by_name = by_name;
    (void)pthread_mutex_unlock(&certificates->lock);
    map_clear(&old, free_identity);
}

static int reload(struct certificates *certificates, struct err *err) {
    const struct certificate_paths *paths = &certificates->paths;
    (void)pthread_mutex_lock(&certificates->reloading);
    const char *key = paths->private_key_file[0] ? paths->private_key_file : paths->certificate_file;
    int rc = paths->certificate_file[0] ? read_pair(certificates, paths->certificate_file, key, err) : 0;
    read_directory(certificates, paths->directory);
    read_directory(certificates, paths->acme_directory);
    MAP_FOREACH(entry, &certificates->sources) {
        struct source *source = entry->value;
        certificates->changed |= !source->seen;
        if (source->seen)
            source->seen = false;
        else
            source_free(map_remove(&certificates->sources, entry->key));
    }
    if (certificates->changed) publish(certificates);
    certificates->changed = false;
    (void)pthread_mutex_unlock(&certificates->reloading);
    return rc;
}

void certificates_reload(struct certificates *certificates) {
    struct err err;
    if (reload(certificates, &err) < 0) log_warn("%s; the old one stays in use", err.text);
}

struct certificates *certificates_new(const struct certificate_paths *paths, struct err *err) {
    if (paths->directory[0] && access(paths->directory, R_OK | X_OK) < 0) {
        err_set(err, ERR_INVALID_ARGUMENT, errno, "cannot read the `certificate_dir` %s", paths->directory);
        return NULL;
    }
    struct certificates *certificates = mem_new(struct certificates);
    *certificates =
        (struct certificates){ *paths, .reloading = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER };
    if (reload(certificates, err) == 0) return certificates;
    certificates_free(certificates);
    return NULL;
}

void certificates_free(struct certificates *certificates) {
    if (!certificates) return;
    map_clear(&certificates->sources, source_free);
    map_clear(&certificates->by_name, free_identity);
    map_clear(&certificates->challenges, free_identity);
    free(certificates);
}

/* ---- Choosing ---- */

/* The name's own, unless that has expired and there is a wildcard for it. */
static const struct identity *find(const struct map *map, const char *asked) {
    char name[1 + HOST_BYTES_MAX + 1];
    text_copy_into(name + 1, sizeof name - 1, asked);
    text_lower(name + 1);
    const struct identity *own = name[1] ? map_get(map, name + 1) : NULL;
    char *dot = strchr(name + 1, '.');
    if (!dot || (own && end_of(own) > time(NULL))) return own;
    dot[-1] = '*';
    return map_get(map, dot - 1) ?: own;
}

struct identity certificates_choose(void *ctx, const char *name, bool for_acme) {
    struct certificates *certificates = ctx;
    (void)pthread_mutex_lock(&certificates->lock);
    const struct identity *found = for_acme ? find(&certificates->challenges, name)
                                            : find(&certificates->by_name, name) ?: map_get(&certificates->by_name, "");
    struct identity chosen = found ? identity_share(found) : (struct identity){ 0 };
    (void)pthread_mutex_unlock(&certificates->lock);
    return chosen;
}

int64_t certificates_renewal_time(struct certificates *certificates, const char *name) {
    (void)pthread_mutex_lock(&certificates->lock);
    const struct identity *found = find(&certificates->by_name, name);
    int64_t start = found ? seconds_of(X509_get0_notBefore(found->certificate)) : 0, end = found ? end_of(found) : 0;
    (void)pthread_mutex_unlock(&certificates->lock);
    return end - (end - start) / 3;
}

void certificates_set_challenge(struct certificates *certificates, const char *name, const struct identity *identity) {
    (void)pthread_mutex_lock(&certificates->lock);
    identity ? put_identity(&certificates->challenges, name, identity)
             : free_identity(map_remove(&certificates->challenges, name));
    (void)pthread_mutex_unlock(&certificates->lock);
}
