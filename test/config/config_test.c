// SPDX-License-Identifier: MIT
/* Configurations as people save them, their mistakes, and schedules. */
#include "drivers/registry.h"
#include "lib/base/clock.h"
#include "lib/config/keys.h"
#include "test/support/scene.h"

#define CONNECTIONS "connections = { a = { url = \"sqlite:a\"; }; b = { url = \"sqlite:b\"; }; };\n"
#define JOB(keys, target)                                                                          \
    CONNECTIONS "jobs = ({ source = \"a\"; table = \"t\";\n" keys                                  \
                " targets = ({ connection = \"b\"; " target " }); });"

static const char *const spellings[] = {
    CONNECTIONS "jobs = ({ source = \"a\"; table = \"Größe\"; key = [\"id\"]; interval = \"90s\"; "
                "targets = ({ connection = \"b\"; mode = \"insert\"; max_rejects = 10; }); });",
    "\xef\xbb\xbf# é\r\n" CONNECTIONS "jobs: ({\r\nsource: [\"a\",],\r\ntable: \"Größe\",\r\nkey: "
    "\"id\",\r\ninterval: \"1.5 Minutes\",\r\n"
    "targets: [{ connection: \"b\", mode: \" INSERT\", max_rejects: \"10\", }, /* last */ "
    "],\r\n},\r\n)\r\n# no newline",
    "@include \"more/connections.conf\"\rdefaults = { interval = 90s; mode = \"insert\"; "
    "max_rejects\xc2\xa0= 010; };\r"
    "jobs = { source = \"a\"; table = \"${SIZE}\"; key = (\"id\"); targets = { connection = \"b\"; "
    "}; };",
};

START_TEST(spellings_give_the_same_settings)
{
    struct tm_error error;

    g_setenv("SIZE", "Größe", TRUE);
    g_mkdir_with_parents("more", 0700);
    write_file("more/connections.conf", "\xef\xbb\xbf" CONNECTIONS);
    write_file("tidemark.conf", "%s", spellings[_i]);

    g_autoptr(tm_config) config = tm_config_read("tidemark.conf", tm_drivers, &error);

    ck_assert_msg(config, "%s", error.message);

    const struct tm_job *job = config->jobs->pdata[0];
    const struct tm_target *target = job->targets->pdata[0];

    ck_assert_str_eq(format("%s %s %d %s %d", job->table, job->key[0],
                            (int)(job->interval_us / TM_SECOND), tm_mode_words[target->mode],
                            (int)target->max_rejects),
                     "Größe id 90 insert 10");
}
END_TEST

static const char *const mistakes[][2] = {
    {JOB("watermak = \"x\";", ""),
     "conf:3: unknown key \"watermak\"\nhint: did you mean \"watermark\"?"},
    {JOB("mode = \"insert\";", ""), "belongs in one of the job's targets"},
    {JOB("", "max_rejects = 5000000000;"), "conf:3: max_rejects: 5000000000 is not a whole number"},
    {JOB("interval = 10;", ""), "conf:3: interval: \"10\" is not a duration"},
    {JOB("interval = \"99999999999999999999d\";", ""), "is not a duration"},
    {JOB("where = “x”;", ""), "conf:3: unexpected “"},
    {JOB("where = \"x;", ""), "never ends"},
    {JOB("where = \"\xe9\";", ""), "conf:3: the text is not UTF-8"},
    {JOB("schedule = \"0 0 30 feb *\";", ""), "never comes"},
    {JOB("schedule = \"0 24 * * *\";", ""), "\"24\" is not a"},
    {JOB("timezone = \"Mars/Olympus\";", ""), "is not a time zone"},
    {JOB("after = \"t\";", ""), "would wait for itself"},
    {JOB("", "mode = \"snapshot\";"), "how often"},
    {JOB("", "mode = \"merge\";"), "is not one of: upsert, insert"},
    {JOB("", "table = \"${UNSET_NAME}\";"), "UNSET_NAME is not set"},
    {"connections = { a = { url = \"mysql://u:se#cret@h/d\"; }; };", "%23"},
    {"connections = { a = { url = \"oracle://u:secret@h/d\"; }; };", "names no engine"},
    {"\n@include \"tidemark.conf\"", "too deeply"},
};

