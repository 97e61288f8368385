// SPDX-License-Identifier: MIT
/* The read-only HTTP service: a status page, metrics and a health check. */
#pragma once

#include "daemon/shared/command.h"

struct web;

/* Whether `listen` is an address and port, without using them. */
enum tm_status web_check(const char *listen, struct tm_error *error);

enum tm_status web_open(const char *listen, struct tm_fleet *fleet, struct web **web,
                        struct tm_error *error);
void web_close(struct web *web);

/* In metrics.c: appends a status report in Prometheus's text format. */
void metrics_format(GString *out, const json_t *report);
