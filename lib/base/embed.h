/* A file of the source tree as a string, by way of the assembler. The Makefile must know of it. */
#pragma once

#define EMBED(name, path)                                          \
    __asm__(".pushsection .rodata\n"                               \
            ".global " #name "\n"                                  \
            ".hidden " #name "\n" #name ": .incbin \"" path "\"\n" \
            ".byte 0\n"                                            \
            ".popsection");                                        \
    extern const char(name)[]

/* The same for any bytes: they end at NAME_end. */
#define EMBED_BYTES(name, path)                                            \
    __asm__(".pushsection .rodata\n"                                       \
            ".global " #name ", " #name "_end\n"                           \
            ".hidden " #name ", " #name "_end\n"                           \
            ".balign 8\n" #name ": .incbin \"" path "\"\n" #name "_end:\n" \
            ".popsection");                                                \
    extern const char(name)[], name##_end[]