START_TEST(a_mistake_is_named_with_its_place)
{
    write_file("tidemark.conf", "%s", mistakes[_i][0]);

    const struct outcome outcome = run("tidemarkd -c tidemark.conf --check");

    assert_exit(outcome, 2);
    assert_contains(outcome.err, mistakes[_i][1]);
    ck_assert_ptr_null(strstr(outcome.err, "cret"));
}
END_TEST

static const char *const firings[][3] = {
    {"30 2 * * *", "2027-03-27T12:00:00Z", "03-28 03:00 CEST, 03-29 02:30 CEST, 03-30 02:30 CEST"},
    {"30 2 * * *", "2027-10-30T12:00:00Z", "10-31 02:30 CEST, 11-01 02:30 CET, 11-02 02:30 CET"},
    {"30 * * * *", "2027-10-31T00:00:00Z", "10-31 02:30 CEST, 10-31 02:30 CET, 10-31 03:30 CET"},
    {"0 0 29 feb *", "2027-01-01T00:00:00Z", "02-29 00:00 CET, 02-29 00:00 CET, 02-29 00:00 CET"},
    {"0 9 13 * FRI", "2027-01-07T00:00:00Z", "01-08 09:00 CET, 01-13 09:00 CET, 01-15 09:00 CET"},
    {"*/45 23 * * sat-sun", "2027-01-01T00:00:00Z",
     "01-02 23:00 CET, 01-02 23:45 CET, 01-03 23:00 CET"},
};

START_TEST(schedules_fire_once_across_changes_of_the_clocks)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier("Europe/Berlin");
    g_autoptr(GDateTime) start = g_date_time_new_from_iso8601(firings[_i][1], NULL);
    g_autoptr(GString) seen = g_string_new(NULL);
    int64_t at_us = g_date_time_to_unix(start) * TM_SECOND;
    struct tm_error error;
    struct tm_cron cron;

    ck_assert_int_eq(tm_cron_parse(firings[_i][0], &cron, &error), TM_OK);
    for (int i = 0; i < 3; i++) {
        g_autoptr(GDateTime) utc =
            g_date_time_new_from_unix_utc((at_us = tm_cron_next(&cron, zone, at_us)) / TM_SECOND);
        g_autoptr(GDateTime) local = g_date_time_to_timezone(utc, zone);
        g_autofree char *text = g_date_time_format(local, "%m-%d %H:%M %Z");

        g_string_append_printf(seen, "%s%s", i > 0 ? ", " : "", text);
    }
    ck_assert_str_eq(seen->str, firings[_i][2]);
}
END_TEST

START_TEST(the_manuals_are_clean_and_name_every_key_and_command)
{
    const struct tm_key *const tables[] = {tm_top_keys, tm_connection_keys, tm_job_keys,
                                           tm_target_keys, tm_mapping_keys};
    g_auto(GStrv) help = g_strsplit(run_ok("tidemarkctl --help"), "\n", -1);

    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        for (const struct tm_key *key = tables[i]; key->name; key++)
            assert_contains(read_file(source_path("man/tidemark.conf.5")),
                            format("Ic %s", key->name));
    for (char **line = help; *line; line++)
        if (g_str_has_prefix(*line, "  ") && g_ascii_islower((*line)[2]))
            assert_contains(
                read_file(source_path("man/tidemarkctl.8")),
                format(".It Cm %s",
                       g_strchomp((char *)format("%.*s", (int)strspn(*line + 2, G_CSET_a_2_z " "),
                                                 *line + 2))));
    run_ok("sh -c 'mandoc -Tlint -Wwarning %s/*'", source_path("man"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("config");
    TCase *tests = test_case(suite, "config");

    tcase_add_loop_test(tests, spellings_give_the_same_settings, 0, (int)G_N_ELEMENTS(spellings));
    tcase_add_loop_test(tests, a_mistake_is_named_with_its_place, 0, (int)G_N_ELEMENTS(mistakes));
    tcase_add_loop_test(tests, schedules_fire_once_across_changes_of_the_clocks, 0,
                        (int)G_N_ELEMENTS(firings));
    tcase_add_test(tests, the_manuals_are_clean_and_name_every_key_and_command);
    return suite;
}
