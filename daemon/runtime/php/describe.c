/* Recognises PHP, and checks a layout against the code of one of its own functions. */
#include "runtime/php/layout.h"
#include "runtime/php/name.h"
#include "runtime/php/walk.bpf.h"

static const struct php_layout layouts[] = {
#include "runtime/php/layouts.inc"
};

/* It exports no number before 8.3, but has one in the header that it sends. */
static bool find_version(struct runtime_file *file, unsigned *major, unsigned *minor)
{
    static const char header[] = "X-Powered-By: PHP/";
    uint64_t address;
    struct cursor constants = runtime_file_section(file, ".rodata", &address);
    const uint8_t *found =
        constants.left ? memmem(constants.at, constants.left, header, strlen(header)) : NULL;
    cursor_take(&constants, found ? found - constants.at + strlen(header) : UINT64_MAX);
    *major = cursor_number(&constants, 10);
    cursor_accept(&constants, ".");
    *minor = cursor_number(&constants, 10);
    return !constants.failed;
}

/* That function goes from the globals along the frames, to the file of the first that has one. */
static uint64_t find_load(struct runtime_file *file, uint64_t least, uint64_t most)
{
    return runtime_file_access(file, "zend_get_executed_filename_ex", ACCESS_WORD, least, most);
}

static bool fits(struct runtime_file *file, uint64_t root, const struct php_layout *layout)
{
    uint64_t current = root + layout->globals_frame;
    return (find_load(file, layout->globals_frame, layout->globals_frame) ||
            runtime_file_access(file, "zend_get_executed_filename_ex", ACCESS_VARIABLE, current,
                                current)) &&
           find_load(file, layout->frame_previous, layout->frame_previous) &&
           find_load(file, layout->frame_function, layout->frame_function) &&
           find_load(file, layout->function_file, layout->function_file);
}

static bool recognise(struct runtime_file *file, struct runtime_description *description)
{
    uint64_t loop = runtime_file_symbol(file, "execute_ex").address;
    unsigned major, minor;
    if (!loop || !find_version(file, &major, &minor))
        return false;
    if (major != 8 || minor > layouts[LENGTH(layouts) - 1].minor)
        return runtime_refuse_version(description, major, minor, "8.0 to 8.5");
    uint64_t root = runtime_file_symbol(file, "executor_globals").address;
    if (!root)
        return runtime_refuse(description, "it is a thread-safe (ZTS) build");

    struct php_layout layout = layouts[0];
    for (size_t i = 0; i < LENGTH(layouts) && layouts[i].minor <= minor; i++)
        layout = layouts[i];
    /* There is no row for 8.3. Those on either side of it differ in this field alone. */
    if (layout.minor != minor)
        layout.function_file = find_load(file, layout.frame_previous + 1, BLOCK_SIZE);
    if (!fits(file, root, &layout))
        return runtime_refuse_build(description, major, minor);
    memcpy(&description->layout, &layout, sizeof(layout));
    runtime_file_function(file, loop, description->loops);
    runtime_file_function(file, runtime_file_symbol(file, "zend_gc_collect_cycles").address,
                          description->collectors);
    return runtime_set_root(file, description, loop, root);
}

const struct runtime php_runtime = {"php", "PHP", "php", recognise, php_name, .walk = php_step};
