#include "db/schema.h"

/* The schema stays plain SQL in its own file; the assembler makes it a string. */
__asm__(".pushsection .rodata\n"
        ".global schema_sql\n"
        ".hidden schema_sql\n"
        "schema_sql: .incbin \"lib/db/schema.sql\"\n"
        ".byte 0\n"
        ".popsection");
