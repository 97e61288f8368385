# SPDX-License-Identifier: MIT
DRIVERS += mysql
DRIVER_SOURCES += $(wildcard drivers/mysql/*.c)
PACKAGES += mysqlclient
DEBIAN_PACKAGES += libmariadb-dev libmariadb-dev-compat
DEBIAN_TEST_PACKAGES += mariadb-server openssl
