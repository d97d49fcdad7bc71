#include "inspect/debug_search.h"

#include <limits.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "inspect/protocol.h"
#include "inspect/timed_open.h"

#define DEBUG_ROOT MODULE_DEBUG_DIRECTORY

typedef VEC(char *) path_list;

static int directory_length(const char *path)
{
    return (int)(text_basename(path) - path);
}

static void add_link_places(path_list *paths, const char *binary, const char *link)
{
    int directory = directory_length(binary);
    vec_add(paths, mem_printf(DEBUG_ROOT "%s.debug", binary));
    if (!*link || strchr(link, '/'))
        return;
    vec_add(paths, mem_printf("%.*s%s", directory, binary, link));
    vec_add(paths, mem_printf("%.*s.debug/%s", directory, binary, link));
    vec_add(paths, mem_printf(DEBUG_ROOT "%.*s%s", directory, binary, link));
    /* Packages still file /usr/lib's debug files under /lib. */
    if (text_starts(binary, "/usr/"))
        vec_add(paths, mem_printf(DEBUG_ROOT "%.*s%s", directory - 4, binary + 4, link));
}

static void add_package_places(path_list *paths, const char *binary, const char *debug_path)
{
    vec_add(paths, mem_printf("%s.dwp", binary));
    if (debug_path != binary)
        vec_add(paths, mem_printf("%s.dwp", debug_path));
    vec_add(paths, mem_printf(DEBUG_ROOT "%s.dwp", binary));
}

/* Where it was built, or else where it would be had it moved with the program. */
static void add_split_unit_places(path_list *paths, const char *binary, const char *directory,
                                  const char *name)
{
    int beside = directory_length(binary);
    if (*name == '/') {
        vec_add(paths, mem_strdup(name));
    } else {
        vec_add(paths,
                mem_printf("%.*s%s/%s", *directory == '/' ? 0 : beside, binary, directory, name));
        vec_add(paths, mem_printf("%.*s%s", beside, binary, name));
    }
    if (strchr(name, '/'))
        vec_add(paths, mem_printf("%.*s%s", beside, binary, text_basename(name)));
}

static void list_places(path_list *paths, const struct module *module,
                        const struct given_files *given, struct cursor need, const char *debug_path)
{
    enum inspect_need kind = cursor_u8(&need);
    const char *id = cursor_string(&need), *link = cursor_string(&need);
    const char *directory = kind == NEED_SPLIT_UNIT ? cursor_string(&need) : "";
    if (need.failed || !inspect_is_build_id(id) || strlen(link) >= PATH_MAX ||
        strlen(directory) >= PATH_MAX)
        return;
    if (strlen(id) > 2) {
        vec_add(paths, mem_printf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2));
        for (size_t i = 0; given && i < given->count; i++)
            if (strstr(given->paths[i], id))
                vec_add(paths, mem_strdup(given->paths[i]));
    }
    if (module->kind == MODULE_FILE && kind == NEED_DEBUG_FILE)
        add_link_places(paths, module->path, link);
    if (kind == NEED_PACKAGE)
        add_package_places(paths, module->path, debug_path);
    if (kind == NEED_SPLIT_UNIT)
        add_split_unit_places(paths, module->path, directory, link);
    if (kind == NEED_SUPPLEMENT && *link)
        vec_add(paths, mem_printf("%.*s%s", *link == '/' ? 0 : directory_length(debug_path),
                                  debug_path, link));
}

static struct user user_for(const struct module *module, const struct given_files *given,
                            const char *path)
{
    for (size_t i = 0; given && i < given->count; i++)
        if (strcmp(given->paths[i], path) == 0)
            return given->giver;
    return module->user;
}

static int open_place(const struct module *module, struct user user, int root, const char *path)
{
    int fd = timed_open(user, root, path);
    if (fd < 0 && !safe_open_lacked_resources(fd) && root >= 0 && module->file.debug_dirfd >= 0 &&
        text_starts(path, DEBUG_ROOT "/"))
        fd = timed_open(user, module->file.debug_dirfd, path + strlen(DEBUG_ROOT));
    return fd;
}

/* Entries of the build-ID tree are often links, and a supplement is named from where they lead. */
static char *real_path(int fd, int root, const char *path)
{
    AUTO_FREE char *link = mem_printf("/proc/self/fd/%d", fd);
    return (root < 0 ? file_read_link(AT_FDCWD, link) : NULL) ?: mem_strdup(path);
}

int debug_search(const struct module *module, const struct given_files *given, struct cursor need,
                 char **found, debug_offer *offer, void *context)
{
    if (module_name_source(module) != NAMES_IN_ELF)
        return 0;
    path_list paths = {0};
    list_places(&paths, module, given, need, *found ?: module->path);
    bool is_debug_file = cursor_u8(&need) == NEED_DEBUG_FILE;
    const int roots[] = {module->root, -1};
    int result = 0;
    for (size_t i = module->root < 0; i < LENGTH(roots); i++) {
        for (size_t next = 0; result == 0 && next < paths.len; next++) {
            AUTO_CLOSE int fd = open_place(module, user_for(module, given, paths.at[next]),
                                           roots[i], paths.at[next]);
            result = fd >= 0 ? offer(context, fd) : safe_open_lacked_resources(fd) ? -EAGAIN : 0;
            if (result > 0 && is_debug_file) {
                free(*found);
                *found = real_path(fd, roots[i], paths.at[next]);
            }
        }
    }
    vec_each(path, &paths)
        free(*path);
    vec_free(&paths);
    return result;
}
