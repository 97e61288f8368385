# SPDX-License-Identifier: MIT
DRIVERS += postgres
DRIVER_SOURCES += $(wildcard drivers/postgres/*.c)
PACKAGES += libpq
DEBIAN_PACKAGES += libpq-dev
DEBIAN_TEST_PACKAGES += postgresql pgbouncer openssl
