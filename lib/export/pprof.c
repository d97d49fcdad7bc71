/* Gzipped protobuf. Messages that follow each other merge, so it is written a piece at a time. */
#define ZLIB_CONST
#include <inttypes.h>
#include <zlib.h>

#include "export/export.h"
#include "pprof.pb-c.h"

enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8 };
#define MAPPING_ROOM (INT64_C(1) << 36)

struct pprof {
    struct export *export;
    struct profile *profile;
    z_stream zip;
    struct buffer packed;
    /* Not the profile's own texts, which also name what the filter left out. */
    struct intern strings;
    struct map string_numbers; /* by the profile's text */
    struct map mappings;       /* a binary's index -> id */
    struct map functions;      /* (name, file and first line) -> id */
    struct map namesakes;      /* the names of functions in several source files */
    struct map locations;      /* inner_key, and the outermost location -> id */
    struct intern inner_chains;
    /* By node, once it has been in a stack: its location's id, and the node of the next. */
    struct link {
        uint32_t id, caller;
    } * links;
    VEC(uint64_t) stack;
    /* Fields of a Sample, packed. Its labels take the most room, and are the same for a task. */
    struct buffer sample, labels;
    struct span {
        size_t start, size;
    } * labels_of_task;
    uint32_t truncated; /* a text */
};

static int64_t string(struct pprof *pprof, const char *text)
{
    return intern_text(&pprof->strings, text);
}

static int64_t string_of(struct pprof *pprof, uint32_t text)
{
    if (text && !map_get(&pprof->string_numbers, text, 0))
        map_put(&pprof->string_numbers, text, 0, string(pprof, profile_text(pprof->profile, text)));
    return (int64_t)map_get(&pprof->string_numbers, text, 0);
}

static void put(struct pprof *pprof, const Pprof__Profile *piece)
{
    pprof__profile__pack(piece,
                         buffer_extend(&pprof->packed, pprof__profile__get_packed_size(piece)));
}

#define PUT_ONE(pprof, field, item)                   \
    do {                                              \
        __typeof__(item) one_ = (item);               \
        Pprof__Profile piece_ = PPROF__PROFILE__INIT; \
        piece_.field = &one_;                         \
        piece_.n_##field = 1;                         \
        put(pprof, &piece_);                          \
    } while (0)

static int squeeze(struct pprof *pprof, bool is_last)
{
    if (pprof->packed.len < WIRE_CHUNK && !is_last)
        return 0;
    struct buffer *out = &pprof->export->pending;
    pprof->zip.next_in = (const uint8_t *)pprof->packed.at;
    pprof->zip.avail_in = pprof->packed.len;
    do {
        pprof->zip.next_out = buffer_extend(out, pprof->zip.avail_out = WIRE_CHUNK);
        deflate(&pprof->zip, is_last ? Z_FINISH : Z_NO_FLUSH);
        buffer_truncate(out, out->len - pprof->zip.avail_out);
    } while (!pprof->zip.avail_out);
    buffer_truncate(&pprof->packed, 0);
    return export_flush(pprof->export);
}

/* Processes map a file at different addresses, so here each file has one of its own. */
static uint64_t base_of(const struct binary *binary, uint64_t mapping_id)
{
    return binary->is_file ? mapping_id * MAPPING_ROOM : 0;
}

static uint64_t mapping_id(struct pprof *pprof, const struct binary *binary)
{
    uint64_t index = binary - pprof->profile->binaries.at,
             known = map_get(&pprof->mappings, index, 0);
    if (known)
        return known;
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = pprof->mappings.count + 1;
    mapping.start = base_of(binary, mapping.id);
    mapping.end = binary->is_file ? mapping.start + (binary->size ?: MAPPING_ROOM) : UINT64_MAX;
    mapping.path = string_of(pprof, binary->path);
    mapping.build_id = string_of(pprof, binary->build_id);
    mapping.has_functions = mapping.has_files = mapping.has_lines = mapping.has_inlined = true;
    PUT_ONE(pprof, mappings, &mapping);
    map_put(&pprof->mappings, index, 0, mapping.id);
    return mapping.id;
}

/* A function has a file, but pprof's reports add up all functions of one name. */
static void find_namesakes(struct pprof *pprof)
{
    if (!pprof->profile->summary.n_languages)
        return;
    AUTO_MAP files = {0}; /* by name, the first + 1 */
    vec_each(location, &pprof->profile->locations) {
        uint64_t first = map_get(&files, location->function, 0), file = location_file(location);
        if (!first)
            map_put(&files, location->function, 0, file + 1);
        else if (first != file + 1)
            map_put(&pprof->namesakes, location->function, 0, 1);
    }
}

