/* A file of the source tree as a string, by way of the assembler. The Makefile must know of it. */
#pragma once

#define EMBED(name, path)                                          \
    __asm__(".pushsection .rodata\n"                               \
            ".global " #name "\n"                                  \
            ".hidden " #name "\n" #name ": .incbin \"" path "\"\n" \
            ".byte 0\n"                                            \
            ".popsection");                                        \
    extern const char(name)[]
