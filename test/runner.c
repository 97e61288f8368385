// SPDX-License-Identifier: MIT
/* Runs the named test programs, a few at a time, on shared servers, and adds up their results. */
#include "test/support/internal.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define MEMORY_FOLDER "/dev/shm"
#define MEMORY_NEEDED (UINT64_C(6) << 30)

struct program {
    const char *path;
    char *output;
    pid_t pid;
    int64_t began_us;
};

/* Tests commit all the time, which costs least in memory. */
static const char *temporary_parent(void)
{
    struct statvfs space;

    if (!g_getenv("TMPDIR") && access(MEMORY_FOLDER, W_OK) == 0 &&
        statvfs(MEMORY_FOLDER, &space) == 0 &&
        (uint64_t)space.f_bavail * space.f_frsize >= MEMORY_NEEDED)
        return MEMORY_FOLDER;
    return g_get_tmp_dir();
}

static void start(struct program *program, const char *path, int number)
{
    *program = (struct program){
        .path = path,
        .output = g_strdup_printf("%s/output%d", keeper_folder(), number),
        .began_us = g_get_monotonic_time(),
        .pid = fork(),
    };
    g_assert(program->pid >= 0);
    if (program->pid > 0)
        return;

    const int output = open(program->output, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    /* Check passes a signal on to its whole process group. */
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execl(path, path, NULL);
    perror(path);
    _exit(127);
}

/* Takes the program's last line off its output. */
static bool take_tally(char *output, struct tally *tally)
{
    g_autoptr(GRegex) pattern =
        g_regex_new("(\\d+) passed, (\\d+) failed, (\\d+) skipped\n$", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    int *const counts[] = {&tally->passed, &tally->failed, &tally->skipped};
    int at = 0;

    if (!g_regex_match(pattern, output, 0, &match))
        return false;
    for (int i = 3; i >= 0; i--) {
        g_match_info_fetch_pos(match, i, &at, NULL);
        if (i > 0)
            *counts[i - 1] = (int)strtol(output + at, NULL, 10);
    }
    output[at] = '\0';
    return true;
}

static void report(struct program *program, int status, struct tally *total)
{
    g_autofree char *output = NULL;
    struct tally tally = {0};

    if (!g_file_get_contents(program->output, &output, NULL, NULL))
        output = g_strdup("");
    if (!take_tally(output, &tally) || (status != 0 && tally.failed == 0))
        tally.failed++;
    printf("%-4s %s (%d tests, %.1f s)\n%s", tally.failed ? "FAIL" : "ok", program->path,
           tally.passed + tally.failed + tally.skipped,
           (double)(g_get_monotonic_time() - program->began_us) / G_USEC_PER_SEC, output);
    total->passed += tally.passed;
    total->failed += tally.failed;
    total->skipped += tally.skipped;
    g_clear_pointer(&program->output, g_free);
    program->pid = 0;
}

int main(int argc, char **argv)
{
    const int at_once = g_get_num_processors() > 2 ? 3 : 2;
    g_autofree struct program *programs = g_new0(struct program, (size_t)argc);
    struct tally total = {0};

    setvbuf(stdout, NULL, _IOLBF, 0);
    umask(022);
    keeper_start(temporary_parent());
    for (int next = 1, running = 0; next < argc || running > 0;) {
        int status = 0;

        for (; next < argc && running < at_once; next++, running++)
            start(&programs[next], argv[next], next);
        const pid_t ended = wait(&status);
        for (int i = 1; i < next; i++)
            if (programs[i].pid == ended) {
                report(&programs[i], status, &total);
                running--;
            }
    }
    keeper_stop();
    printf(TALLY_FORMAT, total.passed, total.failed, total.skipped);
    return total.failed > 0 || total.passed + total.skipped == 0;
}
