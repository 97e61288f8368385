// SPDX-License-Identifier: MIT
/* Each engine's types, with values for them as SQL, separated by "|".
 *
 * A usual value must reach every target. An edge may be set aside, but not between like engines.
 * ?integer, ?decimal, ?float, ?stamp, ?text and ?bytes stand for random values, and ?long for text
 * of 70,000 letters. */
#pragma once

#include "test/support/harness.h"

struct sample {
    const char *type, *usual, *edges;
};

#define WORDS "''|' '|'a '|'NULL'|'it''s \"so\"'|'007'|'1e3'|'\u00e9\u65e5\U0001F600'|?text|?text"
#define BIG_INTEGERS "0|9007199254740993|9223372036854775807|-9223372036854775807 - 1|?integer"
#define DOUBLES "0|0.1e0|0.30000000000000004e0|1.7976931348623157e308|-1e-300|1e22|?float|?float"
#define DATES "'2024-02-29'|'1969-12-31'|'1582-10-10'|'1000-01-01'|'9999-12-31'"
#define STAMPS                                                                                     \
    "'2024-03-31 02:20:00'|'1969-12-31 23:59:59.999999'|'9999-12-31 23:59:59.999999'|"             \
    "'2000-01-01 00:00:00'|?stamp"
#define TIMES "'00:00:00'|'23:59:59.999999'|'08:00:00.5'"
#define DOCUMENTS                                                                                  \
    "'null'|'{}'|'1.5'|'\"\u00e9\"'|'{\"a\": [1, true, \"x\"], \"big\": 9007199254740993}'"

static const struct sample postgres_samples[] = {
    {"boolean", "true|false", NULL},
    {"smallint", "-32768|32767", NULL},
    {"integer", "-2147483648|2147483647|0", NULL},
    {"bigint", BIG_INTEGERS, NULL},
    {"numeric(12,2)", "0|-0.01|9999999999.99|100|?decimal", "'NaN'"},
    {"numeric(18)", "999999999999999999|-1", NULL},
    {"numeric(38,10)", "1234567890123456789012345678.0123456789|-1e-10|?decimal", NULL},
    {"numeric(100,50)", "1.5|0", "1e49 + 1e-50"},
    {"numeric(3,-2)", "12300|0", NULL},
    {"numeric(2,5)", "0.00012", NULL},
    {"numeric", "0|1.10|0.000000000000000000007|1e20|?decimal",
     "1e-40|123456789012345678901234567890123456.5|1e400|'NaN'|'-Infinity'"},
    {"real", "0.1|16777215|101.234567|3.4028235e38|1.1754944e-38", "'NaN'|'Infinity'|'-0'|1e-45"},
    {"double precision", DOUBLES, "'NaN'|'-Infinity'|'-0'|5e-324"},
    {"text", WORDS "|?long|E'\\\\N'|E'\\\\.\\n\\t\\r'", NULL},
    {"varchar(20)", WORDS "|repeat('\U0001F600', 20)", NULL},
    {"char(3)", "''|'a'|'\u00e9\u00e9\u00e9'", NULL},
    {"bytea", "''|'\\x00ff00'|'\\x5c4e'|?bytes", NULL},
    {"date", DATES, "'0001-01-01'|'0200-06-01 BC'|'12024-06-01'|'5874897-12-31'|'infinity'"},
    {"timestamp", STAMPS, "'0001-01-01'|'4713-01-01 BC'|'294276-12-31 23:59:59'|'-infinity'"},
    {"timestamp(0)", "'2024-10-27 02:50:00'", NULL},
    {"timestamptz", STAMPS "|'2024-04-02 08:00:00+05:45'", "'0200-06-01 BC'|'infinity'"},
    {"time", TIMES "|'24:00:00'", NULL},
    {"timetz", "'08:00:00+05:45'|'23:59:59.999999-12'", NULL},
    {"interval", "'0'|'1 year -2 days 00:00:00.000001'|'-100000 hours'", NULL},
    {"uuid", "'00112233-4455-4677-8899-aabbccddeeff'|'ffffffff-ffff-ffff-ffff-ffffffffffff'", NULL},
    {"json", DOCUMENTS, NULL},
    {"jsonb", DOCUMENTS, "'1e400'"},
    {"integer[]", "'{}'|'{{1,2},{3,NULL}}'|'[0:1]={1,2}'", NULL},
    {"text[]", "ARRAY['a,b', '\"', 'NULL', NULL, '']", NULL},
    {"inet", "'192.0.2.1'|'2001:db8::/32'", NULL},
    {"point", "'(0.1,-1e300)'", NULL},
    {"int4range", "'empty'|'[1,)'", NULL},
    {"bit varying(12)", "B''|B'000000000110'", NULL},
    {"xml", "'<a b=\"\u00e9\"/>'|'text'", NULL},
    {0},
};

