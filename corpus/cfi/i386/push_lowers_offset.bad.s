/* Wrong: a push lowers the CFA offset, as in glibc's strchr. */
	.text
	.globl f
	.type f, %function
f:	.cfi_startproc
	push %edi
	.cfi_adjust_cfa_offset -4
first_wrong:
	mov 8(%esp), %eax
	pop %edi
	.cfi_adjust_cfa_offset 4
	ret
	.cfi_endproc
	.size f, .-f
	.section .note.GNU-stack,"",%progbits
