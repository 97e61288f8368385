// SPDX-License-Identifier: MIT
/* Where a server is and how to log in to it. */
#pragma once

#include "lib/driver/driver.h"
#include "lib/driver/url.h"

enum tm_mysql_tls {
    TM_MYSQL_TLS_DISABLE,
    TM_MYSQL_TLS_PREFER,
    TM_MYSQL_TLS_REQUIRE,
    TM_MYSQL_TLS_VERIFY_CA,
    TM_MYSQL_TLS_VERIFY_FULL,
};

struct tm_mysql_address {
    struct tm_url url; /* With a port. With no host, the server is behind a Unix socket. */
    enum tm_mysql_tls tls;
    char *socket, *option_file, *root_cert, *cert, *key; /* Absolute paths, or NULL. */
};

/* Reads no file. The address must be cleared, also after a failure. */
enum tm_status tm_mysql_address_parse(const struct tm_endpoint *endpoint,
                                      struct tm_mysql_address *address, struct tm_error *error);
void tm_mysql_address_clear(struct tm_mysql_address *address);

/* Takes the user and password from option files, where the address has none. */
enum tm_status tm_mysql_address_complete(struct tm_mysql_address *address, struct tm_error *error);

/* A new string: "host:port", or the socket. */
char *tm_mysql_address_server(const struct tm_mysql_address *address);
