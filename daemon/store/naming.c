#include "store/naming.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"

enum { MAX_FAILURES = 4 }; /* of one module, after which `resolve` is the way to its names */
static const int64_t retry_interval = 5 * SECOND;

struct question {
    struct inspection inspection;
    struct segment *segment;
    uint32_t module;
    VEC(uint32_t) frames;
    bool is_last_try;
};

struct answer {
    uint64_t start;
    const char *owner;
    size_t count;
    struct {
        const char *name, *source;
        uint32_t line, start_line;
    } functions[STACK_MAX_INLINED];
};

static const char *read_name(struct cursor *reply)
{
    const char *name = cursor_string(reply);
    reply->failed |= strlen(name) > INSPECT_MAX_NAME;
    return name;
}

static bool read_answer(struct cursor *reply, struct answer *answer)
{
    answer->start = cursor_u64(reply);
    answer->owner = read_name(reply);
    answer->count = cursor_u8(reply);
    reply->failed |= answer->count < 1 || answer->count > STACK_MAX_INLINED;
    for (size_t i = 0; i < answer->count && !reply->failed; i++) {
        answer->functions[i].name = read_name(reply);
        answer->functions[i].source = read_name(reply);
        answer->functions[i].line = cursor_u32(reply);
        answer->functions[i].start_line = cursor_u32(reply);
    }
    return !reply->failed;
}

static void name_frame(struct segment *segment, uint32_t number, const struct answer *answer)
{
    struct segment_frame frame = segment->frames.at[number - 1];
    const struct segment_module *module = &segment->modules.at[frame.module - 1];
    enum frame_kind kind = module_traits[module->kind].frame_kind;
    bool has_addresses =
        kind == FRAME_KERNEL || kind == FRAME_GENERATED; /* not offsets in a file */
    /* Named for its start, a function without a symbol is still one row of a report. */
    AUTO_FREE char *by_start = !*answer->functions[answer->count - 1].name && !has_addresses
                                   ? mem_printf("%s+0x%" PRIx64, module->name, answer->start)
                                   : NULL;
    if (has_addresses)
        frame.module = segment_add_owner(segment, module->kind, answer->owner, module->runtime)
                           ?: frame.module;
    frame.is_named = *answer->functions[answer->count - 1].name;

    if (!frame.is_named && !by_start)
        return;
    frame.outer = 0;
    for (size_t i = answer->count; i--;) {
        const char *name = answer->functions[i].name;
        frame.function = segment_add_symbol(segment, *name || !by_start ? name : by_start);
        frame.source = segment_add_symbol(segment, answer->functions[i].source);
        frame.line = answer->functions[i].line;
        frame.start_line = answer->functions[i].start_line;
        uint32_t outer = i ? segment_add_inlined(segment, frame) : 0;
        if (!outer)
            break;
        frame.outer = outer;
    }
    segment->frames.at[number - 1] = frame;
    segment_touch_frame(segment, number);
}

bool naming_apply(struct segment *segment, uint32_t module, const uint32_t *frames, size_t count,
                  struct cursor reply)
{
    const char *build_id = cursor_string(&reply);
    struct answer answer;
    struct cursor trial = reply;
    for (size_t i = 0; i < count && read_answer(&trial, &answer); i++) {
    }
    if (trial.failed || trial.left || !inspect_is_build_id(build_id))
        return false;

    struct segment_module *row = &segment->modules.at[module - 1];
    if (row->build_id && strcmp(row->build_id, build_id) != 0)
        return false;
    if (!row->build_id && *build_id) {
        row->build_id = mem_strdup(build_id);
        row->changed = segment->changed = true;
    }
    for (size_t i = 0; i < count && read_answer(&reply, &answer); i++)
        name_frame(segment, frames[i], &answer);
    return true;
}

/* Not for a file that has no names, or no longer those of what ran. */
static bool has_failed(const struct inspection *inspection)
{
    return inspection->result < 0 && inspection->result != -ENOEXEC &&
           !module_whole(inspection->module)->unnameable;
}

static bool may_work_later(const struct inspection *inspection)
{
    const struct module *module = module_whole(inspection->module);
    return has_failed(inspection) &&
           (inspection->result == -EAGAIN || module->names_backoff.failures < MAX_FAILURES);
}

static void keep_for_retry(const struct question *question)
{
    const struct inspection *inspection = &question->inspection;
    struct segment *segment = question->segment;
    for (size_t i = 0; i < question->frames.len; i++)
        if (!segment->frames.at[question->frames.at[i] - 1].is_named)
            vec_add(&segment->unmapped,
                    {{module_ref(inspection->module), inspection->offsets.at[i]},
                     question->module,
                     question->frames.at[i]});
    if (!question->frames.len)
        vec_add(&segment->unmapped, {{module_ref(inspection->module), 0}, question->module, 0});
}

static void ask_in_halves(const struct question *whole);

