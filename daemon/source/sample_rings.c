#include "source/sample_rings.h"

void sample_rings_descriptors(const struct source *source, fd_list *fds)
{
    vec_each(cpu, &source->contexts->cpus)
        if (cpu->samples.control)
            vec_add(fds, cpu->samples.fd);
}

void sample_rings_mark(struct source *source)
{
    struct ring_source *rings = (struct ring_source *)source;
    rings->heads.len = 0;
    vec_each(cpu, &source->contexts->cpus)
        vec_add(&rings->heads, cpu->samples.control ? ring_head(&cpu->samples) : 0);
}
