/* Recognises Ruby, and checks a layout against the code of its own functions. */
#include "runtime/ruby/layout.h"
#include "runtime/ruby/name.h"
#include "runtime/ruby/walk.bpf.h"

static const struct ruby_layout layouts[] = {
#include "runtime/ruby/layouts.inc"
};

static bool loads(struct runtime_file *file, const char *function, uint64_t offset)
{
    return runtime_file_access(file, function, ACCESS_WORD, offset, offset);
}

/* It is not exported, but is all zeros at first except for the number of the last symbol. */
static uint64_t find_symbols(struct runtime_file *file, const struct ruby_layout *layout)
{
    const uint64_t initial[4] = {layout->first_last_symbol};
    uint64_t named = runtime_file_symbol(file, "ruby_global_symbols").address, address, found = 0;
    struct cursor data = runtime_file_section(file, ".data", &address);
    for (; !named && data.left >= sizeof(initial); cursor_take(&data, 8), address += 8) {
        if (memcmp(data.at, initial, sizeof(initial)) != 0)
            continue;
        if (found)
            return 0;
        found = address;
    }
    return named ?: found;
}

/* That function goes from the root to the VM, to its heap, and to one bit there. */
static uint64_t read_during_gc(struct runtime_file *file, struct ruby_layout *layout)
{
    enum { FIRST_FIELDS = 256, LARGEST_VM = 1 << 16 };
    static const char function[] = "rb_during_gc";
    uint64_t bit = runtime_file_access(file, function, ACCESS_BIT, 1, 7);
    layout->vm_heap = runtime_file_access(file, function, ACCESS_WORD, FIRST_FIELDS, LARGEST_VM);
    layout->heap_flags = runtime_file_access(file, function, ACCESS_BYTE, 1, FIRST_FIELDS);
    layout->flag_collecting = layout->vm_heap && layout->heap_flags && bit ? 1 << bit : 0;
    return runtime_file_access(file, function, ACCESS_VARIABLE, 1, UINT64_MAX);
}

static bool recognise(struct runtime_file *file, struct runtime_description *description)
{
    uint64_t eval = runtime_file_symbol(file, "rb_iseq_eval").address;
    if (!eval)
        return false;
    struct cursor version =
        runtime_file_bytes(file, runtime_file_symbol(file, "ruby_api_version").address);
    unsigned major = cursor_u32(&version), minor = cursor_u32(&version);
    struct ruby_layout layout = {0};
    for (size_t i = 0; i < LENGTH(layouts); i++)
        layout = major == 3 && layouts[i].minor == minor ? layouts[i] : layout;
    if (!layout.minor)
        return runtime_refuse_version(description, major, minor, "3.1 to 3.4");

    /* From 3.3 neither of these is exported. */
    uint64_t first_variable = read_during_gc(file, &layout);
    uint64_t root = runtime_file_symbol(file, "ruby_current_vm_ptr").address ?: first_variable;
    uint64_t loop =
        runtime_file_symbol(file, "rb_vm_exec").address ?: runtime_file_tail_call(file, eval);
    if (!root || !loads(file, "rb_iseq_path", layout.iseq_body) ||
        !loads(file, "rb_iseq_path", layout.body_path))
        return runtime_refuse_build(description, major, minor);
    uint64_t symbols = find_symbols(file, &layout);
    layout.root_to_symbols = symbols ? (int32_t)(symbols - root) : 0;
    memcpy(&description->layout, &layout, sizeof(layout));
    runtime_file_function(file, loop, description->loops);
    return runtime_set_root(file, description, eval, root);
}

const struct runtime ruby_runtime = {"ruby",    "Ruby",    "ruby",
                                     recognise, ruby_name, .walk = ruby_step};