static void take_answer(void *argument)
{
    AUTO_FREE struct question *question = argument;
    struct inspection *inspection = &question->inspection;
    if (inspection->result == 0 &&
        !naming_apply(question->segment, question->module, question->frames.at,
                      question->frames.len,
                      cursor_over(inspection->reply.at, inspection->reply.len)))
        log_line("an inspector gave a malformed answer about %s, which stays unnamed",
                 inspection->module->path);
    struct segment *segment = question->segment;
    if (inspection->is_damaged)
        segment_note_damaged_dump(segment, module_dump(inspection->module)->path);
    if (inspection->result == -EMSGSIZE && question->frames.len > 1)
        ask_in_halves(question);
    else if (!question->is_last_try &&
             ((module_is_named_late(inspection->module) && !inspection->is_damaged) ||
              may_work_later(inspection)))
        keep_for_retry(question);
    else if (has_failed(inspection) && inspection->module->kind == MODULE_FILE &&
             question->frames.len)
        segment->failed_module = question->module;
    segment->changed |= --segment->awaited == 0 && segment->is_stored_as_pending;
    inspection_release(inspection);
    vec_free(&question->frames);
}

static int compare_nameless(const void *a, const void *b)
{
    const struct nameless *first = a, *second = b;
    return COMPARE(first->at.module->serial, second->at.module->serial)
               ?: COMPARE(first->at.offset, second->at.offset);
}

static struct question *new_question(struct segment *segment, const struct nameless *first)
{
    struct question *question = NEW(struct question);
    question->inspection =
        (struct inspection){.verb = INSPECT_NAMES,
                            .module = module_ref(first->at.module),
                            .client = segment->recording_id,
                            .done = {segment->writer->answers, take_answer, question}};
    question->segment = segment;
    question->module = first->module;
    question->is_last_try = segment->is_closing || module_has_ended(first->at.module);
    return question;
}

static bool needs_inspector(const struct nameless *code)
{
    switch (module_name_source(code->at.module)) {
    case NAMES_IN_ELF:
        return module_has_file(code->at.module);
    case NAMES_IN_KALLSYMS:
        return code->at.offset != 0; /* which stands for a kernel whose addresses are hidden */
    case NAMES_IN_PERF_MAP:
    case NAMES_IN_JITDUMP:
        return true;
    default:
        return false;
    }
}

static void send_question(struct question *question)
{
    if (!question)
        return;
    question->segment->awaited++;
    inspector_ask(question->segment->writer->names, &question->inspection);
}

/* Long names, inlined deeply, can make a reply larger than one may be. */
static void ask_in_halves(const struct question *whole)
{
    struct nameless code = {.at.module = whole->inspection.module, .module = whole->module};
    struct question *halves[] = {new_question(whole->segment, &code),
                                 new_question(whole->segment, &code)};
    for (size_t i = 0; i < whole->frames.len; i++) {
        struct question *half = halves[2 * i / whole->frames.len];
        vec_add(&half->frames, whole->frames.at[i]);
        vec_add(&half->inspection.offsets, whole->inspection.offsets.at[i]);
    }
    send_question(halves[0]);
    send_question(halves[1]);
}

static void name_from_module(struct segment *segment, const struct nameless *code)
{
    const struct module *module = code->at.module;
    struct answer answer = {.owner = "", .count = 1, .functions = {{module->name, ""}}};
    if (module->kind == MODULE_APP_FUNCTION) {
        answer.functions[0].source = segment->modules.at[code->module - 1].path;
        answer.functions[0].line = code->at.offset;
    }
    name_frame(segment, code->frame, &answer);
}

void naming_ask(struct segment *segment)
{
    struct question *question = NULL;
    vec_sort(&segment->nameless, compare_nameless);
    vec_each(code, &segment->nameless) {
        if (module_name_source(code->at.module) == NAMES_IN_MODULE) {
            name_from_module(segment, code);
            continue;
        }
        if (!needs_inspector(code))
            continue;
        if (!question || question->inspection.module != code->at.module ||
            question->frames.len == INSPECT_MAX_OFFSETS) {
            send_question(question);
            question = new_question(segment, code);
        }
        if (code->frame) {
            vec_add(&question->frames, code->frame);
            vec_add(&question->inspection.offsets, code->at.offset);
        }
    }
    send_question(question);
    segment->nameless.len = 0;
}

void naming_retry(struct segment *segment, bool is_last)
{
    int64_t now = clock_monotonic();
    bool all_are_due = is_last || now >= segment->next_retry;
    segment->is_closing |= is_last;
    /* Each can cost a pass over its map, so the more there are, the less often. */
    if (all_are_due)
        segment->next_retry =
            now + retry_interval + (int64_t)segment->unmapped.len * 2 * MILLISECOND;

    VEC(struct module *) held = {0};
    size_t kept = 0;
    vec_each(code, &segment->unmapped) {
        if (all_are_due || module_has_ended(code->at.module)) {
            vec_add(&segment->nameless, *code);
            vec_add(&held, code->at.module);
        } else {
            segment->unmapped.at[kept++] = *code;
        }
    }
    segment->unmapped.len = kept;
    naming_ask(segment);
    vec_each(module, &held)
        module_unref(*module);
    vec_free(&held);
}
