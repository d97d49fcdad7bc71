#include "inspect/kernel_answer.h"

#include "base/scope.h"
#include "base/text.h"
#include "bpf/kernel_names.h"
#include "demangle/demangle.h"
#include "inspect/answer.h"

/* It may have come since the sample was taken, and only kallsyms says whether it is one. */
static bool may_be_bpf_program(const struct module *module, const struct kernel_name *found)
{
    return module != module_kernel() && !*found->owner && text_starts(found->name, "bpf_");
}

bool kernel_answer(struct inspection *inspection)
{
    if (module_name_source(inspection->module) != NAMES_IN_KALLSYMS)
        return false;
    struct buffer *reply = &inspection->reply;
    buffer_truncate(reply, 0);
    buffer_add_string(reply, NULL);
    vec_each(address, &inspection->offsets) {
        struct kernel_name found;
        if (!kernel_names_find(*address, &found) || may_be_bpf_program(inspection->module, &found))
            return false;
        answer_address(reply, found.start, found.owner, 1);
        AUTO_FREE char *name = demangle_name(found.name, NULL); /* for Rust */
        answer_function(reply, name, NULL, 0, 0);
    }
    inspection->result = 0;
    return true;
}
