# SPDX-License-Identifier: MIT
"""The table that is copied: about 180 bytes a row as text, and the same on both engines."""

COLUMNS = ("id bigint NOT NULL, customer_id int, status varchar(16), name varchar(80), note text, "
           "amount numeric(12,2), score double precision, paid boolean, due date, updated_at {}")

COMMON_VALUES = """g, g * 7919 % 100000,
    CASE g % 4 WHEN 0 THEN 'new' WHEN 1 THEN 'paid' WHEN 2 THEN 'shipped' ELSE 'cancelled' END,
    concat('Customer ', left(md5(concat(g, 'n')), 12)),
    CASE WHEN g % 5 <> 0 THEN left(repeat(md5(concat(g, '')), 3), {length}) END,
    g * 104729 % 10000000 * 0.01"""

POSTGRES_ROWS = f"""SELECT {COMMON_VALUES.format(length="(32 + g % 65)::int")},
    (g * 7907 % 1000003)::float8 / 7, g % 3 = 0, date '2015-01-01' + (g % 3650)::int,
    timestamp '2015-01-01' + g * interval '1.000001 s' FROM generate_series(1::int8, {{}}) g"""

MARIADB_ROWS = f"""SELECT {COMMON_VALUES.format(length="32 + g % 65")},
    (g * 7907 % 1000003) / 7e0, g % 3 = 0, date '2015-01-01' + INTERVAL (g % 3650) DAY,
    timestamp '2015-01-01 00:00:00' + INTERVAL (g * 1000001) MICROSECOND
    FROM (SELECT seq AS g FROM seq_1_to_{{}}) s"""

# A sum of 60 bits of each row's MD5. The factor of 2^45 makes a whole number of a float's bits.
POSTGRES_CHECKSUM = """SELECT concat(count(*), ' ', sum(('x' || left(md5(concat_ws('|', id,
    customer_id, status, name, coalesce(note, '-'), amount, (score * 35184372088832)::int8,
    paid::int, due, to_char(updated_at, 'YYYY-MM-DD HH24:MI:SS.US'))), 15))::bit(60)::int8))
    FROM orders"""

MARIADB_CHECKSUM = """SELECT concat(count(*), ' ', sum(CAST(conv(left(md5(concat_ws('|', id,
    customer_id, status, name, coalesce(note, '-'), amount,
    CAST(score * 35184372088832 AS SIGNED), paid + 0, due,
    date_format(updated_at, '%Y-%m-%d %H:%i:%s.%f'))), 15), 16, 10) AS SIGNED))) FROM orders"""

ADD_KEY = "ALTER TABLE orders ADD PRIMARY KEY (id)"
ADD_INDEX = "CREATE INDEX orders_updated_at ON orders (updated_at)"
DROP_INDEX = "DROP INDEX orders_updated_at"


def create(database):
    """The DDL of an empty table. PostgreSQL's lacks its key, which is faster to add afterwards."""
    if database.is_postgres:
        return f"CREATE TABLE orders ({COLUMNS.format('timestamp(6)')})"
    return f"CREATE TABLE orders ({COLUMNS.format('datetime(6)')}, PRIMARY KEY (id))"


def fill(database, rows):
    if database.is_postgres:
        values, finish = POSTGRES_ROWS, f"{ADD_KEY}; VACUUM (FREEZE, ANALYZE) orders"
    else:
        values, finish = MARIADB_ROWS, "ANALYZE TABLE orders"
    database.sql(f"""{create(database)}; INSERT INTO orders {values.format(rows)};
        {ADD_INDEX}; {finish};""")


def checksum(database):
    return database.sql(POSTGRES_CHECKSUM if database.is_postgres else MARIADB_CHECKSUM)


def read(database):
    """A shell command that prints every row, with the engine's own client."""
    copy = "COPY orders TO STDOUT"
    return database.command(copy if database.is_postgres else "SELECT * FROM orders")
