#include "store/resolve.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "format/language.h"
#include "store/history.h"
#include "store/naming.h"
#include "store/revision.h"
#include "system/module_file.h"
#include "system/safe_open.h"

struct stored_frame {
    int64_t id;
    uint64_t address;
    char *function;
    bool has_source, is_inlined;
};

/* One module's row, and those of its frames that are being asked about. */
struct resolving {
    int64_t recording_id, module_id;
    const char *path, *build_id;
    bool only_pending;
    const char *runtime;
    unsigned halvings; /* of the frames in one question, after replies that were too large */
    VEC(struct stored_frame) frames;
    struct inspection inspection;
    int64_t addresses, improved;
    bool is_another_build;
};

static bool is_better(const struct segment *segment, const struct segment_frame *now,
                      const struct stored_frame *before)
{
    const char *function = intern_get(&segment->symbols, now->function);
    if (!*before->function)
        return now->function;
    if (!now->is_named || (before->has_source && !now->source))
        return false;
    return (now->source && !before->has_source) || (now->outer && !before->is_inlined) ||
           (!before->is_inlined && !text_equal(function, before->function));
}

#define OF_ITS_SEGMENT "FROM segment WHERE first_id = (SELECT segment_id FROM module WHERE id = ?)"

static void note_revision(struct writer *writer, const struct resolving *work)
{
    struct db_values module = DB_VALUES(db_integer(work->module_id));
    int64_t since_ns = writer_get(writer, "SELECT first_ns " OF_ITS_SEGMENT, module);
    history_note_revised(writer, work->recording_id, since_ns);
    revision_note(writer, work->recording_id, since_ns,
                  writer_get(writer, "SELECT last_ns + 1 " OF_ITS_SEGMENT, module));
}

/* The new names get a segment of their own, which lasts as long as any earlier one. */
static void write_names(struct writer *writer, void *argument)
{
    struct resolving *work = argument;
    /* It may have been deleted, or these frames expired, in the meantime. */
    if (!writer_get(writer,
                    "SELECT 1 FROM recordings, frame WHERE recordings.id = ? AND frame.id = ?",
                    DB_VALUES(db_integer(work->recording_id), db_integer(work->frames.at->id))))
        return;
    struct segment *segment = segment_new(writer, work->recording_id);
    segment->is_supplement = true;
    vec_add(&segment->modules, {.id = work->module_id,
                                .kind = work->inspection.module->kind,
                                .name = mem_strdup(text_basename(work->path)),
                                .build_id = mem_strdup(work->build_id),
                                .runtime = work->runtime});
    if (work->inspection.module->kind == MODULE_KERNEL)
        map_put(&segment->module_numbers, 0, intern_hash(work->path, strlen(work->path)), 1);
    AUTO_FREE uint32_t *numbers = mem_zeroed(work->frames.len, sizeof(*numbers));
    vec_each(frame, &work->frames) {
        vec_add(&segment->frames,
                {.address = frame->address, .module = 1, .foreign_id = frame->id});
        numbers[segment->frames.len - 1] = segment->frames.len;
    }
    work->is_another_build =
        !naming_apply(segment, 1, numbers, work->frames.len,
                      cursor_over(work->inspection.reply.at, work->inspection.reply.len));

    segment->changed_frames.len = 0;
    for (size_t i = 0; i < work->frames.len && !work->is_another_build; i++) {
        if (!is_better(segment, &segment->frames.at[i], &work->frames.at[i]))
            continue;
        work->improved++;
        for (uint32_t number = i + 1; number; number = segment->frames.at[number - 1].outer)
            vec_add(&segment->changed_frames, number);
    }
    if (segment->modules.at[0].changed)
        writer_run(
            writer, "UPDATE module SET build_id = ? WHERE id = ?",
            DB_VALUES(db_text(segment->modules.at[0].build_id), db_integer(work->module_id)));
    segment->modules.at[0].changed = false;
    segment->changed = segment->changed_frames.len;
    if (segment->changed)
        note_revision(writer, work);
    segment_write(segment);
    segment_free(segment);
}

static void clear_frames(struct resolving *work)
{
    vec_each(frame, &work->frames)
        free(frame->function);
    vec_free(&work->frames);
    work->inspection.offsets.len = 0;
}

static void resolving_release(struct resolving *work)
{
    clear_frames(work);
    inspection_release(&work->inspection);
}

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(((const struct stored_frame *)a)->address,
                   ((const struct stored_frame *)b)->address);
}

