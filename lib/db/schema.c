#include "db/schema.h"

#include "base/embed.h"

EMBED(schema_sql, "lib/db/schema.sql");
