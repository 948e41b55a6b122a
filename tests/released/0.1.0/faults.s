# The library that named.baseline and stripped.baseline were written for.
        .macro  function name
        .type   \name, @function
\name:  .cfi_startproc
        .endm
        .macro  end name
        .cfi_endproc
        .size   \name, .-\name
        .endm

        function between_calls
        push    %rbx
        xor     %ebx, %ebx
        pop     %rbx
        ret
        end     between_calls

        function at_call
        sub     $24, %rsp
        call    without_rows
        add     $24, %rsp
        ret
        end     at_call

        .type   without_rows, @function
without_rows:
        push    %rbp
        call    *%rdi
        pop     %rbp
        ret
        .size   without_rows, .-without_rows

        .ifdef  NEW_FAULT
        function added
        push    %rbx
        xor     %ebx, %ebx
        pop     %rbx
        ret
        end     added
        .endif

        .section .note.GNU-stack, "", @progbits
