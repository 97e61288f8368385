// SPDX-License-Identifier: MIT
/* Runs programs, with their output in the test's logs. */
#include "test/support/internal.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#define SANITIZER_STATUS 97
#define GRACE_US (INT64_C(20) * G_USEC_PER_SEC)

struct child {
    struct process process;
    const char *command;
    bool reaped;
    int status;
    struct child *older;
};

static _Atomic(struct child *) newest;

static const char *new_log(const char *command, const char *ending)
{
    static atomic_int made;

    return format("%s/logs/%06d-%s.%s", test_folder, ++made,
                  strstr(command, "tidemarkd") ? "tidemarkd" : "program", ending);
}

static int open_log(const char *path)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);

    require(file >= 0, "cannot make %s", path);
    return file;
}

/* The harness ignores SIGPIPE, and a program must not inherit that. */
static void restore_signals(void *unused G_GNUC_UNUSED)
{
    signal(SIGPIPE, SIG_DFL);
}

/* With no `out_path`, both outputs go to the log. */
static struct child *spawn(const char *command, const char *out_path)
{
    struct child *child = test_own(g_new0(struct child, 1), g_free);
    g_auto(GStrv) words = NULL;
    GError *error = NULL;

    child->command = command;
    child->process.log = new_log(command, "log");
    const int err = open_log(child->process.log), out = open_log(out_path ?: child->process.log);
    require(g_shell_parse_argv(command, NULL, &words, &error) &&
                g_spawn_async_with_fds(
                    NULL, words, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD,
                    restore_signals, NULL, &child->process.pid, -1, out, err, &error),
            "%.1000s: %s", command, error->message);
    close(out);
    close(err);
    child->older = atomic_exchange(&newest, child);
    return child;
}

struct process *process_start(const char *command, ...)
{
    FORMATTED(line, command);
    return &spawn(line, NULL)->process;
}

bool process_ended(const struct process *process)
{
    siginfo_t info = {0};

    return ((const struct child *)process)->reaped ||
           waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           info.si_pid != 0;
}

int process_stop(struct process *process, int signal)
{
    struct child *child = (struct child *)process;
    int status = 0;

    if (child->reaped)
        return child->status;
    if (signal != 0)
        kill(process->pid, signal);
    TEMP_FAILURE_RETRY(waitpid(process->pid, &status, 0));
    child->reaped = true;
    child->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    require(child->status != SANITIZER_STATUS, "a sanitizer ended %.1000s", child->command);
    return child->status;
}

/* Gently at first, so that a daemon's leaks are found. */
void processes_stop(void)
{
    for (struct child *child = newest; child; child = child->older) {
        const int64_t began_us = g_get_monotonic_time();

        if (child->reaped)
            continue;
        if (!process_ended(&child->process)) {
            kill(child->process.pid, SIGTERM);
            kill(child->process.pid, SIGCONT);
        }
        while (!process_ended(&child->process) && g_get_monotonic_time() - began_us < GRACE_US)
            wait_step(began_us, "a process ends");
        const int status = process_stop(&child->process, SIGKILL);
        require(status != 128 + SIGSEGV && status != 128 + SIGABRT && status != 128 + SIGBUS,
                "%.1000s crashed with signal %d", child->command, status - 128);
    }
}

struct outcome run(const char *command, ...)
{
    FORMATTED(line, command);
    const char *out_path = new_log(line, "out");
    struct process *process = &spawn(line, out_path)->process;
    const int status = process_stop(process, 0);

    return (struct outcome){status, read_file(out_path), read_file(process->log)};
}

const char *run_ok(const char *command, ...)
{
    FORMATTED(line, command);
    const struct outcome outcome = run("%s", line);

    require(outcome.status == 0, "%.1000s exited with %d:\n%.3000s%.3000s", line, outcome.status,
            outcome.out, outcome.err);
    return outcome.out;
}
