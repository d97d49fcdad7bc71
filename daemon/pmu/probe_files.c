#include "pmu/probe_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/text.h"
#include "system/module_file.h"

enum { MOST_PLACES = 4096 };

static bool is_same_file(const struct module *module, const struct stat *status)
{
    struct stat own;
    return fstat(module->file.fd, &own) == 0 && own.st_dev == status->st_dev &&
           own.st_ino == status->st_ino && module_file_is_unchanged(module);
}

static struct module *new_module(int root, int fd, const char *path, const struct stat *status)
{
    struct module *module = module_new(MODULE_FILE, path, fcntl(fd, F_DUPFD_CLOEXEC, 0));
    module->file.size = status->st_size;
    module->file.mtime_ns = file_mtime_ns(status);
    module->root = root < 0 ? -1 : fcntl(root, F_DUPFD_CLOEXEC, 0);
    module->user = (struct user){status->st_uid, status->st_gid};
    return module;
}

static void end_inspector(struct probe_files *files)
{
    if (files->inspector)
        inspector_free(TAKE(files->inspector));
    files->inspected = NULL;
}

/* Its answer decides where the kernel writes, so it must have read no other file. */
static int choose_inspector(struct probe_files *files, const struct module *file,
                            struct error *error)
{
    if (files->inspected == file)
        return 0;
    end_inspector(files);
    TRY(inspector_new("pmcd-sites", 10 * SECOND, &files->inspector, error));
    files->inspected = file;
    return 0;
}

static int inspect(struct probe_files *files, struct probe_place *place, struct error *error)
{
    TRY(choose_inspector(files, place->file, error));
    AUTO_BUFFER question = {0};
    buffer_add_string(&question, place->name.provider);
    buffer_add_string(&question, place->name.name);
    CLEANUP(inspection_release)
    struct inspection inspection = {.verb = INSPECT_PROBE, .module = module_ref(place->file)};
    for (size_t at = 0; at < question.len; at += sizeof(uint64_t)) {
        vec_add(&inspection.offsets, 0);
        memcpy(vec_last(&inspection.offsets), question.at + at,
               MIN(question.len - at, sizeof(uint64_t)));
    }
    inspector_ask_and_wait(files->inspector, &inspection);
    if (inspection.result < 0)
        return fail(error, EINVAL,
                    "cannot read %s (%s)" CURE "name a 64-bit program or library of this machine",
                    place->name.path, strerror(-inspection.result));
    struct cursor reply = cursor_over(inspection.reply.at, inspection.reply.len);
    place->hint = text_clean(cursor_string(&reply));
    for (struct probe_site site; reply.left && place->sites.len <= INSPECT_MAX_SITES;) {
        cursor_copy(&reply, &site, sizeof(site));
        vec_add(&place->sites, site);
    }
    return reply.failed ? fail(error, EPROTO, "cannot read %s", place->name.path) : 0;
}

static int check(const struct probe_place *place, struct error *error)
{
    const struct probe_name *name = &place->name;
    if (place->sites.len > INSPECT_MAX_SITES)
        return fail(error, EINVAL,
                    "%s has '%s' in more than %d places" CURE "name one by its symbol", name->path,
                    name->name, INSPECT_MAX_SITES);
    if (place->sites.len)
        return 0;
    if (text_equal(place->hint, INSPECT_INDIRECT))
        return fail(error, EINVAL,
                    "'%s' in %s only chooses among several functions, when a program starts" CURE
                    "probe the one that 'pmcctl report' shows in its place",
                    name->name, name->path);
    return fail(error, ENOENT, "%s has no %s '%s%s%s'" CURE "%s%.200s", name->path,
                *name->provider ? "USDT probe" : "function", name->provider,
                *name->provider ? ":" : "", name->name,
                *place->hint      ? "the nearest is "
                : *name->provider ? "'readelf -n' lists those that it has"
                                  : "it may be inlined, or need the file's debug symbols",
                place->hint);
}

static void free_place(struct probe_place *place)
{
    if (!place)
        return;
    module_unref(place->file);
    vec_free(&place->sites);
    free(place->hint);
    free(place);
}
DEFINE_CLEANUP(struct probe_place *, free_place)

int probe_files_find(struct probe_files *files, int root, int fd, const struct probe_name *name,
                     const struct probe_place **place, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(error, EINVAL, "%s is no file" CURE "name a program or a library", name->path);
    struct module *file = NULL;
    vec_each(known, &files->known) {
        if ((*known)->file != file && !is_same_file((*known)->file, &status))
            continue;
        file = (*known)->file;
        if (text_equal((*known)->name.name, name->name) &&
            text_equal((*known)->name.provider, name->provider))
            return check(*place = *known, error);
    }
    if (files->known.len == MOST_PLACES)
        return fail(error, EBUSY, "the targets have too many different files to probe");
    CLEANUP(free_placep) struct probe_place *made = NEW(struct probe_place);
    made->file = file ? module_ref(file) : new_module(root, fd, name->path, &status);
    made->name = *name;
    int result = inspect(files, made, error);
    if (result < 0) {
        end_inspector(files);
        return result;
    }
    vec_add(&files->known, made);
    return check(*place = TAKE(made), error);
}

void probe_files_release(struct probe_files *files)
{
    end_inspector(files);
    vec_each(place, &files->known)
        free_place(*place);
    vec_free(&files->known);
}
