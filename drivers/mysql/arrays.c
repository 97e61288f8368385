// SPDX-License-Identifier: MIT
/* Turns rows into one array for each column. Oracle's library cannot send those. */
#include "drivers/mysql/arrays.h"

#include "drivers/mysql/types.h"
#include "lib/value/datetime.h"

#ifdef MARIADB_PACKAGE_VERSION_ID

enum {
    MOST_CELLS = 200000,
    MOST_BYTES = 6 << 20,
    BYTES_FOR_EACH_CELL = 16, /* At most, beyond its size in a batch. */
};

/* One column's values. The library takes numbers as they are, and all else by pointer. */
struct array {
    int64_t *numbers;
    const void **pointers;
    unsigned long *sizes;
    MYSQL_TIME *times;
    char *indicators;
};

static enum enum_field_types type_of(const struct tm_column *column)
{
    static const enum enum_field_types types[] = {
        [TM_BOOL] = MYSQL_TYPE_LONGLONG,      [TM_INT] = MYSQL_TYPE_LONGLONG,
        [TM_FLOAT] = MYSQL_TYPE_DOUBLE,       [TM_DATE] = MYSQL_TYPE_DATE,
        [TM_TIMESTAMP] = MYSQL_TYPE_DATETIME, [TM_INSTANT] = MYSQL_TYPE_DATETIME,
        [TM_DECIMAL] = MYSQL_TYPE_NEWDECIMAL, [TM_TEXT] = MYSQL_TYPE_STRING,
        [TM_BYTES] = MYSQL_TYPE_BLOB,         [TM_TIME] = MYSQL_TYPE_TIME,
    };

    return tm_mysql_family(column) >= TM_MYSQL_GEOMETRY ? MYSQL_TYPE_NULL : types[column->kind];
}

static size_t most_bytes(const struct tm_mysql *my)
{
    return MIN(tm_mysql_room(my) / 2, MOST_BYTES);
}

static size_t bytes_to_send(const struct tm_write *write, const char *cells, const char *end)
{
    return (size_t)(end - cells) + write->column_count * BYTES_FOR_EACH_CELL;
}

bool tm_mysql_suits_arrays(const struct tm_mysql *my, const struct tm_write *write)
{
    struct tm_rows rows = write->rows;

    if (!my->takes_arrays || write->table->no_rollback || write->table->is_view)
        return false;
    for (size_t i = 0; i < write->column_count; i++)
        if (type_of(write->columns[i]) == MYSQL_TYPE_NULL)
            return false;
    for (const char *cells; (cells = tm_rows_next(&rows));) {
        if (bytes_to_send(write, cells, rows.at) > most_bytes(my))
            return false;
        while (cells < rows.at)
            if (tm_cell_next(&cells).kind == TM_ODD_DATE)
                return false;
    }
    return true;
}

static void array_init(struct array *array, MYSQL_BIND *bind, const struct tm_column *column,
                       size_t rows)
{
    const bool is_time = column->kind >= TM_DATE && column->kind <= TM_INSTANT;
    const bool has_bytes = tm_kind_has_bytes(column->kind);

    *array = (struct array){.numbers = g_new(int64_t, is_time || has_bytes ? 0 : rows),
                            .pointers = g_new(const void *, is_time || has_bytes ? rows : 0),
                            .sizes = g_new(unsigned long, has_bytes ? rows : 0),
                            .times = g_new(MYSQL_TIME, is_time ? rows : 0),
                            .indicators = g_new(char, rows)};
    *bind = (MYSQL_BIND){.buffer_type = type_of(column),
                         .buffer = array->numbers ? (void *)array->numbers : array->pointers,
                         .length = array->sizes,
                         .u.indicator = array->indicators};
}

static void array_clear(void *element)
{
    struct array *array = element;

    g_free(array->numbers);
    g_free(array->pointers);
    g_free(array->sizes);
    g_free(array->times);
    g_free(array->indicators);
}

/* Sessions are in UTC. */
static void set_time(MYSQL_TIME *time, struct tm_value value)
{
    const bool is_span = value.kind == TM_TIME;
    const int64_t days = value.kind == TM_DATE ? value.integer
                         : is_span             ? ABS(value.integer) / TM_DAY_US
                                               : tm_floor_div(value.integer, TM_DAY_US);
    const int64_t whole = is_span ? ABS(value.integer) : value.integer;
    const uint64_t clock_us = value.kind == TM_DATE ? 0 : (uint64_t)(whole - days * TM_DAY_US);
    const unsigned seconds = (unsigned)(clock_us / TM_SECOND_US);
    const struct tm_civil date =
        is_span ? (struct tm_civil){.day = (int32_t)days} : tm_civil_from_days(days);

    *time = (MYSQL_TIME){.year = (unsigned)date.year,
                         .month = (unsigned)date.month,
                         .day = (unsigned)date.day,
                         .hour = seconds / 3600,
                         .minute = seconds / 60 % 60,
                         .second = seconds % 60,
                         .second_part = clock_us % TM_SECOND_US,
                         .neg = (my_bool)(is_span && value.integer < 0)};
}

