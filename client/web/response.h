/* Runs a request of the query core, and makes its replies the body of a response. */
#pragma once

#include "query/query.h"
#include "web/body.h"
#include "web/settings.h"
#include "json/reply.h"

struct response {
    const struct settings *settings;
    struct body *body;
    struct query query; /* without a sink */
    bool with_columns, with_time;
    bool with_forms;            /* after the rows, what name_forms makes of their names */
    const char *const *renamed; /* pairs of a column's name and its key, ending in NULL */
};

/* {"rows": [...]} with the summary's fields before it. Times in nanoseconds get a twin in ms. */
int response_of_table(struct response *response, const Pmcd__Request *request);
int response_of_data(struct response *response, const Pmcd__Request *request);
