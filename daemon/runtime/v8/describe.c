/* Recognises V8, and takes its layout from the constants that it exports for debuggers. */
#include "model/arch.h"
#include "runtime/v8/v8.h"
#include "runtime/v8/walk.bpf.h"

enum { SMALLEST_BUILTINS = 512 << 10 };

struct constants {
    struct runtime_file *file;
    bool lacks_one;
};

/* A name that ends in * leaves out the field's type, which differs between versions. */
static uint32_t value_or(struct constants *constants, const char *name, uint32_t otherwise)
{
    uint64_t address = runtime_file_symbol(constants->file, name).address;
    struct cursor bytes = runtime_file_bytes(constants->file, address);
    return address ? cursor_u32(&bytes) : otherwise;
}

static uint32_t value_of(struct constants *constants, const char *name)
{
    uint32_t value = value_or(constants, name, UINT32_MAX);
    constants->lacks_one |= value == UINT32_MAX;
    return value;
}

#define CONSTANT(name) value_of(constants, "v8dbg_" name)

static void read_functions(struct constants *constants, struct v8_layout *layout)
{
    layout->map_type = CONSTANT("class_Map__instance_type__*");
    layout->function_shared = CONSTANT("class_JSFunction__shared__*");
    layout->shared_name = CONSTANT("class_SharedFunctionInfo__name_or_scope_info__*");
    layout->shared_script = CONSTANT("class_SharedFunctionInfo__script_*");
    layout->shared_number = CONSTANT("class_SharedFunctionInfo__flags__*") + 4;
    layout->scope_locals = 8 + 8 * CONSTANT("scopeinfo_idx_first_vars");
    layout->bytecode_positions = layout->major < 12 ? 32 : 24;
    layout->bytecode_start = CONSTANT("class_BytecodeArray__data__*");

    layout->type_function = CONSTANT("type_JSFunction__*");
    layout->type_shared = CONSTANT("type_SharedFunctionInfo__*");
    layout->type_script = CONSTANT("type_Script__*");
    layout->type_scope = CONSTANT("type_ScopeInfo__*");
    layout->type_debug_info = CONSTANT("type_DebugInfo__*");
    layout->type_bytecode = CONSTANT("type_BytecodeArray__*");
    layout->type_interpreter_data = CONSTANT("type_InterpreterData__*");
    layout->frame_exit = CONSTANT("frametype_ExitFrame");
    layout->frame_interpreted = CONSTANT("frametype_InterpretedFrame");
    layout->frame_builtin_exit = CONSTANT("frametype_BuiltinExitFrame");
}

/* Each version leaves out or misstates some of these, and they are then given here. */
static void read_code(struct constants *constants, struct v8_layout *layout)
{
    bool is_described = layout->major >= 12;
    layout->type_code = CONSTANT("type_Code__*");
    layout->type_stream =
        layout->major == 10 ? layout->type_code : CONSTANT("type_InstructionStream__*");
    layout->stream_start =
        layout->major == 10 ? 128 : CONSTANT("class_InstructionStream__instruction_start__*");
    layout->code_data = is_described ? 8 : 16;
    layout->code_positions = layout->code_data + 8;
    layout->code_size = is_described          ? CONSTANT("class_Code__instruction_size__*")
                        : layout->major == 10 ? 40
                                              : 56;
    layout->code_flags = is_described ? CONSTANT("class_Code__flags__*") : 48;
    layout->kind_baseline = CONSTANT("CodeKindBaseline");
    layout->data_literals = value_or(constants, "v8dbg_DeoptimizationDataLiteralArrayIndex", 2);
    layout->data_inlined = value_or(constants, "v8dbg_DeoptimizationDataInliningPositionsIndex", 7);
    layout->data_shared = layout->data_inlined - 1;
}

/* Pointers that are compressed, as in Electron, change every offset. */
static bool has_usual_frames(struct constants *constants)
{
    return CONSTANT("SmiShiftSize") == 31 && (int32_t)CONSTANT("off_fp_function") == V8_FUNCTION &&
           (int32_t)CONSTANT("off_fp_bytecode_array") == V8_BYTECODE &&
           (int32_t)CONSTANT("off_fp_bytecode_offset") == V8_OFFSET;
}

static bool recognise(struct runtime_file *file, struct runtime_description *description)
{
    static const unsigned minors[] = {[10] = 2, [11] = 3, [12] = 4, [13] = 6};
    uint64_t root = runtime_file_symbol(file, "_ZN2v88internal7Version6major_E").address;
    if (!root)
        return false;
    if (ARCH_MACHINE != EM_X86_64)
        return runtime_refuse(description, "pmcd reads it only on x86-64");
    struct constants constants = {file};
    struct v8_layout layout = {value_of(&constants, "_ZN2v88internal7Version6major_E")};
    unsigned minor = value_of(&constants, "_ZN2v88internal7Version6minor_E");
    if (layout.major >= LENGTH(minors) || !minor || minor != minors[layout.major])
        return runtime_refuse(description,
                              "its V8 is version %u.%u, and pmcd knows those of Node.js 18, 20, 22 "
                              "and 24",
                              layout.major, minor);
    read_functions(&constants, &layout);
    read_code(&constants, &layout);
    /* They have no symbols in a stripped file, but are its only large code without CFI. */
    runtime_file_largest_gap(file, &description->builtins);
    if (!has_usual_frames(&constants) || constants.lacks_one ||
        description->builtins.end - description->builtins.start < SMALLEST_BUILTINS)
        return runtime_refuse_build(description, layout.major, minor);

    struct runtime_symbol sizes =
        runtime_file_symbol(file, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE");
    layout.bytecode_sizes = (int32_t)(sizes.address - root);
    layout.bytecode_count = sizes.size / V8_OPERAND_WIDTHS;
    memcpy(&description->layout, &layout, sizeof(layout));
    runtime_file_function(
        file,
        runtime_file_symbol(file, "_ZN2v88internal4Heap14CollectGarbageENS0_15AllocationSpaceENS0_"
                                  "23GarbageCollectionReasonENS_15GCCallbackFlagsE")
            .address,
        description->collectors);
    /* Not by the builtins, which V8 may map a second time. */
    return runtime_set_root(file, description,
                            runtime_file_symbol(file, "_ZN2v82V810GetVersionEv").address, root);
}

const struct runtime v8_runtime = {
    "javascript",   "JavaScript",     "node",
    recognise,      v8_read_function, v8_read_code,
    NULL,           v8_unwind,        "run it with --perf-basic-prof",
    .walk = v8_step};
