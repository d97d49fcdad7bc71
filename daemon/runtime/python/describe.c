/* Recognises CPython, and checks a layout against what the binary says of itself. */
#include "runtime/python/layout.h"
#include "runtime/python/name.h"
#include "runtime/python/walk.bpf.h"

static const struct python_layout layouts[] = {
#include "runtime/python/layouts.inc"
};

static uint64_t read_word(struct runtime_file *file, uint64_t address)
{
    struct cursor bytes = runtime_file_bytes(file, address);
    return cursor_u64(&bytes);
}

/* Before 3.11 it exports no number, but each version brought new functions. 0 if it is older. */
static unsigned find_minor(struct runtime_file *file)
{
    uint64_t version = runtime_file_symbol(file, "Py_Version").address;
    if (version)
        return read_word(file, version) >> 16 & 0xff;
    return runtime_file_symbol(file, "PyIter_Send").address     ? 10
           : runtime_file_symbol(file, "PyCMethod_New").address ? 9
                                                                : 0;
}

static bool has_size(struct runtime_file *file, const struct python_layout *layout,
                     const char *type, uint64_t size)
{
    uint64_t address = runtime_file_symbol(file, type).address;
    return address && read_word(file, address + layout->type_basic_size) == size;
}

/* The interpreter's own structure may change in a patch release, so its offsets are taken over. */
static bool agrees_with_told(struct runtime_file *file, uint64_t root, struct python_layout *layout)
{
    struct cursor cookie = runtime_file_bytes(file, root);
    if (!cursor_accept(&cookie, "xdebugpy"))
        return false;
    layout->runtime_interpreters = read_word(file, root + layout->told_interpreters);
    layout->interpreter_next = read_word(file, root + layout->told_interpreter_next);
    layout->interpreter_threads = read_word(file, root + layout->told_threads);
    layout->interpreter_collecting = read_word(file, root + layout->told_collector) +
                                     read_word(file, root + layout->told_collecting);
    return read_word(file, root + layout->told_free_threaded) == layout->is_free_threaded &&
           read_word(file, root + layout->told_thread_frame) == layout->thread_frame &&
           read_word(file, root + layout->told_thread_id) == layout->thread_id &&
           read_word(file, root + layout->told_frame_owner) == layout->frame_owner &&
           read_word(file, root + layout->told_code_name) == layout->code_name;
}

static bool fits(struct runtime_file *file, uint64_t root, struct python_layout *layout)
{
    return has_size(file, layout, "PyCode_Type", layout->code_basic_size) &&
           has_size(file, layout, "PyUnicode_Type", layout->string_basic_size) &&
           (!layout->told_threads || agrees_with_told(file, root, layout));
}

static bool recognise(struct runtime_file *file, struct runtime_description *description)
{
    uint64_t loop = runtime_file_symbol(file, "_PyEval_EvalFrameDefault").address;
    if (!loop)
        return false;
    uint64_t root = runtime_file_symbol(file, "_PyRuntime").address;
    unsigned minor = find_minor(file);
    if (!root || !minor)
        return runtime_refuse(description, "it is older than 3.9");
    if (minor > layouts[LENGTH(layouts) - 1].minor)
        return runtime_refuse_version(description, 3, minor, "3.9 to 3.14");
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        struct python_layout layout = layouts[i];
        if (layout.minor != minor || !fits(file, root, &layout))
            continue;
        memcpy(&description->layout, &layout, sizeof(layout));
        /* Later versions tell for themselves where on the native stack each run is. */
        if (!layout.frame_owner)
            runtime_file_function(file, loop, description->loops);
        return runtime_set_root(file, description, loop, root);
    }
    return runtime_refuse_build(description, 3, minor);
}

const struct runtime python_runtime = {"python",  "Python",    "python",
                                       recognise, python_name, .walk = python_step};
