#include "model/sample.h"

size_t sample_borrowed_bytes(const struct sample *sample)
{
    return sample->kernel_chain.left + sample->user_chain.left + sample->app_frames.left +
           sample->user.stack.size + sample->user.stack.top_size;
}

static uint8_t *move(const uint8_t **from, size_t size, uint8_t *to)
{
    if (size)
        memcpy(to, *from, size);
    *from = to;
    return to + size;
}

void sample_move_borrowed(struct sample *sample, uint8_t *bytes)
{
    bytes = move(&sample->kernel_chain.at, sample->kernel_chain.left, bytes);
    bytes = move(&sample->user_chain.at, sample->user_chain.left, bytes);
    bytes = move(&sample->app_frames.at, sample->app_frames.left, bytes);
    move(&sample->user.stack.bytes, sample->user.stack.size + sample->user.stack.top_size, bytes);
}
