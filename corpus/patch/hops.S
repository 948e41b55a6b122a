// Two functions that call their argument, each after it has saved and spoilt callee-saved
// registers. `bare` has no directives. `miscounted` has them for only a part of its frame.
        .macro begin name
        .globl \name
        .type \name, %function
\name:
        .endm

        .text
#if defined(__x86_64__)
        .macro body cfi
        push %rbx
        .if \cfi
        .cfi_def_cfa_offset 16
        .endif
        xor %ebx, %ebx
        push %rbp
        xor %ebp, %ebp
        push %r12
        push %r15
        xor %r12d, %r12d
        xor %r15d, %r15d
        push $0
        call *%rdi
        add $8, %rsp
        pop %r15
        pop %r12
        pop %rbp
        pop %rbx
        ret
        .endm
#elif defined(__i386__)
        .macro body cfi
        mov 4(%esp), %eax
        push %esi
        .if \cfi
        .cfi_def_cfa_offset 8
        .endif
        xor %esi, %esi
        push %edi
        push %ebp
        xor %edi, %edi
        xor %ebp, %ebp
        call *%eax
        pop %ebp
        pop %edi
        pop %esi
        ret
        .endm
#elif defined(__aarch64__)
        .macro body cfi
        stp x19, x30, [sp, #-16]!
        .if \cfi
        .cfi_def_cfa_offset 16
        .cfi_offset x30, -8
        .endif
        stp x20, x29, [sp, #-16]!
        stp d8, d9, [sp, #-16]!
        mov x19, #0
        mov x20, #0
        mov x29, #0
        fmov d8, xzr
        blr x0
        ldp d8, d9, [sp], #16
        ldp x20, x29, [sp], #16
        ldp x19, x30, [sp], #16
        ret
        .endm
#elif defined(__arm__)
        .syntax unified
        .thumb
        .cfi_sections .debug_frame
        .macro body cfi
        push {r4, lr}
        .if \cfi
        .cfi_def_cfa_offset 8
        .cfi_offset lr, -4
        .endif
        movs r4, #0
        push {r5, r7}
        movs r5, #0
        movs r7, #0
        blx r0
        pop {r5, r7}
        pop {r4, pc}
        .endm
#elif defined(__riscv)
        .macro body cfi
        addi sp, sp, -16
        sd ra, 8(sp)
        sd s0, 0(sp)
        .if \cfi
        .cfi_def_cfa_offset 16
        .cfi_offset ra, -8
        .endif
        mv s0, a0
        // The linker shortens each of these, which moves every row after it.
        .rept 8
        call .Lnothing
        .endr
        addi sp, sp, -16
        sd s1, 8(sp)
        sd s2, 0(sp)
        li s1, 0
        li s2, 0
        jalr s0
        ld s1, 8(sp)
        ld s2, 0(sp)
        addi sp, sp, 16
        ld ra, 8(sp)
        ld s0, 0(sp)
        addi sp, sp, 16
        ret
        .endm

        .cfi_startproc
.Lnothing:
        ret
        .cfi_endproc
#endif

        begin bare
        body 0
        .size bare, . - bare

        begin miscounted
        .cfi_startproc
        body 1
        .cfi_endproc
        .size miscounted, . - miscounted

        .section .note.GNU-stack, "", %progbits
