/* An add-on for points.js: a function that calls its first argument with its second. */
#include <stddef.h>

/* From Node-API, whose headers not every installation has. All its handles are pointers. */
typedef void *handle;
int napi_get_cb_info(handle, handle, size_t *, handle *, handle *, void **);
int napi_call_function(handle, handle, handle, size_t, const handle *, handle *);
int napi_create_function(handle, const char *, size_t, handle (*)(handle, handle), void *,
                         handle *);

static handle call_back(handle node, handle call)
{
    size_t count = 2;
    handle arguments[2], self, result = NULL;
    napi_get_cb_info(node, call, &count, arguments, &self, NULL);
    napi_call_function(node, self, arguments[0], 1, arguments + 1, &result);
    return result;
}

handle napi_register_module_v1(handle node, handle exports)
{
    napi_create_function(node, "callBack", (size_t)-1, call_back, NULL, &exports);
    return exports;
}
