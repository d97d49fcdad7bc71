#include "system/containers.h"

#include <glob.h>
#include <json-c/json.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"
#include "format/service.h"

#define KUBELET_LOGS "/var/log/containers"
#define DOCKER_STATE "/var/lib/docker/containers"
#define STORAGE_STATE "/var/lib/containers/storage/overlay-containers" /* Podman's and CRI-O's */
#define CONTAINERD_BUNDLES "/run/containerd/io.containerd.runtime.v2.task"

enum { LARGEST_FILE = 16 << 20, LONGEST_NAME = 512 };

DEFINE_CLEANUP(json_object *, json_object_put)
#define AUTO_JSON CLEANUP(json_object_putp) json_object

/* Takes over the pattern. Returns a new string, or NULL. */
static char *find_path(char *pattern)
{
    CLEANUP(globfree) glob_t found = {0};
    bool exists = glob(pattern, GLOB_NOSORT, NULL, &found) == 0;
    free(pattern);
    return exists ? mem_strdup(found.gl_pathv[0]) : NULL;
}

static json_object *read_json(const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = path ? file_open_regular(path, &status) : -1;
    AUTO_BUFFER text = {0};
    if (fd < 0 || status.st_uid || status.st_mode & (S_IWGRP | S_IWOTH) ||
        file_read_fd(fd, LARGEST_FILE, &text) < 0)
        return NULL;
    return json_tokener_parse(buffer_text(&text));
}

static const char *text_in(json_object *object, const char *key)
{
    return json_object_get_string(json_object_object_get(object, key));
}

/* Takes "POD_NAMESPACE_CONTAINER", in which no part has an underscore of its own. */
static char *name_in_pod(char *parts)
{
    const char *pod = strsep(&parts, "_"), *namespace = strsep(&parts, "_");
    return parts ? mem_printf("%s/%s/%s", namespace, pod, parts) : NULL;
}

/* Whatever the runtime, the kubelet links each log as POD_NAMESPACE_CONTAINER-ID.log. */
static char *ask_kubelet(const char *id)
{
    AUTO_FREE char *path = find_path(mem_printf(KUBELET_LOGS "/*-%s.log", id));
    if (!path)
        return NULL;
    *strrchr(path, '-') = '\0';
    return name_in_pod(strrchr(path, '/') + 1);
}

static char *ask_storage(const char *id)
{
    static const char *const lists[] = {STORAGE_STATE "/containers.json",
                                        STORAGE_STATE "/volatile-containers.json"};
    for (size_t list = 0; list < LENGTH(lists); list++) {
        AUTO_JSON *all = read_json(lists[list]);
        size_t count =
            json_object_is_type(all, json_type_array) ? json_object_array_length(all) : 0;
        for (size_t i = 0; i < count; i++) {
            json_object *container = json_object_array_get_idx(all, i),
                        *names = json_object_object_get(container, "names");
            if (text_equal(text_in(container, "id"), id) &&
                json_object_is_type(names, json_type_array))
                return mem_strdup(json_object_get_string(json_object_array_get_idx(names, 0)));
        }
    }
    return NULL;
}

static char *ask_docker(const char *id)
{
    AUTO_FREE char *path = mem_printf(DOCKER_STATE "/%s/config.v2.json", id);
    AUTO_JSON *config = read_json(path);
    const char *name = text_in(config, "Name");
    return name ? mem_strdup(name + (*name == '/')) : NULL;
}

static char *ask_containerd(const char *id)
{
    AUTO_FREE char *path = find_path(mem_printf(CONTAINERD_BUNDLES "/*/%s/config.json", id));
    AUTO_JSON *bundle = read_json(path);
    json_object *notes = json_object_object_get(bundle, "annotations");
    const char *namespace = text_in(notes, "io.kubernetes.cri.sandbox-namespace"),
               *pod = text_in(notes, "io.kubernetes.cri.sandbox-name");
    if (!namespace || !pod)
        return mem_strdup(text_in(notes, "nerdctl/name"));
    return mem_printf("%s/%s/%s", namespace, pod,
                      text_in(notes, "io.kubernetes.cri.container-name") ?: "POD");
}

/* containerd's own client takes any word for an id, and its cgroup is /NAMESPACE/ID. */
static bool may_be_plain_task(const char *cgroup)
{
    const char *second = *cgroup == '/' ? strchr(cgroup + 1, '/') : NULL;
    return second && second[1] && !strchr(second + 1, '/') && !strstr(cgroup, ".slice/");
}

static char *name_plain_task(const char *cgroup)
{
    AUTO_FREE char *bundle = mem_printf(CONTAINERD_BUNDLES "%s/config.json", cgroup);
    return access(bundle, F_OK) == 0 ? mem_strdup(text_basename(cgroup)) : NULL;
}

bool containers_may_know(const char *cgroup)
{
    /* Users name the cgroups there themselves, and could borrow the id of another's container. */
    return !text_starts(cgroup, "/user.slice/") &&
           (service_container_id(cgroup) || may_be_plain_task(cgroup));
}

char *containers_find_name(const char *cgroup)
{
    const char *place = service_container_id(cgroup);
    AUTO_FREE char *id = place ? mem_strndup(place, CONTAINER_ID_DIGITS) : NULL;
    AUTO_FREE char *name =
        id ? ask_kubelet(id) ?: ask_storage(id) ?: ask_docker(id) ?: ask_containerd(id)
           : name_plain_task(cgroup);
    return name && *name && strlen(name) <= LONGEST_NAME ? TAKE(name) : NULL;
}