static inline void array_set(const struct array *array, size_t row, struct tm_value value)
{
    array->indicators[row] = value.kind == TM_NULL ? STMT_INDICATOR_NULL : STMT_INDICATOR_NONE;
    if (array->numbers) {
        array->numbers[row] = value.integer;
    } else if (array->sizes) {
        array->pointers[row] = value.bytes;
        array->sizes[row] = value.size;
    } else if (value.kind != TM_NULL) {
        set_time(&array->times[row], value);
        array->pointers[row] = &array->times[row];
    }
}

/* Takes rows into the arrays, and tells how many. */
static unsigned fill(const struct tm_mysql_script *script, const struct array *arrays, size_t room,
                     struct tm_rows *rows)
{
    const struct tm_write *write = script->write;
    unsigned count = 0;

    /* The row that passes the limit is within the other half of a packet. */
    for (size_t bytes = 0; rows->count > 0 && count < room && bytes < most_bytes(script->my);
         count++) {
        const char *cells = tm_rows_next(rows);

        bytes += bytes_to_send(write, cells, rows->at);
        for (size_t i = 0; i < write->column_count; i++)
            array_set(&arrays[i], count, tm_cell_next(&cells));
    }
    return count;
}

static enum tm_status send_arrays(struct tm_mysql_script *script, MYSQL_STMT *statement,
                                  const GString *sql, MYSQL_BIND *binds, unsigned count,
                                  struct tm_error *error)
{
    unsigned parameters = (unsigned)script->write->column_count;

    if (mysql_stmt_attr_set(statement, STMT_ATTR_PREBIND_PARAMS, &parameters) ||
        mysql_stmt_attr_set(statement, STMT_ATTR_ARRAY_SIZE, &count) ||
        mysql_stmt_bind_param(statement, binds) ||
        mariadb_stmt_execute_direct(statement, sql->str, sql->len) != 0)
        return tm_mysql_statement_failed(script->my, statement, error);
    if (mysql_stmt_affected_rows(statement) != count)
        return tm_fail(error, TM_UNFIT, "the server skipped a row");
    return mysql_warning_count(script->my->handle) > 0 ? tm_mysql_script_judge(script, error)
                                                       : TM_OK;
}

/* Asks which row the last statement failed at. Those before it were sent by earlier ones. */
static enum tm_status find_culprit(struct tm_mysql *my, size_t before, struct tm_error *error)
{
    g_autoptr(GPtrArray) results = tm_mysql_results_new();
    struct tm_error second;

    if (tm_mysql_run(my,
                     "GET DIAGNOSTICS CONDITION 1 @tidemark_row = ROW_NUMBER; SELECT @tidemark_row",
                     results, &second) == TM_RETRY)
        return (*error = second).status;

    MYSQL_ROW row = results->len > 0 ? mysql_fetch_row(results->pdata[0]) : NULL;

    if (row && tm_mysql_number(row[0]) > 0)
        error->row = before + (size_t)tm_mysql_number(row[0]);
    return error->status;
}

enum tm_status tm_mysql_insert_arrays(struct tm_mysql_script *script, GString *insert,
                                      struct tm_error *error)
{
    const struct tm_write *write = script->write;
    const size_t room = MIN(write->rows.count, MOST_CELLS / write->column_count + 1);
    g_autoptr(GArray) columns = g_array_new(FALSE, TRUE, sizeof(struct array));
    g_autofree MYSQL_BIND *binds = g_new(MYSQL_BIND, write->column_count);
    struct array *arrays = (void *)g_array_set_size(columns, (unsigned)write->column_count)->data;
    enum tm_status status = tm_mysql_script_send(script, error);

    g_array_set_clear_func(columns, array_clear);
    for (size_t i = 0; i < write->column_count; i++) {
        array_init(&arrays[i], &binds[i], write->columns[i], room);
        g_string_append(insert, i > 0 ? ", ?" : "(?");
    }
    g_string_append_c(insert, ')');
    for (struct tm_rows rows = write->rows; status == TM_OK && rows.count > 0;) {
        const size_t before = write->rows.count - rows.count;
        MYSQL_STMT *statement = mysql_stmt_init(script->my->handle);

        if (!statement)
            return tm_mysql_failed(script->my, error);
        status =
            send_arrays(script, statement, insert, binds, fill(script, arrays, room, &rows), error);
        if (tm_blames_rows(status))
            status = find_culprit(script->my, before, error);
        mysql_stmt_close(statement);
    }
    return status;
}

#else

bool tm_mysql_suits_arrays(G_GNUC_UNUSED const struct tm_mysql *my,
                           G_GNUC_UNUSED const struct tm_write *write)
{
    return false;
}

enum tm_status tm_mysql_insert_arrays(G_GNUC_UNUSED struct tm_mysql_script *script,
                                      G_GNUC_UNUSED GString *insert, struct tm_error *error)
{
    return tm_fail(error, TM_FAILED, "this client library has no arrays of parameters");
}

#endif
