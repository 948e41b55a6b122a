/* Wrong: the epilogue adds to the CFA offset what it should take away, as OpenSSL's x25519 does. */
	.text
	.globl f
	.type f, %function
f:	.cfi_startproc
	push %rbx
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbx, -16
	sub $32, %rsp
	.cfi_adjust_cfa_offset 32
	mov (%rdi), %rbx
	mov 32(%rsp), %rbx
	.cfi_restore %rbx
	lea 40(%rsp), %rsp
	.cfi_adjust_cfa_offset 40
first_wrong:
	ret
	.cfi_endproc
	.size f, .-f
	.section .note.GNU-stack,"",%progbits
