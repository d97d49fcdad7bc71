#include "track/catalog.h"

#include <elf.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/intern.h"
#include "base/text.h"
#include "system/procfs.h"
#include "track/mapped_id.h"

enum { MAX_FILES = 16384, BCACHEFS_MAGIC = 0xca451a4e };
enum { BY_MAPPING, BY_EXE, IN_ITS_ROOT, IN_OUR_ROOT, IN_PARENTS_ROOT, WAYS };
/* An open file keeps its filesystem from being unmounted, so only those on our root linger. */
static const int64_t linger_ns = 300 * SECOND;

struct identity {
    uint64_t device, inode, mount;
    int64_t size, mtime_ns, ctime_ns;
    struct user owner;
    mode_t mode;
    bool linked;
};

struct file_key {
    uint64_t device, inode;
};

struct entry {
    struct module *module;
    struct identity identity;
    struct file_key key;
    uint64_t setting;
    bool lacks_root; /* of its mapper, for want of descriptors */
    int64_t last_used;
    int64_t verified; /* when the file was last seen unchanged */
};

struct catalog {
    int proc;
    size_t capacity, descriptors;
    struct identity root;
    uint64_t users; /* our user namespace */
    int64_t last_forced_sweep;
    struct map current; /* (device, inode mixed with its setting) -> the newest struct entry */
    VEC(struct entry *) entries;
    struct module *vdso;
    void (*forget)(void *context, uint64_t serial);
    void *context;
};

static bool identify(int fd, const char *path, struct identity *identity)
{
    struct statx status;
    if (statx(fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_MNT_ID,
              &status) < 0)
        return false;
    *identity = (struct identity){
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .mount = status.stx_mnt_id,
        .size = (int64_t)status.stx_size,
        .mtime_ns = clock_of_timespec(status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec),
        .ctime_ns = clock_of_timespec(status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec),
        .owner = {status.stx_uid, status.stx_gid},
        .mode = status.stx_mode,
        .linked = status.stx_nlink > 0,
    };
    return S_ISREG(status.stx_mode);
}

struct catalog *catalog_new(int proc, void (*forget)(void *context, uint64_t serial), void *context)
{
    struct catalog *catalog = NEW(struct catalog);
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    struct identity root = {0};
    identify(AT_FDCWD, "/", &root);
    struct stat users = {0};
    fstatat(proc, "self/ns/user", &users, 0);
    *catalog = (struct catalog){.proc = proc,
                                .capacity = MIN(MAX_FILES, descriptors.rlim_cur / 5),
                                .descriptors = MIN(descriptors.rlim_cur, INT32_MAX),
                                .root = root,
                                .users = users.st_ino,
                                .forget = forget,
                                .context = context};
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    vec_each(entry, &catalog->entries) {
        module_unref((*entry)->module);
        free(*entry);
    }
    vec_free(&catalog->entries);
    map_free(&catalog->current);
    module_unref(catalog->vdso);
    free(catalog);
}

/*
 * A file reached by two paths is two modules, so that each process shows the path it used. So is
 * one that is first met in another user namespace, where anyone can mount debug files of their
 * choosing; and one for a confined user, who may be unable to read others' debug files.
 */
static uint64_t hash_setting(const char *path, uint64_t users, const struct user *viewer)
{
    uint64_t setting = map_hash(users, intern_hash(path, strlen(path)));
    return viewer ? map_hash(setting, (uint64_t)viewer->uid << 32 | viewer->gid) : setting;
}

static uint64_t user_namespace(const struct catalog *catalog, uint32_t tid)
{
    char link[32];
    snprintf(link, sizeof(link), "%u/ns/user", tid);
    struct stat status;
    return fstatat(catalog->proc, link, &status, 0) == 0 ? status.st_ino : catalog->users;
}

static bool may_read(const struct user *viewer, const struct identity *file)
{
    return !viewer || file->owner.uid == viewer->uid ||
           (file->mode & (file->owner.gid == viewer->gid ? S_IRGRP : S_IROTH));
}

