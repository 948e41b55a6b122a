/* Wrong: x15 is the return column from the start, before it has the address, as in glibc's rawmemchr. */
	.text
	.globl f
	.type f, %function
f:	.cfi_startproc
	.cfi_return_column x15
first_wrong:
	cbz w1, 1f
	ret
1:	mov x15, x30
	bl .Llength
	ret x15
	.cfi_endproc
.Llength:
	.cfi_startproc
	ldr x0, [x0]
	ret
	.cfi_endproc
	.size f, .-f
	.section .note.GNU-stack,"",%progbits
