/* Puts a sample together from the records that a BPF program wrote for it. */
#pragma once

#include "base/buffer.h"
#include "base/mem.h"
#include "bpf/abi.h"
#include "pmu/record.h"

/* One serves for all rings. Empty when zeroed. */
struct bpf_pieces {
    VEC(struct unfinished_sample) unfinished; /* at most one for each slot */
    struct buffer finished;                   /* the latest that had several pieces */
};

enum bpf_piece_result { BPF_PIECE_MORE, BPF_PIECE_SAMPLE, BPF_PIECE_MALFORMED };

/*
 * Takes a record of the type PERF_RECORD_SAMPLE. With the last piece it fills in `sample`, but for
 * what depends on the event or the ring. That may point into the record, or into `pieces`.
 */
enum bpf_piece_result bpf_pieces_take(struct bpf_pieces *pieces, const struct ring_record *record,
                                      uint64_t sample_type, unsigned max_chain,
                                      struct capture_piece *piece, struct sample *sample);
/* Adds what a last piece and all the sample's bytes tell. False if they do not fit each other. */
bool bpf_pieces_fill(const struct capture_piece *piece, struct cursor all, struct sample *sample);
void bpf_pieces_release(struct bpf_pieces *pieces);
