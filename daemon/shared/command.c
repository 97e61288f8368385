// SPDX-License-Identifier: MIT
/* Lists the commands, and carries out what they have in common. */
#include "daemon/shared/command.h"

#include "lib/base/clock.h"
#include "lib/base/lock.h"
#include "lib/base/text.h"
#include "lib/sync/run.h"

#define PROGRESS_US (200 * TM_MILLISECOND)

const struct command commands[] = {
    {"status",
     {0},
     " watch ",
     TAKES_STREAM,
     command_status,
     "[STREAM] [--watch]",
     "a verdict, then a row for each stream"},
    {"state",
     {0},
     "",
     TAKES_STREAM,
     command_state,
     "[STREAM]",
     "watermark, key and size of the state"},
    {"state set",
     {"value"},
     "",
     NEEDS_STREAM,
     command_state_set,
     "STREAM VALUE",
     "skip forward, or send again from a watermark"},
    {"state clear",
     {0},
     "",
     NEEDS_STREAM,
     command_state_clear,
     "STREAM",
     "forget everything; all rows are sent again"},
    {"run",
     {0},
     " sweep wait ",
     TAKES_STREAM | NEEDS_DAEMON | CONNECTS,
     command_run,
     "[STREAM] [--sweep] [--wait]",
     "poll now"},
    {"pause",
     {0},
     "",
     TAKES_STREAM | NEEDS_DAEMON,
     command_pause,
     "[STREAM]",
     "stop polling, across restarts too"},
    {"resume",
     {0},
     "",
     TAKES_STREAM | NEEDS_DAEMON,
     command_resume,
     "[STREAM]",
     "go on after a pause or a stop"},
    {"confirm",
     {0},
     "",
     NEEDS_STREAM,
     command_confirm,
     "STREAM",
     "allow, once, the change at which a stream stopped"},
    {"reload", {0}, "", NEEDS_DAEMON, command_reload, "", "read the configuration again"},
    {"check",
     {0},
     "",
     TAKES_STREAM | CONNECTS,
     command_check,
     "[STREAM]",
     "connect, and report privileges, indexes and lossy columns"},
    {"tables",
     {"connection"},
     "",
     CONNECTS,
     command_tables,
     "CONNECTION",
     "tables, with the key and watermark that would be used"},
    {"init",
     {"source", "target"},
     "",
     0,
     NULL,
     "SOURCE_URL TARGET_URL",
     "print a configuration for these databases"},
    {"preview",
     {0},
     " sql ",
     NEEDS_STREAM | CONNECTS,
     command_preview,
     "STREAM [--sql]",
     "the next rows as mapped, or the statements"},
    {"backfill",
     {0},
     " from to through column replace ",
     NEEDS_STREAM | CONNECTS,
     command_backfill,
     "STREAM --from A --to B|--through B [--column NAME] [--replace]",
     "send a range of rows again"},
    {"verify",
     {0},
     " repair ",
     TAKES_STREAM | CONNECTS,
     command_verify,
     "[STREAM] [--repair]",
     "compare source and target row by row"},
    {"history", {0}, "", TAKES_STREAM, command_history, "[STREAM]", "recent runs"},
    {"rejects",
     {0},
     "",
     TAKES_STREAM,
     command_rejects,
     "[STREAM]",
     "rows set aside, with the reason"},
    {"rejects retry",
     {0},
     "",
     NEEDS_STREAM | CONNECTS,
     command_rejects_retry,
     "STREAM",
     "try those rows again"},
    {"rejects drop", {0}, "", NEEDS_STREAM, command_rejects_drop, "STREAM", "give those rows up"},
    {0},
};

const struct command *command_find(const char *name)
{
    for (const struct command *command = commands; name && command->name; command++)
        if (g_str_equal(command->name, name))
            return command;
    return NULL;
}

json_t *command_failure(enum exit_code exit, const struct tm_error *error)
{
    return json_pack("{si ss ss*}", "exit", (int)exit, "error", error->message, "hint",
                     error->hint[0] ? error->hint : NULL);
}

const char *call_text(const struct call *call, const char *name)
{
    return tm_json_string(call->request, name);
}

bool call_flag(const struct call *call, const char *name)
{
    return tm_json_flag(call->request, name);
}

bool call_confirm(struct call *call, const char *format, ...)
{
    va_list args;

    if (call_flag(call, "yes"))
        return true;
    va_start(args, format);
    call->question = g_strdup_vprintf(format, args);
    va_end(args);
    return false;
}

bool call_watch(struct call *call, struct tm_stream *stream)
{
    TM_LOCKED(&call->mutex);

    call->active = stream;
    return !call->abandoned;
}

json_t *call_add_row(struct call *call, const struct tm_member *member)
{
    json_auto_t *status = tm_fleet_status(call->fleet, member);
    json_t *row = json_object();

    for (const char *const *key = (const char *const[]){"stream", "job", "table", "target", NULL};
         *key; key++)
        json_object_set(row, *key, json_object_get(status, *key));
    if (!json_object_get(call->result, "streams"))
        json_object_set_new(call->result, "streams", json_array());
    json_array_append_new(json_object_get(call->result, "streams"), row);
    return row;
}

