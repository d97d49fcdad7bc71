/* Recognises HotSpot. The rest of its layout is in tables that only a process has complete. */
#include "model/arch.h"
#include "runtime/hotspot/hotspot.h"
#include "runtime/hotspot/structures.h"
#include "runtime/hotspot/walk.bpf.h"

static int32_t distance_to(struct runtime_file *file, uint64_t root, const char *variable)
{
    uint64_t address = runtime_file_symbol(file, variable).address;
    return address ? (int32_t)(address - root) : 0;
}

static bool recognise(struct runtime_file *file, struct runtime_description *description)
{
    uint64_t root = runtime_file_symbol(file, "gHotSpotVMStructs").address;
    if (!root)
        return false;
    if (ARCH_MACHINE != EM_X86_64)
        return runtime_refuse(description, "pmcd reads it only on x86-64");
    uint64_t version =
        runtime_file_symbol(file, "_ZN19Abstract_VM_Version17_vm_major_versionE").address;
    if (!version)
        return runtime_refuse(description, "its symbol table has been stripped");
    struct cursor bytes = runtime_file_bytes(file, version);
    unsigned major = cursor_u32(&bytes);
    if (major != 17 && major != 21 && major != 25)
        return runtime_refuse(description, "it is version %u, and pmcd knows 17, 21 and 25", major);

    struct hotspot_layout layout = {
        major,
        distance_to(file, root, "gHotSpotVMTypes"),
        distance_to(file, root,
                    major == 17 ? "_ZN14NMethodSweeper11_traversalsE" : "_ZN9CodeCache9_gc_epochE"),
        distance_to(file, root, "_ZN9metaspace13InternalStats17_num_arena_deathsE"),
        distance_to(file, root, "_ZN11JvmtiExport19_redefinition_countE"),
        distance_to(file, root, "PreserveFramePointer"),
        distance_to(file, root, "DumpPerfMapAtExit"),
        distance_to(file, root, "_ZN12StubRoutines19_cont_returnBarrierE")};
    if (!layout.types || !layout.code_epoch || !layout.dead_loaders || !layout.redefinitions ||
        !layout.keeps_frame_pointer || !layout.dumps_perf_map)
        return runtime_refuse_build(description, major, 0);
    memcpy(&description->layout, &layout, sizeof(layout));
    return runtime_set_root(file, description,
                            runtime_file_symbol(file, "JNI_CreateJavaVM").address, root);
}

static void read_status(struct memory *memory, const struct interpreter_place *place,
                        struct app_status *status)
{
    const struct hotspot_layout *layout = HOTSPOT_LAYOUT(place);
    hotspot_read_epochs(memory, place, status->epochs);
    status->has_perf_map = (uint8_t)memory_u32(memory, place->root + layout->keeps_frame_pointer) ||
                           (uint8_t)memory_u32(memory, place->root + layout->dumps_perf_map);
    status->is_unfit = hotspot_is_unfit(memory);
}

const struct runtime hotspot_runtime = {"java",
                                        "Java",
                                        "jvm",
                                        recognise,
                                        hotspot_read_method,
                                        hotspot_read_blob,
                                        read_status,
                                        hotspot_unwind,
                                        "run it with -XX:+PreserveFramePointer and a perf map",
                                        .walk = hotspot_step};