static uint64_t function_id(struct pprof *pprof, const struct location *location)
{
    uint32_t name = location->function, file = location->source;
    uint64_t place = (uint64_t)location->start_line << 32 | file;
    if (!map_get(&pprof->functions, name, place)) {
        Pprof__Function function = PPROF__FUNCTION__INIT;
        function.id = pprof->functions.count + 1;
        AUTO_FREE char *full = map_get(&pprof->namesakes, name, 0)
                                   ? profile_full_name(pprof->profile, location)
                                   : NULL;
        function.name = full ? string(pprof, full) : string_of(pprof, name);
        function.file = string_of(pprof, file);
        function.start_line = location->start_line;
        PUT_ONE(pprof, functions, &function);
        map_put(&pprof->functions, name, place, function.id);
    }
    return map_get(&pprof->functions, name, place);
}

static uint64_t put_location(struct pprof *pprof, const struct location *const *chain, size_t count,
                             bool is_mapped)
{
    Pprof__Line lines[STACK_MAX_INLINED], *pointers[STACK_MAX_INLINED];
    for (size_t i = 0; i < count; i++) {
        pprof__line__init(pointers[i] = &lines[i]);
        lines[i].function_id = function_id(pprof, chain[i]);
        lines[i].line = chain[i]->line;
    }
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = pprof->locations.count + 1;
    if (is_mapped) {
        const struct binary *binary = &pprof->profile->binaries.at[chain[0]->binary];
        location.mapping_id = mapping_id(pprof, binary);
        location.address = base_of(binary, location.mapping_id) + chain[0]->address;
    }
    location.lines = pointers;
    location.n_lines = count;
    PUT_ONE(pprof, locations, &location);
    return location.id;
}

/* Stands for all of a chain but its outermost location. The innermost alone would not do: a fleet's
 * locations have no addresses, so different chains can have the same ends. */
static uint64_t inner_key(struct pprof *pprof, const struct location *const *chain, size_t count)
{
    return count > 2 ? intern_bytes(&pprof->inner_chains, chain, (count - 1) * sizeof(void *))
                     : (uintptr_t)chain[0];
}

static struct link find_link(struct pprof *pprof, uint32_t node)
{
    const struct profile *profile = pprof->profile;
    const struct location *chain[STACK_MAX_INLINED];
    size_t count = 0;
    do {
        chain[count++] = profile_location(profile, node);
        node = profile->nodes.at[node].parent;
    } while (node && chain[count - 1]->is_inlined && count < LENGTH(chain));
    uint64_t inner = inner_key(pprof, chain, count), outer = (uintptr_t)chain[count - 1],
             id = map_get(&pprof->locations, inner, outer);
    if (!id)
        map_put(&pprof->locations, inner, outer, id = put_location(pprof, chain, count, true));
    return (struct link){id, node};
}

static void find_stack(struct pprof *pprof, const struct entry *entry)
{
    pprof->stack.len = 0;
    for (uint32_t node = entry->node; node; node = pprof->links[node].caller) {
        if (!pprof->links[node].id)
            pprof->links[node] = find_link(pprof, node);
        vec_add(&pprof->stack, pprof->links[node].id);
    }
    if (!entry->cut)
        return;
    const struct location *mark = &(struct location){pprof->truncated};
    if (!map_get(&pprof->locations, 0, 0))
        map_put(&pprof->locations, 0, 0, put_location(pprof, &mark, 1, false));
    vec_add(&pprof->stack, map_get(&pprof->locations, 0, 0));
}

static size_t pack_fields(const Pprof__Sample *sample, struct buffer *onto)
{
    return pprof__sample__pack(sample, buffer_extend(onto, pprof__sample__get_packed_size(sample)));
}

static struct span pack_labels(struct pprof *pprof, uint32_t index)
{
    const struct selection *selection = &pprof->profile->selection;
    const struct selected_task *task = &selection->tasks.at[index];
    const struct selected_process *process = &selection->processes.at[task->process];
    const uint32_t *identity = task->identity.of;
    const struct {
        const char *key;
        uint32_t text;
        int64_t number;
    } facts[] = {{"thread", task->comm},
                 {"process", process->comm},
                 {"host", process->host},
                 {"cgroup", task->cgroup},
                 {"pid", 0, process->pid},
                 {"tid", 0, task->tid},
                 {"exe", identity[IDENTITY_EXE]},
                 {"service", identity[IDENTITY_SERVICE]},
                 {"unit", identity[IDENTITY_UNIT]},
                 {"container", identity[IDENTITY_CONTAINER]}};
    Pprof__Label labels[LENGTH(facts)], *pointers[LENGTH(facts)];
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    for (size_t i = 0; i < LENGTH(facts); i++) {
        pprof__label__init(&labels[i]);
        labels[i].key = string(pprof, facts[i].key);
        labels[i].text = string_of(pprof, facts[i].text);
        labels[i].number = facts[i].number;
        if (facts[i].text || facts[i].number)
            pointers[sample.n_labels++] = &labels[i];
    }
    sample.labels = pointers;
    size_t start = pprof->labels.len;
    return (struct span){start, pack_fields(&sample, &pprof->labels)};
}

