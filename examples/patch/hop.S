// void hop(void (*function)(void)) calls its argument. It has no CFI, as code from NASM has none.
        .text
        .globl hop
        .type hop, %function
hop:
#if defined(__x86_64__)
        push %rbx
        call *%rdi
        pop %rbx
#elif defined(__aarch64__)
        stp x19, x30, [sp, #-16]!
        blr x0
        ldp x19, x30, [sp], #16
#endif
        ret
        .size hop, . - hop
        .section .note.GNU-stack, "", %progbits