/* Reads the next frames after `*after`, and ends its transaction before the slow part. */
static int read_frames(const struct resolver *resolver, struct resolving *work, int64_t *after)
{
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(resolver->db,
                   "SELECT f.id, f.address, (SELECT name FROM symbol WHERE id = f.function_id), "
                   "f.source_id, f.outer_id"
                   " FROM module m CROSS JOIN segment s ON s.first_id = m.segment_id"
                   " CROSS JOIN frame f ON f.id BETWEEN max(s.first_id, ?2 + 1) AND s.last_id"
                   " WHERE m.id = ?1 AND f.module_id = ?1 AND NOT f.is_outer AND (f.function_id IS "
                   "NULL OR NOT ?3)"
                   " AND (f.address OR m.kind = 'file') ORDER BY f.id LIMIT ?4",
                   DB_VALUES(db_integer(work->module_id), db_integer(*after),
                             db_integer(work->only_pending),
                             db_integer(INSPECT_MAX_OFFSETS >> work->halvings)),
                   &row, resolver->error));
    int found;
    while ((found = db_step(row, resolver->error)) > 0) {
        vec_add(&work->frames, { *after = sqlite3_column_int64(row, 0),
                                 sqlite3_column_int64(row, 1), mem_strdup(db_column_text(row, 2)),
                                 sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4)});
    }
    vec_sort(&work->frames, compare_addresses);
    vec_each(frame, &work->frames)
        vec_add(&work->inspection.offsets, frame->address);
    return found;
}

struct stored_module {
    int64_t id, size, mtime_ns;
    char *path, *build_id;
    bool is_kernel;
    uint32_t map_pid, map_uid; /* of generated code */
    int64_t first_ns;          /* of its segment */
    const char *runtime;
};

/* A map that was complete before the segment began has been read then, or is another process's. */
static struct module *open_perf_map(const struct stored_module *stored)
{
    CLEANUP(module_unrefp) struct module *code = module_new(MODULE_GENERATED, stored->path, -1);
    code->generated.map_pid = stored->map_pid;
    code->generated.born_ns = stored->first_ns;
    code->user = (struct user){stored->map_uid, USER_NOBODY};
    int64_t size, mtime_ns;
    AUTO_CLOSE int map = module_file_find_perf_map(code, 0, &size, &mtime_ns);
    return map < 0 ? NULL : module_new_view(MODULE_GENERATED_VIEW, code, 0, size);
}

/* Without a build ID to check, only the very same file will do. */
static struct module *open_module(const struct stored_module *stored, struct user caller,
                                  bool is_confined)
{
    if (stored->is_kernel)
        return module_ref(module_kernel());
    if (stored->map_pid)
        return open_perf_map(stored);
    AUTO_FREE char *restored = path_restore(stored->path);
    const char *path = restored;
    AUTO_CLOSE int fd = safe_open_as_user(caller, -1, path);
    if (fd < 0 && strcmp(path, stored->path) != 0)
        fd = safe_open_as_user(caller, -1, path = stored->path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    struct module *module = module_new(MODULE_FILE, path, take_fd(&fd));
    module->file.size = status.st_size;
    module->file.mtime_ns = file_mtime_ns(&status);
    module->user =
        status.st_uid && !is_confined ? (struct user){status.st_uid, status.st_gid} : caller;
    module->is_confined = is_confined;
    module->unnameable = !stored->build_id && (module->file.size != stored->size ||
                                               module->file.mtime_ns != stored->mtime_ns);
    return module;
}

static int resolve_module(const struct resolver *resolver, struct resolving *work,
                          const char **outcome)
{
    *outcome = work->inspection.module ? "read" : "gone";
    for (int64_t after = 0;; clear_frames(work)) {
        if (resolver->is_cancelled(resolver->context))
            return fail(resolver->error, ECANCELED, "cancelled");
        int64_t before = after;
        TRY(read_frames(resolver, work, &after));
        if (!work->frames.len)
            return 0;
        work->addresses += (int64_t)work->frames.len;
        if (strcmp(*outcome, "read") != 0)
            continue;
        work->inspection.client = work->recording_id;
        inspector_ask_and_wait(store_names(resolver->store), &work->inspection);
        if (work->inspection.result == -EMSGSIZE && work->frames.len > 1) {
            work->addresses -= (int64_t)work->frames.len;
            work->halvings++;
            after = before;
            continue;
        }
        if (work->inspection.result == 0)
            TRY(store_transact(resolver->store, write_names, work, resolver->error));
        if (work->inspection.result < 0 || work->is_another_build)
            *outcome = work->inspection.result == -ESTALE || work->is_another_build ? "changed"
                                                                                    : "unreadable";
    }
}

static int resolve_and_report(const struct resolver *resolver, struct resolving work)
{
    const char *outcome;
    int result = resolve_module(resolver, &work, &outcome);
    if (work.inspection.module && work.inspection.module != module_kernel())
        inspector_forget(store_names(resolver->store),
                         module_whole(work.inspection.module)->serial);
    bool lacks_debug_file = *work.inspection.missing_id && !work.is_another_build;
    if (result == 0 && work.addresses && resolver->report)
        result = resolver->report(
            resolver->context, &(struct resolved_file){
                                   work.path, work.build_id, outcome, work.addresses, work.improved,
                                   lacks_debug_file ? work.inspection.missing_id : NULL});
    resolving_release(&work);
    return result;
}

/* Which modules: a recording's files, or else what is pending in one segment. */
struct scope {
    int64_t recording_id, pending_segment;
    bool with_kernel, is_confined;
    struct user user;
    const struct given_files *given; /* or NULL */
};

/* Returns 1 with the next module after `stored->id`, or 0. */
static int next_module(const struct resolver *resolver, const struct scope *scope,
                       struct stored_module *stored)
{
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(
        resolver->db,
        "SELECT id, size, mtime_ns, path, build_id, kind = 'kernel', map_pid, map_uid,"
        " (SELECT first_ns FROM segment WHERE first_id = segment_id), runtime FROM module"
        " WHERE +recording_id = ?1 AND id > ?2 AND coalesce(segment_id = ?3, 1)"
        " AND (kind = 'file' OR map_pid OR ?4 AND kind = 'kernel' AND path = '[kernel]')"
        " ORDER BY id LIMIT 1",
        DB_VALUES(db_integer(scope->recording_id), db_integer(stored->id),
                  db_optional(scope->pending_segment, 0), db_integer(scope->with_kernel)),
        &row, resolver->error));
    int found = db_step(row, resolver->error);
    if (found > 0)
        *stored = (struct stored_module){sqlite3_column_int64(row, 0),
                                         sqlite3_column_int64(row, 1),
                                         sqlite3_column_int64(row, 2),
                                         mem_strdup(db_column_text(row, 3)),
                                         mem_strdup((const char *)sqlite3_column_text(row, 4)),
                                         sqlite3_column_int(row, 5),
                                         sqlite3_column_int64(row, 6),
                                         sqlite3_column_int64(row, 7),
                                         sqlite3_column_int64(row, 8),
                                         language_name(language_find(db_column_text(row, 9)))};
    return found;
}

