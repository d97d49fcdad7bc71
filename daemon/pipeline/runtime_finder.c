#include "pipeline/runtime_finder.h"

#include "runtime/runtime.h"

struct search {
    struct inspection inspection;
    struct runtime_finder *finder;
};

static void take_answer(void *argument)
{
    AUTO_FREE struct search *search = argument;
    struct inspection *inspection = &search->inspection;
    struct module *module = inspection->module;
    struct runtime_description description = {0};
    if (inspection->result == 0 && inspection->reply.len == sizeof(description))
        memcpy(&description, inspection->reply.at, sizeof(description));
    /* The rest needs no check: it only steers reads that can fail, in processes that run this file.
     */
    description.problem[sizeof(description.problem) - 1] = 0;
    if (runtime_by_number(description.number)) {
        module->file.runtime = mem_copy(&description, sizeof(description));
        module->language = runtime_by_number(description.number)->language;
        search->finder->has_found_one = true;
    }
    module->file.runtime_is_asked = inspection->result == 0 || inspection->result == -ENOEXEC;
    search->finder->awaited--;
    inspection_release(inspection);
}

void runtime_finder_ask(struct runtime_finder *finder, uint64_t client, struct module *module)
{
    if (!module_has_file(module) || module_lacks_rules(module))
        return;
    struct search *search = NEW(struct search);
    *search = (struct search){{.verb = INSPECT_RUNTIME,
                               .module = module_ref(module),
                               .client = client,
                               .done = {finder->mailbox, take_answer, search}},
                              finder};
    module->file.runtime_is_asked = true;
    finder->awaited++;
    inspector_ask(finder->inspector, &search->inspection);
}
