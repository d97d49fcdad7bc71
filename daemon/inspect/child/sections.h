/* Compressed parts of ELF files. */
#pragma once

#include "inspect/child/elf_file.h"

/*
 * Inflates the debug sections that we use, and hides the rest from libdw, which would inflate all
 * of them, more slowly, and none that is in zstd.
 */
void sections_inflate(struct elf_file *file);
/* A DWARF section's bytes, after sections_inflate; none if it is absent. */
struct cursor sections_content(const struct elf_file *file, const char *name);
/* The same for the next section of that name after `*section`, which starts as NULL. */
struct cursor sections_next_content(const struct elf_file *file, const char *name,
                                    Elf_Scn **section);
/* Has libelf give these bytes for a section. They must outlive it. */
void sections_set_content(Elf_Scn *section, struct cursor content);
/* The symbols that some distributions keep in .gnu_debugdata (MiniDebugInfo), or NULL. */
struct elf_file *sections_open_mini_debug(const struct elf_file *file);
/* The checksum by which a debug link names its file. */
uint32_t sections_file_crc(const struct elf_file *file);
