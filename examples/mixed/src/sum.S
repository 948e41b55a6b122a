/* long sum_up_to(long count, long (*term)(long)): term(1) + ... + term(count), for x86-64. */
        .text
        .globl  sum_up_to
        .type   sum_up_to, @function
sum_up_to:
        .cfi_startproc
        push    %rbx
        .cfi_adjust_cfa_offset 8
        .cfi_rel_offset %rbx, 0
        push    %rbp
        .cfi_adjust_cfa_offset 8
        .cfi_rel_offset %rbp, 0
        push    %r12
        .cfi_adjust_cfa_offset 8
        .cfi_rel_offset %r12, 0
        mov     %rdi, %rbx
        mov     %rsi, %rbp
        xor     %r12d, %r12d
1:      mov     %rbx, %rdi
        call    *%rbp
        add     %rax, %r12
        dec     %rbx
        jg      1b
        mov     %r12, %rax
        pop     %r12
        .cfi_adjust_cfa_offset -8
        .cfi_restore %r12
        pop     %rbp
        .cfi_adjust_cfa_offset -8
        .cfi_restore %rbp
        pop     %rbx
        .cfi_adjust_cfa_offset -8
        .cfi_restore %rbx
        ret
        .cfi_endproc
        .size   sum_up_to, .-sum_up_to

        .section .note.GNU-stack, "", @progbits
