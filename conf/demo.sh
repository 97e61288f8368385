#!/bin/sh
# SPDX-License-Identifier: MIT
# Follows a changing SQLite table into a second file, then cleans up. Usage: demo.sh BUILD_FOLDER
set -eu

PATH=$(cd "$1" && pwd):$PATH
folder=$(mktemp -d)
daemon=
trap '[ -z "$daemon" ] || { kill "$daemon"; wait "$daemon"; }; rm -rf "$folder"' EXIT
trap 'exit 1' INT TERM
cd "$folder"
export XDG_STATE_HOME="$folder"

say() { printf '\n== %s\n' "$*"; }
sql() { sqlite3 -cmd '.timeout 5000' -header -column "$@"; }
ctl() { tidemarkctl --source sqlite:shop.db --target sqlite:copy.db "$@"; }
show() {
    for _ in $(seq 100); do
        if ctl run --wait >/dev/null 2>&1; then break; fi
        sleep 0.1
    done
    sql copy.db 'SELECT * FROM orders'
    echo
    ctl status
}

sql shop.db "CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT, amount INT, updated_at DATETIME);
    INSERT INTO orders VALUES (1, 'rope', 12, '2027-01-01 08:00:00'), (2, 'tar', 3, '2027-01-01 09:00:00')"

say "tidemarkd --interval 1s sqlite:shop.db sqlite:copy.db"
tidemarkd --interval 1s sqlite:shop.db sqlite:copy.db &
daemon=$!
show

say "One order is added and one is changed; only those two are written"
sql shop.db "INSERT INTO orders VALUES (3, 'sailcloth', 40, datetime('now'));
    UPDATE orders SET amount = 13, updated_at = datetime('now') WHERE id = 1"
show

say "tidemarkctl verify"
ctl verify
