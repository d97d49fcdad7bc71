#include "source/bpf_pieces.h"

struct unfinished_sample {
    uint32_t slot;
    uint64_t sequence;
    struct buffer bytes;
};

bool bpf_pieces_fill(const struct capture_piece *piece, struct cursor all, struct sample *sample)
{
    const void *frames = cursor_take(&all, piece->app_bytes);
    size_t top_size = piece->top_size;
    if (all.failed || all.left < top_size || piece->app_bytes % sizeof(struct app_frame) ||
        piece->stack_cut >= CUT_KINDS || piece->app_cut >= CUT_KINDS ||
        piece->kind >= CAPTURE_KINDS)
        return false;
    sample->app_frames = cursor_over(frames, piece->app_bytes);
    sample->interpreter_root = piece->root;
    sample->app_cut = piece->app_cut;
    sample->user.stack = (struct stack_copy){all.at, piece->stack_base, all.left - top_size,
                                             piece->top_base, top_size};
    sample->user.resume_pc = piece->resume_pc;
    sample->user.resume_is_full = piece->flags & CAPTURE_RESUME_IS_FULL;
    sample->user.copy_is_full = piece->stack_cut != CUT_NONE;
    sample->shortage = piece->stack_cut == CUT_STACK_COPY ? CUT_NONE : piece->stack_cut;
    sample->top_is_guessed = piece->flags & CAPTURE_TOP_IS_GUESSED;
    sample->has_holes = piece->flags & CAPTURE_HAS_HOLES;
    return true;
}

/* Removes that slot's from the list. It is blank if there was none. */
static struct unfinished_sample take_unfinished(struct bpf_pieces *pieces, uint32_t slot)
{
    vec_each(each, &pieces->unfinished) {
        struct unfinished_sample found = *each;
        if (found.slot == slot) {
            *each = pieces->unfinished.at[--pieces->unfinished.len];
            return found;
        }
    }
    return (struct unfinished_sample){slot};
}

enum bpf_piece_result bpf_pieces_take(struct bpf_pieces *pieces, const struct ring_record *record,
                                      uint64_t sample_type, unsigned max_chain,
                                      struct capture_piece *piece, struct sample *sample)
{
    struct cursor raw = {0};
    bool is_parsed = record_parse_sample(record, sample_type, max_chain, sample, &raw);
    cursor_copy(&raw, piece, sizeof(*piece));
    struct cursor bytes = cursor_over(cursor_take(&raw, piece->size), piece->size);
    struct unfinished_sample own = take_unfinished(pieces, piece->slot);
    /* Earlier pieces may be of a sample whose end found no room. The program has counted that. */
    if (!piece->offset) {
        buffer_free(&own.bytes);
        own.sequence = piece->sequence;
    }
    if (!is_parsed || raw.failed || piece->sequence != own.sequence ||
        piece->offset != own.bytes.len || piece->offset > CAPTURE_LARGEST_SAMPLE) {
        buffer_free(&own.bytes);
        return BPF_PIECE_MALFORMED;
    }
    if (!piece->offset && !piece->is_last) { /* its room is used again */
        own.bytes = pieces->finished;
        pieces->finished = (struct buffer){0};
        buffer_truncate(&own.bytes, 0);
    }
    if (piece->offset || !piece->is_last)
        buffer_add(&own.bytes, bytes.at, bytes.left);
    if (!piece->is_last) {
        vec_add(&pieces->unfinished, own);
        return BPF_PIECE_MORE;
    }
    if (piece->offset) {
        buffer_free(&pieces->finished);
        pieces->finished = own.bytes;
        bytes = cursor_over(own.bytes.at, own.bytes.len);
    }
    return bpf_pieces_fill(piece, bytes, sample) ? BPF_PIECE_SAMPLE : BPF_PIECE_MALFORMED;
}

void bpf_pieces_release(struct bpf_pieces *pieces)
{
    vec_each(each, &pieces->unfinished)
        buffer_free(&each->bytes);
    vec_free(&pieces->unfinished);
    buffer_free(&pieces->finished);
}
