// SPDX-License-Identifier: MIT
/* What must hold between the settings of a configuration. */
#pragma once

#include "lib/config/config.h"

/* Each also fills in what follows from the settings. Errors start with the part's place. */
enum tm_status tm_rules_connection(struct tm_connection *connection,
                                   const struct tm_driver *const *drivers, struct tm_error *error);
enum tm_status tm_rules_mapping(struct tm_mapping *mapping, struct tm_error *error);
enum tm_status tm_rules_job(const struct tm_config *config, struct tm_job *job,
                            struct tm_error *error);
enum tm_status tm_rules_jobs(const struct tm_config *config, struct tm_error *error);
