# SPDX-License-Identifier: MIT
"""First loads of tables that are unlike the orders, from PostgreSQL, beside a pipe."""

from dataclasses import dataclass, field

from measure import Contender, race
from stand import expect

STAMP = ("updated_at", "timestamp(6)", "timestamp '2015-01-01' + g * interval '1.000001 s'")
ID = ("id", "bigint", "g")
PAYLOAD = [("n", "int", "g * 7919 % 100000"), ("v", "varchar(80)", "md5(concat(g, 'v'))"), STAMP]


@dataclass
class Shape:
    title: str
    share: float  # Of the rows asked for.
    columns: list  # Name, type, and the value for row g.
    key: str = "id"
    indexes: list = field(default_factory=list)  # If any, the target exists and has these.

    def create(self, database, with_key):
        types = {} if database.is_postgres else {"timestamp(6)": "datetime(6)", "uuid": "char(36)",
                                                 "text": "longtext"}
        parts = [f"{name} {types.get(kind, kind)}" for name, kind, _ in self.columns]
        key = [f"PRIMARY KEY ({self.key})"] if with_key and self.key else []
        return f"CREATE TABLE t ({', '.join(parts + key)})"

    def checksum(self, database):
        stamp = ("to_char({}, 'YYYYMMDDHH24MISSUS')" if database.is_postgres
                 else "date_format({}, '%Y%m%d%H%i%s%f')")
        values = [stamp.format(name) if kind == STAMP[1] else name
                  for name, kind, _ in self.columns]
        groups = [f"concat_ws('|', {', '.join(values[at:at + 50])})"
                  for at in range(0, len(values), 50)]
        digits = f"left(md5(concat_ws('|', {', '.join(groups)})), 15)"
        number = (f"('x' || {digits})::bit(60)::int8" if database.is_postgres
                  else f"CAST(conv({digits}, 16, 10) AS SIGNED)")
        return database.sql(f"SELECT concat(count(*), ' ', sum({number})) FROM t")


SHAPES = {
    "narrow": Shape("2 columns", 1, [ID, PAYLOAD[0]]),
    "wide": Shape("200 columns", 0.05, [ID] + [
        (f"c{i}", "int", f"g * {i} % 99991") if i % 4 else
        (f"c{i}", "varchar(16)", f"left(md5(concat(g, {i})), 10)") for i in range(1, 200)]),
    "uuid": Shape("a UUID key", 0.5, [("id", "uuid", "md5(g::text)::uuid")] + PAYLOAD),
    "composite": Shape("a key of two texts", 0.5, [
        ("shop", "varchar(20)", "concat('Shop ', g % 97)"),
        ("code", "varchar(40)", "md5(g::text)")] + PAYLOAD, "shop, code"),
    "long-key": Shape("only a key of 200 bytes", 0.25, [
        ("id", "varchar(200)", "left(repeat(md5(g::text), 7), 200)")]),
    "keyless": Shape("no key", 0.5, [ID] + PAYLOAD, ""),
    "large": Shape("values of 500 KB", 0.0005, [ID, ("v", "text", """(SELECT string_agg(md5(
        concat(g, ' ', i)), '') FROM generate_series(1, 15625) i)""")]),
    "indexed": Shape("a target with three further indexes", 0.5, [ID] + PAYLOAD,
                     indexes=["n", "v", "updated_at"]),
}


def pipe(shape, source, target):
    if not target.is_postgres:
        steps = [source.command("COPY t TO STDOUT") + " | "
                 + target.command("LOAD DATA LOCAL INFILE '/dev/stdin' INTO TABLE t")]
    else:
        steps = [source.command("COPY t TO STDOUT (FORMAT binary)") + " | "
                 + target.command("COPY t FROM STDIN (FORMAT binary)")]
    if not shape.indexes:
        steps.insert(0, target.command(shape.create(target, not target.is_postgres)))
        if target.is_postgres and shape.key:
            steps.append(target.command(f"ALTER TABLE t ADD PRIMARY KEY ({shape.key})"))
    return "; ".join(steps)


def first_load(stand, name, target_engine):
    shape = SHAPES[name]
    rows = max(int(stand.rows * shape.share), 1)
    source, target = stand.database("pg", "shape"), stand.database(target_engine, "target")
    source.sql(f"""{shape.create(source, True)}; INSERT INTO t SELECT
        {', '.join(value for _, _, value in shape.columns)} FROM generate_series(1::int8, {rows}) g;
        VACUUM (FREEZE, ANALYZE) t""")
    wanted = shape.checksum(source)

    def before():
        target.renew()
        if shape.indexes:
            target.sql(shape.create(target, True) + "".join(
                f"; CREATE INDEX t_{column} ON t ({column})" for column in shape.indexes))
        stand.fresh_path("state")
        stand.settle()

    commands = {"tidemark": stand.program("tidemarkd", f"--once {source.url} {target.url}"),
                "pipe": pipe(shape, source, target)}
    race(f"First load of {rows:,} rows with {shape.title}, to {target.server.name}", [
        Contender(*entry, before, lambda: expect(shape.checksum(target), wanted, "checksum"))
        for entry in commands.items()], stand.runs, rows)
