#include "nodelet/keys.h"

#include "common/base/buf.h"
#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/container/host/stamp.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <stdio.h>

#define EDGES_KIND "bothy-edges" /* Then a key on each line. */

int keys_make_next(const char *secret_key_file, struct bus_key_pair *ret_pair, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("%s.next", secret_key_file);
    if (bus_key_load(path, ret_pair, err) == 0) return 0;
    if (bus_key_generate(ret_pair, err) < 0) return -1;
    scoped(drop_mem) char *line = mem_printf("%s\n", ret_pair->secret_hex);
    return fs_replace(AT_FDCWD, path, slice_str(line), 0400, err);
}

int keys_use_next(const char *secret_key_file, const char *public_key, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("%s.next", secret_key_file);
    struct bus_key_pair pair;
    if (bus_key_load(path, &pair, err) < 0) return -1;
    if (!text_equal(pair.public_hex, public_key))
        return err_set(err, ERR_FAILED_PRECONDITION, 0,
                       "%s is not the key that the scheduler expects; invite the node again", path);
    scoped(drop_mem) char *line = mem_printf("%s\n", pair.secret_hex);
    if (fs_replace(AT_FDCWD, secret_key_file, slice_str(line), 0400, err) < 0) return -1;
    (void)unlink(path);
    return 0;
}

static void fill_edges(const struct map *configured, struct buf *lines, struct map *edges) {
    map_clear(edges, free);
    MAP_FOREACH(entry, configured) free(map_put(edges, entry->value, mem_strdup(entry->value)));
    scoped(drop_mem) char *text = mem_strdup(buf_cstr(lines));
    for (char *rest = text, *key; (key = strsep(&rest, "\n"));)
        if (key[0]) free(map_put(edges, key, mem_strdup(key)));
}

void keys_load_edges(const char *state_dir, const struct map *configured, struct map *edges) {
    scoped(drop_mem) char *path = mem_printf("%s/edges", state_dir);
    scoped(buf_free) struct buf lines = { 0 };
    if (stamp_read(AT_FDCWD, path, EDGES_KIND, &lines, &(struct err){ 0 }) < 0) buf_free(&lines);
    fill_edges(configured, &lines, edges);
}

void keys_take_edges(const char *state_dir, const struct map *configured, const Bothy__Internal__V1__Cluster *cluster,
                     struct map *edges) {
    scoped(drop_mem) char *path = mem_printf("%s/edges", state_dir);
    scoped(buf_free) struct buf lines = { 0 }, kept = { 0 };
    struct err err;
    for (size_t i = 0; i < cluster->n_edge_keys; i++) buf_printf(&lines, "%s\n", cluster->edge_keys[i]);
    bool is_same =
        stamp_read(AT_FDCWD, path, EDGES_KIND, &kept, &err) == 0 && slice_equal(buf_slice(&kept), buf_slice(&lines));
    if (!is_same && stamp_write(AT_FDCWD, path, EDGES_KIND, buf_slice(&lines), &err) < 0)
        log_warn("cannot keep the edges' keys: %s", err.text);
    fill_edges(configured, &lines, edges);
}
