// each(callback, count) calls callback(count), and so on down to callback(0). It has no CFI.
        .text
        .globl  each
each:
        push    %rbx
        push    %r12
        sub     $8, %rsp
        mov     %rdi, %r12
        mov     %rsi, %rbx
1:      mov     %rbx, %rdi
        call    *%r12
        dec     %rbx
        jns     1b
        add     $8, %rsp
        pop     %r12
        pop     %rbx
        ret
        .section .note.GNU-stack, "", @progbits
