/*
 * Hand-written x86-64 without CFI. Each routine takes a case, 0 or 1, and spins for a while, most
 * with the caller's frame pointer overwritten. With -DUNNAMED they have no symbols.
 */
#ifdef UNNAMED
#define NAME(name) .L##name
#define BEGIN(name) .p2align 4; NAME(name):
#define END(name)
#else
#define NAME(name) name
#define BEGIN(name) .p2align 4; .type name, @function; name:
#define END(name) .size name, . - name
#endif
#define SPIN mov $100000, %ebp; 9: dec %ebp; jnz 9b

        .text
BEGIN(relative_table)
        push %rbp
        sub $32, %rsp
        lea 3f(%rip), %rax
        movslq (%rax,%rdi,4), %rdx
        add %rdx, %rax
        jmp *%rax
1:      push %rbx
        SPIN
        pop %rbx
        jmp 4f
2:      SPIN
4:      add $32, %rsp
        pop %rbp
        ret
        .p2align 2
3:      .long 1b - 3b, 2b - 3b
END(relative_table)

/* It saves with moves and restores with pops, and its second case has a table of its own. */
BEGIN(absolute_table)
        add $-24, %rsp
        mov %rbx, 16(%rsp)
        mov %rbp, 8(%rsp)
        lea .Lcases(%rip), %rax
        notrack jmp *(%rax,%rdi,8)
.Linner:
        SPIN
        add $16, %rsp
        jmp 1f
.Lfirst:
        SPIN
1:      pop %rax
        pop %rbp
        pop %rbx
        ret
.Lsecond:
        sub $16, %rsp
        jmp *16(%rax)
END(absolute_table)

/* No table at all: it computes where to go, and the loop comes back through a register. */
BEGIN(computed_jump)
        push %rbp
        push %r12
        lea 1f(%rip), %r12
        lea (%r12,%rdi,2), %r12
        mov $30000, %ebp
        jmp *%r12
1:      xor %eax, %eax
        dec %ebp
        jz 2f
        imul %rax, %rax
        jmp *%r12
2:      pop %r12
        pop %rbp
        ret
END(computed_jump)

/* As an interpreter's: the handler that spins has no way out but the next jump. */
BEGIN(threaded_code)
        push %rbp
        lea 1f(%rip), %rax
        lea 2f(%rip), %rdx
        jmp *%rdx
1:      pop %rbp
        ret
2:      SPIN
        jmp *%rax
END(threaded_code)

BEGIN(aligned_by_register)
        push %rbp
        mov %rsp, %r10
        and $-64, %rsp
        sub $128, %rsp
        SPIN
        mov %r10, %rsp
        pop %rbp
        ret
END(aligned_by_register)

BEGIN(aligned_by_memory)
        push %rbp
        mov %rsp, %rax
        and $-64, %rsp
        sub $128, %rsp
        mov %rax, 64(%rsp)
        xor %eax, %eax
        push %rbx
        SPIN
        pop %rbx
        mov 64(%rsp), %rsp
        pop %rbp
        ret
END(aligned_by_memory)

BEGIN(aligned_by_distance)
        push %rbp
        mov %rsp, %r11
        and $31, %r11
        add $64, %r11
        sub %r11, %rsp
        mov %r11, 8(%rsp)
        xor %r11d, %r11d
        SPIN
        mov 8(%rsp), %r11
        add %r11, %rsp
        pop %rbp
        ret
END(aligned_by_distance)

/* As vfork. */
BEGIN(return_in_register)
        pop %rsi
        mov $100000, %ecx
1:      dec %ecx
        jnz 1b
        push %rsi
        ret
END(return_in_register)

/* As glibc's __memmove_chk, it runs on into the next function. Only the padding lacks CFI. */
BEGIN(through_padding)
        .cfi_startproc
        mov $30000, %ecx
        .p2align 4
1:      nop
        .cfi_endproc
END(through_padding)
        .fill 15, 1, 0x90
        .cfi_startproc
        dec %ecx
        jnz 1b
        ret
        .cfi_endproc

/* The rest can be given no rule. Where a guess would look, there is the address of decoy. */
BEGIN(growing_stack)
        mov %rsp, %rdx
        not %rdx
        lea decoy+1(%rip), %rax
        mov $3, %ecx
1:      push %rax
        mov $30000, %esi
2:      dec %esi
        jnz 2b
        dec %ecx
        jnz 1b
        not %rdx
        mov %rdx, %rsp
        ret
END(growing_stack)

BEGIN(jumps_at_two_heights)
        lea decoy+1(%rip), %rax
        lea 2f(%rip), %rdx
        lea 3f(%rip), %r8
        mov %rsp, %rsi
        test %edi, %edi
        jz 1f
        push %rax
1:      push %rax
        push %rax
        jmp *%rdx
2:      mov $100000, %ecx
4:      dec %ecx
        jnz 4b
        jmp *%r8
3:      mov %rsi, %rsp
        ret
END(jumps_at_two_heights)

        .data
.Lcases:
        .quad .Lfirst, .Lsecond, .Linner
        .globl routines
routines:
        .quad NAME(relative_table), NAME(absolute_table), NAME(computed_jump)
        .quad NAME(aligned_by_register), NAME(aligned_by_memory), NAME(aligned_by_distance)
        .quad NAME(return_in_register), NAME(growing_stack), NAME(jumps_at_two_heights)
        .quad NAME(threaded_code), NAME(through_padding)

        .section .note.GNU-stack, "", @progbits
