// SPDX-License-Identifier: MIT
/* Stands between Check and a test. Check runs no teardown after a failure or a timeout, so this
 * process clears up, shows the logs, and then ends as the test did. */
#include "test/support/internal.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define TAIL_BYTES 2500
#define REPORT_BYTES 8000
#define LOGS_SHOWN 3

struct estate *test_estate;
char test_folder[256];

static void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    g_assert(memory != MAP_FAILED);
    return memory;
}

struct tally *test_tally(void)
{
    static struct tally *tally;

    if (!tally)
        tally = shared_memory(sizeof *tally);
    return tally;
}

static void find_logs(const char *pattern, glob_t *found)
{
    *found = (glob_t){0};
    glob(format("%s/logs/%s", test_folder, pattern), 0, NULL, found);
}

/* UBSan beside ASan writes to the standard error whatever it is told, so every log is searched. */
static bool show_sanitizer_reports(void)
{
    bool any = false;
    glob_t logs;

    find_logs("*", &logs);
    for (size_t i = 0; i < logs.gl_pathc; i++) {
        const char *text = read_file(logs.gl_pathv[i]);
        const char *report = strstr(text, ": runtime error: ") ?: strstr(text, "Sanitizer: ");

        if (!report)
            continue;
        while (report > text && report[-1] != '\n')
            report--;
        printf("--- failure %d: a sanitizer's report\n%.*s\n", test_tally()->failed + 1,
               REPORT_BYTES, report);
        any = true;
    }
    globfree(&logs);
    return any;
}

static void show_last_logs(const char *pattern)
{
    int shown = 0;
    glob_t logs;

    find_logs(pattern, &logs);
    for (size_t i = logs.gl_pathc; i-- > 0 && shown < LOGS_SHOWN;) {
        const char *text = read_file(logs.gl_pathv[i]);
        const size_t size = strlen(text);

        if (size == 0)
            continue;
        printf("--- failure %d (", test_tally()->failed + 1);
        for (int d = 0; d < MIN(test_estate->database_count, 4); d++)
            printf("%s%s", d > 0 ? ", " : "", test_engines[test_estate->databases[d].engine]->name);
        printf("): the end of %s\n%s", strrchr(logs.gl_pathv[i], '/') + 1,
               text + size - MIN(size, TAIL_BYTES));
        shown++;
    }
    globfree(&logs);
}

static _Noreturn void end_as(int status)
{
    if (WIFSIGNALED(status)) {
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    _exit(WEXITSTATUS(status));
}

void supervise(void)
{
    const pid_t group = getpid();
    int status = 0;

    test_estate = shared_memory(sizeof *test_estate);
    g_snprintf(test_folder, sizeof test_folder, "%s/%d", keeper_folder(), group);
    require(g_mkdir_with_parents(test_folder, 0755) == 0, "cannot make %s", test_folder);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const pid_t test = fork();
    require(test >= 0, "cannot fork");
    if (test == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return;
    }

    /* Check ends a test by killing its process group, so step out of that. */
    setpgid(0, getpgid(getppid()));
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    TEMP_FAILURE_RETRY(waitpid(test, &status, 0));
    killpg(group, SIGKILL);

    const bool reported = show_sanitizer_reports();
    if (status != 0)
        show_last_logs("*tidemarkd*.log");
    test_tally()->failed += status != 0 || reported;
    databases_clear();
    remove_tree(test_folder);
    require(status != 0 || !reported, "a program that the test ran made a sanitizer's report");
    test_tally()->skipped += status == 0 && test_estate->skipped;
    end_as(status);
}
