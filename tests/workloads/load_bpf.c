/* load_bpf OBJECT: has the kernel verify every program in it, and attaches none. */
#include <bpf/libbpf.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    struct bpf_object *object = count == 2 ? bpf_object__open(arguments[1]) : NULL;
    if (!object)
        return 2;
    struct bpf_map *map;
    bpf_object__for_each_map(map, object)
    {
        if (!bpf_map__max_entries(map)) /* the daemon sizes those */
            bpf_map__set_max_entries(map, sysconf(_SC_PAGESIZE));
    }
    if (bpf_object__load(object) < 0)
        return 1;
    struct bpf_program *program;
    bpf_object__for_each_program(program, object) puts(bpf_program__name(program));
    return 0;
}