static int64_t filesystem_type(int fd)
{
    struct statfs filesystem;
    return fstatfs(fd, &filesystem) == 0 ? filesystem.f_type : 0;
}

static bool is_mapped_file(int fd, const struct map_record *record, const struct user *viewer,
                           struct identity *identity)
{
    if (fd < 0 || !identify(fd, "", identity))
        return false;
    if (identity->device == record->device)
        return identity->inode == record->inode;
    /* With mounts of their own, anyone can give a file another's path and inode number. */
    if (!may_read(viewer, identity))
        return false;
    /* These show stat another device than they show perf, and overlayfs adds high inode bits. */
    int64_t type = (uint32_t)identity->inode == (uint32_t)record->inode ? filesystem_type(fd) : 0;
    return type == OVERLAYFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC || type == BCACHEFS_MAGIC;
}

/* A file that was just mapped is in the cache, and a dead server must not hold us up. */
static int open_in_root(int proc, uint32_t task, const char *path)
{
    AUTO_CLOSE int root = task ? procfs_open_root(proc, task) : -1;
    return task && root < 0 ? -1 : safe_open_path(root, path, OPEN_CACHED);
}

/* The lowest free number is handed out, so a new descriptor tells when they are running short. */
static bool are_descriptors_short(const struct catalog *catalog, int newest)
{
    return newest < 0 ? errno == EMFILE || errno == ENFILE || errno == ENOMEM
                      : newest > (int)catalog->descriptors / 4 * 3;
}

static bool has_spare_descriptors(const struct catalog *catalog)
{
    AUTO_CLOSE int fd = fcntl(catalog->proc, F_DUPFD_CLOEXEC, 0);
    return !are_descriptors_short(catalog, fd);
}

/*
 * Notes where, and with whose rights, to look for what goes with the module. False if there are too
 * few descriptors to remember where.
 */
static bool note_mapper(const struct catalog *catalog, struct module *module, struct mapper mapper)
{
    char path[32];
    snprintf(path, sizeof(path), "%u", mapper.tid);
    struct stat status = {.st_uid = USER_NOBODY, .st_gid = USER_NOBODY}; /* if it is gone */
    fstatat(catalog->proc, path, &status, 0);
    module->is_confined = mapper.viewer;
    if (mapper.viewer)
        module->user = *mapper.viewer;
    else if (!module->user.uid)
        module->user = (struct user){status.st_uid, status.st_gid};
    AUTO_CLOSE int root = procfs_open_root(catalog->proc, mapper.tid);
    if (root < 0)
        return !are_descriptors_short(catalog, root);
    struct identity identity = {0};
    identify(root, "", &identity);
    if (identity.mount == catalog->root.mount && identity.inode == catalog->root.inode)
        return true;
    if (are_descriptors_short(catalog, root))
        return false;
    if (module->kind == MODULE_FILE)
        module->file.debug_dirfd = safe_open_path(root, MODULE_DEBUG_DIRECTORY, OPEN_CACHED);
    else
        module->generated.tmp_dirfd = safe_open_path(root, "/tmp", OPEN_CACHED);
    module->root = take_fd(&root);
    return true;
}

/* Each of the ways to the file that is mapped. Any of them can lead to another by now. */
static int open_candidate(int proc, const struct map_record *record, struct mapper mapper, int way)
{
    char link[80];
    switch (way) {
    case BY_MAPPING:
        snprintf(link, sizeof(link), "%u/map_files/%" PRIx64 "-%" PRIx64, mapper.tid, record->start,
                 record->end);
        return openat(proc, link, O_PATH | O_CLOEXEC);
    case BY_EXE: /* needs no capability, and still reaches a deleted program */
        snprintf(link, sizeof(link), "%u/exe", mapper.tid);
        return openat(proc, link, O_PATH | O_CLOEXEC);
    case IN_ITS_ROOT:
        return open_in_root(proc, mapper.tid, record->path);
    default:
        return open_in_root(proc, way == IN_OUR_ROOT ? 0 : mapper.parent_pid, record->path);
    }
}

