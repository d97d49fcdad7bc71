#include "pmcctl/print/json.h"

void json_print(json_object *object)
{
    puts(json_text(object));
    json_object_put(object);
}

void json_print_with_rows(json_object *object, const struct answer *answer)
{
    json_object_object_add(object, "rows", json_object_new_array());
    const char *text = json_text(object);
    fwrite(text, 1, strlen(text) - strlen("]}"), stdout);
    json_object_put(object);
    CLEANUP(json_keys_release) struct json_keys keys = json_keys_of(answer->columns);
    vec_each(row, &answer->rows) {
        AUTO_BUFFER line = {0};
        json_add_row(&line, &keys, *row);
        printf("%s%s", row == answer->rows.at ? "" : ",", line.at);
    }
    puts("]}");
}