static int resolve_modules(const struct resolver *resolver, const struct scope *scope)
{
    struct stored_module stored = {0};
    int found;
    while ((found = next_module(resolver, scope, &stored)) > 0) {
        AUTO_FREE char *path = stored.path, *build_id = stored.build_id;
        struct module *module = open_module(&stored, scope->user, scope->is_confined);
        if (stored.map_pid && !module) /* most generated code never has a map */
            continue;
        AUTO_FREE char *map =
            stored.map_pid ? mem_printf("/tmp/perf-%u.map", stored.map_pid) : NULL;
        TRY(resolve_and_report(
            resolver,
            (struct resolving){
                scope->recording_id, stored.id, map ?: path, build_id, scope->pending_segment,
                stored.runtime,
                .inspection = {.verb = INSPECT_NAMES, .module = module, .given = scope->given}}));
    }
    return found;
}

static void settle_segment(struct writer *writer, void *argument)
{
    writer_run(writer, "UPDATE segment SET pending_boot = NULL WHERE first_id = ?",
               DB_VALUES(db_integer(*(int64_t *)argument)));
}

/* Returns 1 with the next segment after the scope's, or 0. */
static int next_pending(const struct resolver *resolver, struct scope *scope)
{
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(
        resolver->db,
        "SELECT recording_id, first_id, pending_boot = ?1, is_confined, owner_uid"
        " FROM segment JOIN recording ON id = recording_id WHERE pending_boot IS NOT NULL"
        " AND first_id > ?2 AND first_id < ?3 ORDER BY first_id LIMIT 1",
        DB_VALUES(db_text(store_boot_id(resolver->store)), db_integer(scope->pending_segment),
                  db_integer(store_row_ids(resolver->store).segment)),
        &row, resolver->error));
    int found = db_step(row, resolver->error);
    bool is_confined = found > 0 && sqlite3_column_int(row, 3);
    if (found > 0)
        *scope =
            (struct scope){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                           sqlite3_column_int(row, 2), is_confined,
                           is_confined ? (struct user){sqlite3_column_int64(row, 4), USER_NOBODY}
                                       : (struct user){0, 0}};
    return found;
}

int resolve_pending(const struct resolver *resolver)
{
    struct scope scope = {0};
    int found;
    while ((found = next_pending(resolver, &scope)) > 0) {
        TRY(resolve_modules(resolver, &scope));
        TRY(store_transact(resolver->store, settle_segment, &scope.pending_segment,
                           resolver->error));
    }
    return found;
}

int resolve_recording(const struct resolver *resolver, int64_t recording_id, bool is_confined,
                      const struct given_files *given)
{
    return resolve_modules(resolver, &(struct scope){recording_id, .is_confined = is_confined,
                                                     .user = given->giver, .given = given});
}
