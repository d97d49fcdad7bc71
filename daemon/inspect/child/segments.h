/* A 64-bit file's data as the loader sees it: by address, and with no need of section headers. */
#pragma once

#include "inspect/child/elf_file.h"

/* The bytes from an address to the end of its segment; none if the file has nothing there. */
struct cursor segments_at(const struct elf_file *file, uint64_t address);

/*
 * A copy of a segment's aligned words, to be freed, with pointers into the file itself as they
 * would be at a load address of 0. Some linkers leave those at 0 and put them in relocations only.
 */
uint64_t *segments_relocated_words(const struct elf_file *file, const GElf_Phdr *segment,
                                   size_t *count);
