// SPDX-License-Identifier: MIT
/* Configures and runs tidemarkd and tidemarkctl. */
#include "test/support/internal.h"

void configure(const char *source_url, const char *target_url, const char *rest, ...)
{
    FORMATTED(text, rest);
    write_file("tidemark.conf",
               "state_dir = \"state\";\n"
               "connections = { src = { url = \"%s\"; }; dst = { url = \"%s\"; }; };\n%s\n",
               source_url, target_url, text);
}

void configure_job(const struct db *source, const struct db *target, const char *job_keys,
                   const char *target_keys)
{
    configure(source->url, target->url,
              "jobs = ( { source = \"src\"; table = \"t\"; %s\n"
              "           targets = ( { connection = \"dst\"; %s } ); } );",
              job_keys ?: "", target_keys ?: "");
}

static struct outcome once(const char *options, int status)
{
    const struct outcome outcome = run("tidemarkd -c tidemark.conf %s", options);

    require(outcome.status == status, "tidemarkd %s exited with %d, not %d:\n%.3000s", options,
            outcome.status, status, outcome.out);
    return outcome;
}

struct outcome sync_once(int status)
{
    return once("--once", status);
}

struct outcome sweep_once(int status)
{
    return once("--once --sweep", status);
}

struct outcome ctl(const char *arguments, ...)
{
    FORMATTED(text, arguments);
    return run("tidemarkctl -c tidemark.conf %s", text);
}

static void release_json(void *json)
{
    json_decref(json);
}

json_t *ctl_json(const char *arguments, ...)
{
    FORMATTED(text, arguments);
    const struct outcome outcome = ctl("%s --json", text);
    json_error_t error;
    json_t *json = json_loads(outcome.out, JSON_ALLOW_NUL, &error);

    require(json, "tidemarkctl %s gave no JSON (%s):\n%.3000s%.3000s", text, error.text,
            outcome.out, outcome.err);
    return test_own(json, release_json);
}

static const json_t *status_field(const char *stream, const char *field)
{
    const json_t *streams = json_object_get(ctl_json("status %s", stream), "streams");
    const json_t *value = json_object_get(json_array_get(streams, 0), field);

    require(value, "status %s shows no %s", stream, field);
    return value;
}

int64_t status_number(const char *stream, const char *field)
{
    const json_t *value = status_field(stream, field);

    require(json_is_number(value) || json_is_null(value), "%s is not a number", field);
    return json_is_real(value) ? (int64_t)json_real_value(value) : json_integer_value(value);
}

const char *status_text(const char *stream, const char *field)
{
    const json_t *value = status_field(stream, field);

    require(json_is_string(value) || json_is_null(value), "%s is not a string", field);
    return json_string_value(value);
}

struct process *daemon_start(void)
{
    struct process *daemon = process_start("tidemarkd -c tidemark.conf");

    wait_until(process_ended(daemon) || ctl("status").status <= 1);
    require(!process_ended(daemon), "tidemarkd ended at once, with %d", process_stop(daemon, 0));
    return daemon;
}
