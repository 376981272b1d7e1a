/* Times one tenant's commands on a quiet node, and then beside tools/bench/noise. tools/bench/run sets both up. */
#include "common/base/mem.h"
#include "tools/bench/measure.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define PAUSE_MS 5
#define SECONDS_MAX 200 /* For each of two measurements, which the noise must outlast. */
#define SYNCING_SECONDS_MAX 20
#define TARGET_RATIO 3.0

static const char *const nothing[] = { "true", NULL };
static const char *const writes[] = { "dd", "if=/dev/zero", "of=file", "bs=4k", "count=1", "conv=notrunc", NULL };
static const char *const syncs[] = { "dd", "if=/dev/zero", "of=synced", "bs=4k", "count=1", "conv=fsync", NULL };

enum { SYNCING = 3, SERIES_COUNT };
struct scene {
    struct series series[SERIES_COUNT];
};

/* The one that syncs runs apart, so that its long waits do not thin out the others' rounds. */
static struct scene measure_scene(size_t rounds) {
    struct scene scene = { {
        { "exec of `true`", measure_command, nothing },
        { "exec that writes 4 KiB", measure_command, writes },
        { "sandbox of `true`", measure_sandbox, nothing },
        [SYNCING] = { "exec that writes and fsyncs", measure_command, syncs },
    } };
    measure_rounds(scene.series, SYNCING, rounds, PAUSE_MS, SECONDS_MAX);
    measure_rounds(&scene.series[SYNCING], 1, rounds, PAUSE_MS, SYNCING_SECONDS_MAX);
    return scene;
}

/* Returns its input and output, once it has said that it is ready; or NULL. */
static FILE *start_noise(char *const *argv, pid_t *ret_pid) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) return NULL;
    scoped(drop_fd) int ours = pair[0], theirs = pair[1];
    scoped(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) || posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, theirs, STDOUT_FILENO) ||
        posix_spawnp(ret_pid, argv[0], &actions, NULL, argv, environ))
        return NULL;
    drop_fd(&theirs);
    char line[sizeof "ready\n" - 1];
    return recv(ours, line, sizeof line, MSG_WAITALL) == sizeof line ? fdopen(take_fd(&ours), "r") : NULL;
}

/* Prints its summary, and returns whether it lasted to the end. */
static bool stop_noise(FILE *noise, pid_t pid) {
    (void)shutdown(fileno(noise), SHUT_WR);
    for (char line[256]; fgets(line, sizeof line, noise);) (void)fputs(line, stdout);
    (void)fclose(noise);
    int status;
    return waitpid(pid, &status, 0) == pid && status == 0;
}

static bool report(const struct scene *quiet, const struct scene *noisy) {
    size_t failures = measure_print("On a quiet node", quiet->series, SERIES_COUNT);
    failures += measure_print("Beside the noise", noisy->series, SERIES_COUNT);
    bool met = true;
    for (size_t i = 0; i < SERIES_COUNT; i++) {
        double ratio = measure_percentile(&noisy->series[i], 99) / measure_percentile(&quiet->series[i], 99);
        scoped(drop_mem) char *what = mem_printf("Noisy p99 over quiet: %s", quiet->series[i].name);
        if (i == SYNCING)
            printf("%s: %.2f\n", what, ratio);
        else
            met &= measure_verdict(what, ratio, TARGET_RATIO, failures) && ratio > 0;
    }
    return met;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        (void)fputs("usage: bothy-bench-neighbours ROUNDS NOISE_COMMAND...\n", stderr);
        return 2;
    }
    size_t rounds = measure_parse_rounds(argv[1]);

    /* Static, as their timings are kept to the end. */
    static struct scene quiet, noisy;
    quiet = measure_scene(rounds);
    pid_t pid;
    FILE *noise = start_noise(argv + 2, &pid);
    if (noise) noisy = measure_scene(rounds);
    printf("\n");
    if (noise && stop_noise(noise, pid)) return report(&quiet, &noisy) ? 0 : 1;
    (void)fputs("the noise did not start or did not last, so there is nothing to compare\n", stderr);
    return 2;
}