/* Sets the identity, and in `key` the numbers under which the file is to be kept. */
static int open_mapped(int proc, const struct map_record *record, struct mapper mapper,
                       struct identity *identity, struct file_key *key)
{
    for (int way = 0; way < WAYS; way++) {
        AUTO_CLOSE int fd = open_candidate(proc, record, mapper, way);
        if (is_mapped_file(fd, record, mapper.viewer, identity)) {
            *key = (struct file_key){identity->device, identity->inode};
            return take_fd(&fd);
        }
    }
    /* Only now, since this takes a thread. Overlayfs shows no disk's device. */
    for (int way = 0; way < WAYS; way++) {
        AUTO_CLOSE int fd = open_candidate(proc, record, mapper, way);
        if (fd >= 0 && identify(fd, "", identity) && may_read(mapper.viewer, identity) &&
            !major(identity->device) && mapped_id_of(fd, &key->device, &key->inode) &&
            key->device == record->device && key->inode == record->inode)
            return take_fd(&fd);
    }
    return -1;
}

static bool same_version(const struct identity *a, const struct identity *b)
{
    return a->size == b->size && a->mtime_ns == b->mtime_ns && a->ctime_ns == b->ctime_ns;
}

/* Our descriptor keeps the inode number from being reused, but not the file from being rewritten.
 */
static struct entry *find_current(struct catalog *catalog, uint64_t device, uint64_t inode,
                                  uint64_t setting, int64_t mapped)
{
    struct entry *entry = map_get_pointer(&catalog->current, device, map_hash(inode, setting));
    if (!entry || entry->key.inode != inode ||
        (entry->lacks_root && has_spare_descriptors(catalog)))
        return NULL;
    if (mapped && mapped < entry->verified)
        return entry;
    int64_t time = clock_monotonic();
    struct identity now;
    if (!identify(entry->module->file.fd, "", &now) || !same_version(&now, &entry->identity))
        return NULL;
    entry->verified = time;
    return entry;
}

static struct entry *add_entry(struct catalog *catalog, const struct map_record *record,
                               struct mapper mapper, uint64_t setting)
{
    struct identity identity;
    struct file_key key;
    AUTO_CLOSE int fd = open_mapped(catalog->proc, record, mapper, &identity, &key);
    if (fd < 0)
        return NULL;
    struct entry *entry = find_current(catalog, key.device, key.inode, setting, 0);
    if (entry)
        return entry;
    if (catalog->entries.len >= catalog->capacity &&
        clock_monotonic() - catalog->last_forced_sweep > SECOND)
        catalog_sweep(catalog, catalog->last_forced_sweep = clock_monotonic(), SWEEP_ALL);
    if (catalog->entries.len >= catalog->capacity)
        return NULL;

    entry = NEW(struct entry);
    entry->identity = identity;
    entry->module = module_new(MODULE_FILE, record->path, take_fd(&fd));
    entry->module->file.size = identity.size;
    if (!major(identity.device) && identity.device != catalog->root.device)
        entry->module->file.server = identity.device;
    entry->module->file.mtime_ns = identity.mtime_ns;
    /* Whoever made the file chose the paths in it. Root is trusted with that, but not for others.
     */
    entry->module->user = identity.owner;
    entry->lacks_root = !note_mapper(catalog, entry->module, mapper);
    vec_add(&catalog->entries, entry);
    entry->key = key;
    entry->setting = setting;
    map_put_pointer(&catalog->current, key.device, map_hash(key.inode, setting), entry);
    return entry;
}

