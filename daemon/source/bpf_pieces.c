#include "source/bpf_pieces.h"

static bool fill_sample(const struct capture_piece *piece, struct cursor all, struct sample *sample)
{
    const void *frames = cursor_take(&all, piece->app_bytes);
    size_t top_size = piece->top_size;
    if (all.failed || all.left < top_size || piece->app_bytes % sizeof(struct app_frame) ||
        piece->stack_cut >= CUT_KINDS || piece->app_cut >= CUT_KINDS)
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

enum bpf_piece_result bpf_pieces_take(struct bpf_pieces *pieces, const struct ring_record *record,
                                      uint64_t sample_type, unsigned max_chain,
                                      struct capture_piece *piece, struct sample *sample)
{
    struct cursor raw = {0};
    bool is_parsed = record_parse_raw_sample(record, sample_type, max_chain, sample, &raw);
    cursor_copy(&raw, piece, sizeof(*piece));
    struct cursor bytes = cursor_over(cursor_take(&raw, piece->size), piece->size);
    /* Earlier pieces may be of a sample whose end found no room. The program has counted that. */
    if (!piece->offset) {
        buffer_truncate(&pieces->bytes, 0);
        pieces->sequence = piece->sequence;
    }
    if (!is_parsed || raw.failed || piece->sequence != pieces->sequence ||
        piece->offset != pieces->bytes.len || piece->offset > CAPTURE_LARGEST_SAMPLE)
        return BPF_PIECE_MALFORMED;
    if (piece->offset || !piece->is_last) {
        buffer_add(&pieces->bytes, bytes.at, bytes.left);
        bytes = cursor_over(pieces->bytes.at, pieces->bytes.len);
    }
    return !piece->is_last                     ? BPF_PIECE_MORE
           : fill_sample(piece, bytes, sample) ? BPF_PIECE_SAMPLE
                                               : BPF_PIECE_MALFORMED;
}