void call_row_failed(struct call *call, json_t *row, const struct tm_error *error)
{
    json_object_set_new(row, "error", json_string(error->message));
    json_object_set_new(row, "hint", error->hint[0] ? json_string(error->hint) : json_null());
    call->exit = MAX(call->exit, EXIT_TROUBLE);
}

enum tm_status call_on_stream(struct call *call, struct tm_member *member, json_t *row,
                              bool connections, const char *action, stream_fn *work)
{
    struct tm_stream *stream = NULL;
    struct tm_error error;
    enum tm_status status = tm_fleet_claim(call->fleet, member, connections, &stream, &error);

    if (status == TM_OK) {
        struct tm_run run = tm_run_begin(stream);

        status = call_watch(call, stream) ? work(call, &run, row, &error)
                                          : tm_fail(&error, TM_CANCELLED, "interrupted");
        status = tm_run_end(&run, status, &error);
        call_watch(call, NULL);
        tm_fleet_release(call->fleet, member, action, &run.counts, status == TM_OK ? NULL : &error);
    }
    if (status != TM_OK)
        call_row_failed(call, row, &error);
    return status;
}

enum tm_status call_each(struct call *call, bool connections, const char *action, stream_fn *work)
{
    for (unsigned i = 0; i < call->members->len; i++)
        call_on_stream(call, call->members->pdata[i], call_add_row(call, call->members->pdata[i]),
                       connections, action, work);
    return TM_OK;
}

static enum tm_status select_streams(struct call *call, const struct command *command,
                                     struct tm_error *error)
{
    const char *pattern = call_text(call, "stream");

    call->members = tm_fleet_select(call->fleet, pattern);

    /* Before the first run, nothing is stored that says which streams there are. */
    const bool unknown = (command->flags & NEEDS_STREAM) &&
                         (call->members->len == 0 || !tm_member_stream(call->members->pdata[0]));

    if (unknown ||
        ((command->flags & CONNECTS) && (command->flags & (TAKES_STREAM | NEEDS_STREAM)))) {
        tm_fleet_discover(call->fleet);
        g_ptr_array_unref(call->members);
        call->members = tm_fleet_select(call->fleet, pattern);
    }
    if (!pattern || call->members->len > 0)
        return TM_OK;
    call->exit = EXIT_USAGE;
    tm_fail(error, TM_FAILED, "no stream matches \"%s\"", pattern);
    return tm_hint(
        error, "\"tidemarkctl status\" lists them; give a job, a table, or job/table@connection");
}

struct execution {
    struct call call;
    const struct command *command;
    enum tm_status status;
    struct tm_error error;
    bool done;
    pthread_cond_t ended;
};

static void *execute(void *argument)
{
    struct execution *execution = argument;

    execution->status = select_streams(&execution->call, execution->command, &execution->error);
    if (execution->status == TM_OK)
        execution->status = execution->command->run(&execution->call, &execution->error);

    TM_LOCKED(&execution->call.mutex);

    execution->done = true;
    pthread_cond_signal(&execution->ended);
    return NULL;
}

static void attend(struct execution *execution, progress_fn *progress, void *context)
{
    struct call *call = &execution->call;
    TM_LOCKED(&call->mutex);

    while (!execution->done) {
        tm_wait_for(&execution->ended, &call->mutex, PROGRESS_US);

        const int64_t rows = call->active ? call->active->progress_rows : 0;
        const int64_t total = call->active ? call->active->progress_total : 0;

        call->abandoned = call->abandoned || (!execution->done && !progress(context, rows, total));
        /* A client that merely waits for a run does not take it down when it leaves. */
        if (call->abandoned && call->active && !(execution->command->flags & NEEDS_DAEMON))
            call->active->ending = TM_ABORT;
    }
}

static bool is_complete(const struct command *command, const json_t *request)
{
    for (size_t i = 0; i < G_N_ELEMENTS(command->arguments); i++)
        if (command->arguments[i] && !tm_json_string(request, command->arguments[i]))
            return false;
    return command->run && (!(command->flags & NEEDS_STREAM) || tm_json_string(request, "stream"));
}

json_t *command_execute(const struct host *host, const json_t *request, progress_fn *progress,
                        void *context)
{
    struct execution execution = {
        .call = {host, host->fleet, request, .result = json_object(),
                 .mutex = PTHREAD_MUTEX_INITIALIZER},
        .command = command_find(tm_json_string(request, "command")),
        .ended = PTHREAD_COND_INITIALIZER,
    };
    struct call *call = &execution.call;
    json_auto_t *result = call->result;
    pthread_t thread;

    if (!execution.command || !is_complete(execution.command, request)) {
        tm_fail(&execution.error, TM_FAILED, "the request is not one that this version knows");
        return command_failure(EXIT_USAGE, &execution.error);
    }
    if ((execution.command->flags & CONNECTS) &&
        pthread_create(&thread, NULL, execute, &execution) == 0) {
        attend(&execution, progress, context);
        pthread_join(thread, NULL);
    } else {
        execute(&execution);
    }
    g_ptr_array_unref(call->members);

    g_autofree char *question = call->question;

    if (execution.status != TM_OK)
        return command_failure(MAX(call->exit, EXIT_TROUBLE), &execution.error);
    if (question)
        return json_pack("{si so}", "exit", EXIT_USAGE, "confirm", tm_json_text(question));
    return json_pack("{si sO}", "exit", (int)call->exit, "result", result);
}
