#include "pmcctl/json.h"

void json_write(json_object *object, FILE *stream)
{
    fputs(json_text(object), stream);
    json_object_put(object);
}

void json_print(json_object *object)
{
    json_write(object, stdout);
    putchar('\n');
}

json_object *json_of_rows(const struct answer *answer)
{
    json_object *rows = json_object_new_array();
    vec_each(row, &answer->rows)
        json_object_array_add(rows, json_of_row(answer->columns, *row));
    return rows;
}

void json_print_with_rows(json_object *object, const struct answer *answer)
{
    json_object_object_add(object, "rows", json_of_rows(answer));
    json_print(object);
}
