#pragma once

/* The whole life of an inspector process. Everything in this folder runs only there. */
__attribute__((noreturn)) void inspector_main(void);
