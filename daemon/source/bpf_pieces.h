/* Puts a sample together from the records that the BPF program wrote for it. */
#pragma once

#include "base/buffer.h"
#include "bpf/abi.h"
#include "pmu/record.h"

/* One serves for all rings, if each is left only between samples. Empty when zeroed. */
struct bpf_pieces {
    struct buffer bytes; /* of the sample so far */
    uint64_t sequence;
};

enum bpf_piece_result { BPF_PIECE_MORE, BPF_PIECE_SAMPLE, BPF_PIECE_MALFORMED };

/*
 * Takes a record of the type PERF_RECORD_SAMPLE. With the last piece it fills in `sample`, but for
 * what depends on the event or the ring. That may point into the record, or into `pieces`.
 */
enum bpf_piece_result bpf_pieces_take(struct bpf_pieces *pieces, const struct ring_record *record,
                                      uint64_t sample_type, unsigned max_chain,
                                      struct capture_piece *piece, struct sample *sample);
