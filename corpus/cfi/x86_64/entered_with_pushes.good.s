/* Right: it is entered with two words pushed, as glibc's lazy-binding resolver is. */
	.text
	.globl f
	.type f, %function
f:	.cfi_startproc
	.cfi_adjust_cfa_offset 16
	mov 8(%rsp), %rsi
	sub $8, %rsp
	.cfi_adjust_cfa_offset 8
	call ext@PLT
	add $24, %rsp
	.cfi_adjust_cfa_offset -24
	jmp *%rax
	.cfi_endproc
	.size f, .-f
	.section .note.GNU-stack,"",%progbits