static const struct sample mysql_samples[] = {
    {"tinyint(1)", "0|1|7|-128", NULL},
    {"tinyint unsigned", "0|255", NULL},
    {"smallint unsigned", "65535", NULL},
    {"mediumint", "-8388608|8388607", NULL},
    {"int unsigned", "4294967295|0", NULL},
    {"int(5) zerofill", "42|0", NULL},
    {"bigint", BIG_INTEGERS, NULL},
    {"bigint unsigned", "0|9223372036854775808|18446744073709551615", NULL},
    {"year", "1901|2155|0", NULL},
    {"decimal(12,2)", "0|-0.01|9999999999.99|100|?decimal", NULL},
    {"decimal(65,30)",
     "99999999999999999999999999999999999.999999999999999999999999999999|?decimal", NULL},
    {"float", "0.1|16777215|101.234567|3.402823e38|1.1754944e-38", NULL},
    {"double", DOUBLES, "5e-324"},
    {"varchar(20) CHARACTER SET utf8mb4", WORDS "|repeat('\U0001F600', 20)", "x'610062'"},
    {"varchar(9) CHARACTER SET latin1", "'\u00e9\u20ac'|x'81ff'", NULL},
    {"varchar(9) CHARACTER SET sjis", "'\u65e5\u8868'", NULL},
    {"varchar(9) CHARACTER SET utf16", "'\U0001F600'|'a'", NULL},
    {"char(3) CHARACTER SET utf8mb4", "''|'a'|'\u00e9\u00e9\u00e9'", NULL},
    {"mediumtext CHARACTER SET utf8mb4", WORDS "|?long|x'5c4e'|x'5c2e0a090d1a'", "x'00'"},
    {"binary(4)", "''|x'ff'|x'20202020'", NULL},
    {"varbinary(40)", "''|x'00ff00'|x'5c4e'|?bytes", NULL},
    {"longblob", "''|?long|?bytes", NULL},
    {"enum('up', 'down, (slow)', '1')", "'up'|'down, (slow)'|3", NULL},
    {"set('r', 'w')", "''|'r,w'", NULL},
    {"date", DATES "|'0006-07-08'|'0000-00-00'", "'2018-00-00'|'2018-02-00'"},
    {"datetime(6)", STAMPS "|'0000-00-00 00:00:00'", "'2018-00-00 08:00:00.5'"},
    {"datetime", "'2024-10-27 02:50:00'", NULL},
    {"timestamp(3) NULL", "'1970-01-01 00:00:01'|'2038-01-19 03:14:07.999'|0", NULL},
    {"time(6)", TIMES, "'838:59:59'|'-838:59:59'|'-00:00:00.000001'"},
    {"json", DOCUMENTS, NULL},
    {0},
};

static const struct sample sqlite_samples[] = {
    {"BOOLEAN", "0|1", "7|'maybe'"},
    {"INTEGER", BIG_INTEGERS, "'n/a'|1.5|1e30|''"},
    {"TINYINT", "5000000000|-1", NULL},
    {"NUMERIC(10,2)", "0|0.99|0.1 + 0.2|123456789012.345|?integer|?decimal", "1e300|1e-300|'n/a'"},
    {"DECIMAL_TEXT", "'1.10'|'12345678901234567890.123456789'", "'n/a'"},
    {"REAL", DOUBLES, "9e999|-9e999|5e-324|'n/a'"},
    {"TEXT", WORDS "|?long|char(92, 78)|char(92, 46, 10, 9, 13, 26)",
     "char(97, 0, 98)|CAST(x'ff' AS TEXT)"},
    {"VARCHAR(2)", WORDS, NULL},
    {"BLOB", "x''|x'00ff00'|x'5c4e'|'words'|?bytes", NULL},
    {"DATE", DATES, "'0001-01-01'|'2023-02-29'|'2024-04-02 08:00:00'|20240402|''"},
    {"DATETIME", STAMPS "|'2024-04-02'|'2024-04-02T08:00:00.120Z'",
     "1712044800|'2024-04-02 08:00:00.1234567'|'3/8/2018 10:00'|'0001-01-01 00:00:00'"},
    {"TIME", TIMES, "'25:00:00'|'noon'"},
    {"JSON", "'null'|'{\"b\":1,  \"a\":2}'|'{not json'", NULL},
    {"", WORDS "|?integer", NULL},
    {0},
};

static const struct sample *const samples[ENGINES] = {postgres_samples, mysql_samples,
                                                      sqlite_samples};
