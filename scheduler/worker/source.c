/* A build's files, from a blob, a repository or a workspace. The last two become a blob, so that it can be repeated. */
#include "common/base/text.h"
#include "proto/tree/path.h"
#include "scheduler/worker/container.h"
#include "scheduler/worker/image/image.h"
#include "scheduler/worker/read/oci.h"
#include "scheduler/worker/read/untar.h"
#include "scheduler/worker/work.h"
#include "tools/sdk/c/calls/request.h"

#include <curl/curl.h>

#define GIT_TIMEOUT_MS (30 * 60 * 1000)

/* Its arguments are the URL and the ref. A server that cannot be asked for part of its history is asked for all. */
static const char fetch_script[] =
    "export GIT_TERMINAL_PROMPT=0 GIT_ALLOW_PROTOCOL=http:https\n"
    "git init -q source; cd source; git remote add origin -- \"$1\"\n"
    "if git fetch -q --depth 1 origin -- \"$2\" 2>../errors; then ref=FETCH_HEAD\n"
    "elif git fetch -q --tags origin 2>/dev/null; then\n"
    "  [ \"$2\" != HEAD ] || git remote set-head origin -a >/dev/null\n"
    "  ref=$(git rev-parse -q --verify \"origin/$2^{commit}\" || git rev-parse -q --verify \"$2^{commit}\") ||\n"
    "    { cat ../errors; exit 1; }\n"
    "else cat ../errors; exit 1; fi\n"
    "git -c advice.detachedHead=false checkout -q --detach \"$ref\"\n"
    "git submodule -q update --init --recursive\n"
    "git rev-parse HEAD | tr -d '\\n' >../commit; git log -1 --format='%H %s'\n"
    "find . -name .git -prune -exec rm -rf {} +\n";

static const Bothy__V1__Source *source_of(const struct job *job) { return job->order->build->source; }

/* "HOST:PORT", in the pool; or "". */
static char *rule_for_url(struct pool *pool, const char *url) {
    CURLU *parsed = curl_url();
    char *host = NULL, *port = NULL;
    bool is_whole = curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
                    curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                    curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK;
    char *rule = is_whole ? pool_keep(pool, mem_printf("%s:%s", host, port)) : "";
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return rule;
}

static int run_git(struct job *job, size_t index, Step *step, struct map *outputs, struct err *err) {
    const Bothy__V1__Source *source = source_of(job);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__EgressPolicy egress = BOTHY__V1__EGRESS_POLICY__INIT;
    char *rule = rule_for_url(&pool, source->git_url), *secret = source->git_secret;
    egress.n_allow = 1;
    egress.allow = &rule;
    egress.n_secrets = secret[0] != '\0';
    egress.secrets = &secret;
    SandboxRequest *request = sandbox_request(job, &pool, "default", NULL);
    request_set_strings(&pool, request, "argv",
                        (const char *[]){ "sh", "-ec", fetch_script, "git", source->git_url,
                                          source->git_ref[0] ? source->git_ref : "HEAD", NULL });
    request_set_strings(&pool, request, "outputs", (const char *[]){ "source", "commit", NULL });
    request->egress = &egress;
    request->timeout = request_duration(&pool, GIT_TIMEOUT_MS);
    struct sandbox_run run = { request, NULL, index, outputs };
    if (sandbox_run(job, &run, err) < 0) return -1;
    step->sandbox_id = (char *)run.sandbox_id;
    return step_take_exit(job, index, step, run.exited, err);
}

static int fetch_git(struct job *job, struct map *files, struct err *err) {
    Step step = BOTHY__V1__STEP__INIT;
    scoped(map_drop) struct map outputs = { 0 };
    scoped(buf_free) struct buf commit = { 0 };
    int index = api_begin_step(job, &step, "fetch source", err);
    if (index < 0) return -1;
    int rc =
        run_git(job, (size_t)index, &step, &outputs, err) < 0 ? -1 : files_read(&outputs, "commit", 64, &commit, err);
    if (api_end_step(job, (size_t)index, &step, rc < 0 ? err : NULL, err) < 0)
        return err_wrap(err, "cannot fetch %.200s", source_of(job)->git_url);
    job->build.git_commit = job_text(job, buf_cstr(&commit));
    text_make_printable(job->build.git_commit);
    return files_graft(files, "", &outputs, "source", err);
}

