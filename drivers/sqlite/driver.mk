# SPDX-License-Identifier: MIT
DRIVERS += sqlite
DRIVER_SOURCES += $(wildcard drivers/sqlite/*.c)
PACKAGES += sqlite3
DEBIAN_PACKAGES += libsqlite3-dev