static void put_sample(struct pprof *pprof, const struct entry *entry)
{
    struct span *labels = &pprof->labels_of_task[entry->task];
    if (!labels->size)
        *labels = pack_labels(pprof, entry->task);
    find_stack(pprof, entry);
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.location_ids = pprof->stack.at;
    sample.n_location_ids = pprof->stack.len;
    int64_t values[] = {(int64_t)entry->samples, (int64_t)entry->weight};
    sample.values = values;
    sample.n_values = LENGTH(values);
    buffer_truncate(&pprof->sample, 0);
    pack_fields(&sample, &pprof->sample);
    if (labels->size)
        buffer_add(&pprof->sample, pprof->labels.at + labels->start, labels->size);
    Pprof__PackedSample piece = PPROF__PACKED_SAMPLE__INIT;
    piece.sample = (ProtobufCBinaryData){pprof->sample.len, (uint8_t *)pprof->sample.at};
    pprof__packed_sample__pack(
        &piece, buffer_extend(&pprof->packed, pprof__packed_sample__get_packed_size(&piece)));
}

/* That by which other tools know it. */
static const char *usual_name(const char *event)
{
    return strstr(event, "-clock")           ? "cpu"
           : text_equal(event, SCHEMA_ALLOC) ? "alloc_space"
           : text_equal(event, SCHEMA_INUSE) ? "inuse_space"
                                             : event;
}

static void put_header(struct pprof *pprof)
{
    const struct profile *profile = pprof->profile;
    const Pmcd__Summary *summary = &profile->summary;
    Pprof__Quantity count = PPROF__QUANTITY__INIT, weight = PPROF__QUANTITY__INIT,
                    *quantities[] = {&count, &weight};
    count.name = string(pprof, "samples");
    count.unit = string(pprof, "count");
    weight.name = string(pprof, usual_name(summary->event));
    weight.unit = string(pprof, summary->unit);
    AUTO_FREE char *note =
        mem_printf("pmcd, %s: %" PRIu64 " samples, %" PRIu64 " lost, %" PRIu64 " truncated",
                   summary->event, summary->samples, summary->lost, summary->truncated);
    int64_t comment = string(pprof, note);
    Pprof__Profile header = PPROF__PROFILE__INIT;
    header.quantities = quantities;
    header.n_quantities = LENGTH(quantities);
    header.time_ns = summary->since_ns;
    header.duration_ns = summary->until_ns - summary->since_ns;
    header.period_quantity = &weight;
    header.period =
        (int64_t)profile->selection.period ?: (int64_t)(summary->total / MAX(summary->samples, 1));
    header.comments = &comment;
    header.n_comments = 1;
    put(pprof, &header);

    const struct binary *program = profile_main_program(profile);
    if (program)
        mapping_id(pprof, program);
}

static int put_all(struct pprof *pprof)
{
    find_namesakes(pprof);
    put_header(pprof);
    vec_each(entry, &pprof->profile->entries) {
        put_sample(pprof, entry);
        TRY(squeeze(pprof, false));
    }
    for (size_t number = 0; number <= pprof->strings.items.len; number++) {
        PUT_ONE(pprof, strings, (char *)intern_get(&pprof->strings, number));
        TRY(squeeze(pprof, false));
    }
    return squeeze(pprof, true);
}

int pprof_write(struct export *export)
{
    struct pprof pprof = {export, export->profile};
    if (deflateInit2(&pprof.zip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return fail(export->query->error, ENOMEM, "out of memory");
    pprof.truncated = intern_text(&pprof.profile->selection.texts, "[truncated]");
    AUTO_FREE struct link *links = pprof.links =
        mem_zeroed(pprof.profile->nodes.len, sizeof(*links));
    AUTO_FREE struct span *labels = pprof.labels_of_task =
        mem_zeroed(pprof.profile->selection.tasks.len, sizeof(*labels));
    int result = put_all(&pprof);
    deflateEnd(&pprof.zip);
    buffer_free(&pprof.packed);
    buffer_free(&pprof.sample);
    buffer_free(&pprof.labels);
    intern_free(&pprof.strings);
    map_free(&pprof.string_numbers);
    map_free(&pprof.mappings);
    map_free(&pprof.functions);
    map_free(&pprof.namesakes);
    map_free(&pprof.locations);
    intern_free(&pprof.inner_chains);
    vec_free(&pprof.stack);
    return result;
}