/* From a workspace rather than a sandbox, since the image may have no program to run. */
static int fetch_from_image(struct job *job, const char *digest, const char *directory, struct map *files,
                            struct err *err) {
    scoped(pool_free) struct pool pool = { 0 };
    scoped(map_drop) struct map whole = { 0 };
    WorkspaceRequest *request = workspace_request(job, &pool, digest, NULL);
    const char *id = workspace_create(job, request, "build", err);
    if (!id) return -1;
    int rc = workspace_download(job, id, directory, &whole, err);
    if (rc < 0 && err->reason != ERR_FILE_NOT_FOUND) return -1;
    return workspace_tell(job, METHOD_WORKSPACE_DELETE, id, err) < 0 ? -1
                                                                     : files_graft(files, "", &whole, directory, err);
}

/* The snapshot holds only the changes to the image, and nothing of the workspace's runs to read it. */
static int fetch_snapshot(struct job *job, struct map *files, struct err *err) {
    const Bothy__V1__Source *source = source_of(job);
    scoped(pool_free) struct pool pool = { 0 };
    struct image image;
    if (image_of_workspace(job, source->workspace, &image, err) < 0) return -1;
    scoped(drop_mem) char *directory =
        text_to_os(oci_join_path(&pool, image.manifest->config->workdir, source->directory) + 1);
    if (!*directory)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the workspace's root cannot be a source; give a `directory`");
    scoped(spool_discard) struct spool spool = { job->stash };
    scoped(filler_close) struct filler filler = { files, { job->stash } };
    struct content archive;
    if (workspace_export(job, source->workspace, source->snapshot, &spool, &archive, err) < 0 ||
        fetch_from_image(job, image.digest, directory, files, err) < 0 ||
        untar_changes(&archive, directory, &filler, err) < 0)
        return -1;
    files_remove(files, ".git");
    return files->count ? 0 : err_set(err, ERR_FILE_NOT_FOUND, 0, "the workspace has no files in /%.200s", directory);
}

static int narrow(const char *directory, struct map *files, struct err *err) {
    scoped(drop_mem) char *bytes = text_to_os(directory), *path = NULL;
    const struct entry *entry = files_resolve(files, bytes, &path);
    if (!entry || entry->type != FILE_TYPE(DIRECTORY))
        return err_set(err, ERR_FILE_NOT_FOUND, 0, "the source has no directory %.200s", directory);
    if (!*path) return 0;
    scoped(map_drop) struct map whole = *files;
    *files = (struct map){ 0 };
    return files_graft(files, "", &whole, path, err);
}

static int keep(struct job *job, const struct map *files, struct err *err) {
    scoped(spool_discard) struct spool spool = { job->stash };
    if (files_write_tar(files, &spool, err) < 0) return -1;
    struct content tar = spool_finish(&spool);
    if (api_put_blob(job, &tar, err) < 0) return -1;
    job->build.source_digest = job_text(job, tar.digest);
    return 0;
}

int source_fetch(struct job *job, struct map *files, struct err *err) {
    const Bothy__V1__Source *source = source_of(job);
    if (source->blob_digest[0]) job->build.source_digest = source->blob_digest;
    bool is_kept = job->build.source_digest[0];
    if (is_kept && api_get_tar(job, job->build.source_digest, files, err) < 0)
        return err_wrap(err, "cannot read the source");
    if (!is_kept && (source->git_url[0] ? fetch_git : fetch_snapshot)(job, files, err) < 0) return -1;
    if ((source->blob_digest[0] || (!is_kept && source->git_url[0])) && narrow(source->directory, files, err) < 0)
        return -1;
    return is_kept ? 0 : keep(job, files, err);
}
