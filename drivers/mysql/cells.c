// SPDX-License-Identifier: MIT
/* Decodes the values that a server sends. */
#include "drivers/mysql/cells.h"

#include <inttypes.h>

#include "drivers/mysql/types.h"
#include "lib/value/convert.h"
#include "lib/value/datetime.h"

/* The kind of the field by which a column is read. */
static enum tm_kind expected_kind(const struct tm_column *column)
{
    const enum tm_mysql_family family = tm_mysql_family(column);

    if (family == TM_MYSQL_INTEGER || family == TM_MYSQL_BIT)
        return TM_INT;
    if (family == TM_MYSQL_PLUGIN)
        return TM_TEXT;
    return tm_mysql_has_gaps(column) ? TM_BYTES : column->kind;
}

static bool is_stamp(enum tm_kind kind)
{
    return kind == TM_TIMESTAMP || kind == TM_INSTANT;
}

bool tm_mysql_slot_init(struct tm_mysql_slot *slot, const MYSQL_FIELD *field,
                        const struct tm_column *column)
{
    const enum tm_kind kind = tm_mysql_field_kind(field), expected = expected_kind(column);

    *slot = (struct tm_mysql_slot){.form = MYSQL_TYPE_STRING,
                                   .kind = column->kind,
                                   .is_unsigned = field->flags & UNSIGNED_FLAG};
    if (kind == TM_INT)
        slot->form = MYSQL_TYPE_LONGLONG;
    else if (kind == TM_FLOAT || kind == TM_TIME)
        slot->form = field->type;
    else if (tm_kind_is_calendar(kind))
        slot->form = MYSQL_TYPE_DATETIME;
    if (kind == expected)
        return field->type != MYSQL_TYPE_BIT;
    /* An expression over TIMESTAMP may be either kind of time stamp, depending on the plan. */
    return field->type == MYSQL_TYPE_NULL ||
           (is_stamp(kind) && is_stamp(expected) && field->org_name_length == 0);
}

/* Reads digits, up to a number that no arithmetic overflows on, and steps over the next mark. */
static unsigned take_number(const char **at, const char *end)
{
    unsigned number = 0;

    for (; *at < end && g_ascii_isdigit(**at); (*at)++)
        number = MIN(number * 10 + (unsigned)(**at - '0'), 99999);
    *at += *at < end;
    return number;
}

static MYSQL_TIME parse_time(const char *at, const char *end, bool has_date)
{
    MYSQL_TIME time = {.neg = (tm_mysql_flag)(at < end && *at == '-')};

    at += time.neg;
    if (has_date) {
        time.year = take_number(&at, end);
        time.month = take_number(&at, end);
        time.day = take_number(&at, end);
    }
    time.hour = take_number(&at, end);
    time.minute = take_number(&at, end);
    time.second = take_number(&at, end);
    for (int i = 0; i < 6; i++)
        time.second_part = time.second_part * 10 + (at < end ? (unsigned long)(*at++ - '0') : 0);
    return time;
}

void tm_mysql_slot_parse(struct tm_mysql_slot *slot, const char *text, unsigned long size)
{
    slot->is_null = (tm_mysql_flag)!text;
    slot->bytes = text;
    slot->size = size;
    if (text && slot->form == MYSQL_TYPE_LONGLONG)
        slot->integer = (int64_t)strtoull(text, NULL, 10);
    else if (text && slot->form != MYSQL_TYPE_STRING)
        slot->time = parse_time(text, text + size, slot->form == MYSQL_TYPE_DATETIME);
}

static int64_t clock_us(const MYSQL_TIME *time)
{
    return (((int64_t)time->hour * 60 + time->minute) * 60 + time->second) * TM_SECOND_US +
           (int64_t)time->second_part;
}

static struct tm_value odd_date(const MYSQL_TIME *time, enum tm_kind kind, GString *scratch)
{
    g_string_printf(scratch, "%04u-%02u-%02u", time->year, time->month, time->day);
    if (kind != TM_DATE) {
        const struct tm_value clock = tm_integer(TM_TIME, clock_us(time));

        tm_value_format(g_string_append_c(scratch, ' '), &clock);
    }
    return tm_bytes(TM_ODD_DATE, scratch->str, scratch->len);
}

/* MySQL's year 0 is not the calendar's 1 BC: it has no leap day. */
static inline struct tm_value calendar_value(const MYSQL_TIME *time, enum tm_kind kind,
                                             GString *scratch)
{
    const struct tm_civil date = {(int32_t)time->year, (int32_t)time->month, (int32_t)time->day};

    if (date.year == 0 || !tm_civil_valid(date))
        return odd_date(time, kind, scratch);

    const int64_t days = tm_days_from_civil(date);

    return tm_integer(kind, kind == TM_DATE ? days : days * TM_DAY_US + clock_us(time));
}

static inline bool integer_value(const struct tm_mysql_slot *slot, struct tm_value *value,
                                 GString *scratch)
{
    const bool beyond = slot->is_unsigned && slot->integer < 0;

    *value = tm_integer(slot->kind, slot->integer);
    if (slot->kind != TM_DECIMAL)
        return !beyond && (slot->kind != TM_BOOL || (uint64_t)slot->integer <= 1);
    if (beyond)
        g_string_printf(scratch, "%" PRIu64, (uint64_t)slot->integer);
    else
        tm_value_format(g_string_truncate(scratch, 0),
                        &(struct tm_value){.kind = TM_INT, .integer = slot->integer});
    *value = tm_bytes(TM_DECIMAL, scratch->str, scratch->len);
    return true;
}

static inline bool string_value(const struct tm_mysql_slot *slot, struct tm_value *value,
                                GString *scratch)
{
    *value = tm_bytes(slot->kind == TM_UUID ? TM_TEXT : slot->kind, slot->bytes, slot->size);
    /* ZEROFILL */
    while (slot->kind == TM_DECIMAL && value->size > 1 && value->bytes[0] == '0' &&
           value->bytes[1] != '.') {
        value->bytes++;
        value->size--;
    }
    return slot->kind == TM_UUID ? !tm_convert(value, TM_UUID, false, scratch)
                                 : tm_kind_has_bytes(slot->kind);
}

static inline bool slot_value(const struct tm_mysql_slot *slot, struct tm_value *value,
                              GString *scratch)
{
    switch (slot->form) {
    case MYSQL_TYPE_LONGLONG:
        return integer_value(slot, value, scratch);
    case MYSQL_TYPE_FLOAT:
        *value = tm_real(slot->narrow);
        return true;
    case MYSQL_TYPE_DOUBLE:
        *value = tm_real(slot->real);
        return true;
    case MYSQL_TYPE_TIME:
        *value = tm_integer(TM_TIME, (slot->time.neg ? -1 : 1) * clock_us(&slot->time));
        return true;
    case MYSQL_TYPE_DATETIME:
        *value = calendar_value(&slot->time, slot->kind, scratch);
        return true;
    default:
        return string_value(slot, value, scratch);
    }
}

bool tm_mysql_put_row(struct tm_batch *batch, const struct tm_mysql_slot *slots, size_t count,
                      GString *scratch)
{
    const size_t begin = tm_row_begin(batch);

    for (size_t i = 0; i < count; i++) {
        struct tm_value value = {.kind = TM_NULL};

        if (!slots[i].is_null && !slot_value(&slots[i], &value, scratch)) {
            tm_row_abandon(batch, begin);
            return false;
        }
        tm_cell_put(batch->bytes, value);
    }
    tm_row_end(batch, begin);
    return true;
}