struct module *catalog_file(struct catalog *catalog, const struct map_record *record,
                            struct mapper mapper)
{
    /* What our own namespace has met serves all, which saves most mappings a look at /proc. */
    uint64_t setting = hash_setting(record->path, catalog->users, mapper.viewer);
    struct entry *entry =
        find_current(catalog, record->device, record->inode, setting, mapper.time);
    uint64_t users = entry ? catalog->users : user_namespace(catalog, mapper.tid);
    if (users != catalog->users) {
        setting = hash_setting(record->path, users, mapper.viewer);
        entry = find_current(catalog, record->device, record->inode, setting, mapper.time);
    }
    entry = entry ?: add_entry(catalog, record, mapper, setting);
    /* Written since it was mapped, the file is no longer what ran. ctime alone is mere renaming. */
    const struct identity *identity = entry ? &entry->identity : NULL;
    if (!identity ||
        (mapper.unix_ns && identity->mtime_ns > mapper.unix_ns &&
         identity->ctime_ns > mapper.unix_ns && identity->mtime_ns <= identity->ctime_ns))
        return module_new(MODULE_FILE, record->path, -1);
    entry->last_used = 0;
    return module_ref(entry->module);
}

struct module *catalog_generated(struct catalog *catalog, uint32_t pid, struct mapper mapper,
                                 int64_t born_ns)
{
    struct module *module = module_new(MODULE_GENERATED, "[anon]", -1);
    struct proc_status status;
    if (procfs_status(catalog->proc, mapper.tid, &status) == 0 && status.pid == pid) {
        module->generated.born_ns = born_ns;
        if (note_mapper(catalog, module, mapper))
            module->generated.map_pid = status.inner_pid ?: pid;
    }
    return module;
}

bool catalog_is_same_file(const struct module *module, int directory, const char *path)
{
    struct identity ours, theirs;
    return module_has_file(module) && identify(module->file.fd, "", &ours) &&
           identify(directory, path, &theirs) && ours.device == theirs.device &&
           ours.inode == theirs.inode;
}

/* Every 64-bit process has the same vdso, so a copy of our own serves for all. */
static int copy_vdso(void)
{
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    AUTO_CLOSE int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd < 0 ||
        file_write_all(fd, header,
                       header->e_shoff + (size_t)header->e_shnum * header->e_shentsize) < 0)
        return -1;
    return take_fd(&fd);
}

struct module *catalog_vdso(struct catalog *catalog)
{
    if (!catalog->vdso || catalog->vdso->file.fd < 0) {
        module_unref(catalog->vdso);
        catalog->vdso = module_new(MODULE_VDSO, "[vdso]", copy_vdso());
    }
    return module_ref(catalog->vdso);
}

static bool may_linger(const struct catalog *catalog, const struct entry *entry, int64_t now,
                       bool is_idle)
{
    struct identity identity;
    bool is_the_systems =
        text_starts(entry->module->path, "/usr/") || text_starts(entry->module->path, "/lib");
    return (is_the_systems || !is_idle) && now - entry->last_used < linger_ns &&
           entry->identity.device == catalog->root.device &&
           identify(entry->module->file.fd, "", &identity) && identity.linked;
}

int64_t catalog_sweep(struct catalog *catalog, int64_t now, enum sweep how)
{
    int64_t due = 0;
    size_t kept = 0;
    vec_each(item, &catalog->entries) {
        struct entry *entry = *item;
        bool in_use = entry->module->references > 1;
        if (in_use || !entry->last_used)
            entry->last_used = now;
        if (in_use || (how != SWEEP_ALL && may_linger(catalog, entry, now, how == SWEEP_IDLE))) {
            int64_t its_due = in_use ? now : entry->last_used + linger_ns;
            due = due ? MIN(due, its_due) : its_due;
            catalog->entries.at[kept++] = entry;
            continue;
        }
        uint64_t hash = map_hash(entry->key.inode, entry->setting);
        if (map_get_pointer(&catalog->current, entry->key.device, hash) == entry)
            map_remove(&catalog->current, entry->key.device, hash);
        catalog->forget(catalog->context, entry->module->serial);
        module_unref(entry->module);
        free(entry);
    }
    catalog->entries.len = kept;
    return due;
}
