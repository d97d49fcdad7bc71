/* What the sources that read a recording's large rings have in common. */
#pragma once

#include "source/source.h"

struct ring_source {
    struct source source;
    VEC(uint64_t) heads; /* as marked, in the order of the contexts' CPUs */
};

/* These two are operations of such a source. */
void sample_rings_descriptors(const struct source *source, fd_list *fds);
void sample_rings_mark(struct source *source);
