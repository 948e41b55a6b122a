/* The tables of a Go 1.20 program with two functions. The smallest real ones take 200 KB. */
	.text
text:
first:	sub $24, %rsp
	call second
	add $24, %rsp
	ret
second:	ret
end:

	.section .gopclntab, "a"
	.balign 8
table:	.long 0xfffffff1
	.byte 0, 0, 1, 8
	.quad 2, 0, 0, names - table, 0, 0, depths - table, index - table
names:	.asciz "main"
depths:	.byte 0
1:	.byte 2, 4, 48, 9, 47, 1, 0
2:	.byte 2, 1, 0
	.balign 4
index:	.long first - text, 3f - index, second - text, 4f - index, end - text
3:	.long first - text, 0, 0, 0, 1b - depths, 0, 0, 0, 0, 0, 0
4:	.long second - text, 0, 0, 0, 2b - depths, 0, 0, 0, 0, 0, 0x100

	.data
	.balign 8
	.quad table, names
	.fill 20, 8, 0
	.quad text
