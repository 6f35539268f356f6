# Two functions whose CFI misleads, for: void NAME(void (*work)(long), long ms).
	.text

# Its rule leads back to itself, as musl's thread entry once did for libdw.
	.globl	returns_to_itself
	.type	returns_to_itself, @function
returns_to_itself:
	.cfi_startproc
	push	%rbx
	.cfi_def_cfa_offset 0
	mov	%rdi, %rax
	mov	%rsi, %rdi
	call	*%rax
	pop	%rbx
	ret
	.cfi_endproc
	.size	returns_to_itself, . - returns_to_itself

# Its CFI leaves out its pushes, as old compilers leave out epilogues. It counts down itself.
	.globl	hides_its_frame
	.type	hides_its_frame, @function
hides_its_frame:
	.cfi_startproc
	push	$0
	push	$0
	imul	$2000000, %rsi, %rsi
1:	dec	%rsi
	jnz	1b
	add	$16, %rsp
	ret
	.cfi_endproc
	.size	hides_its_frame, . - hides_its_frame

	.section .note.GNU-stack, "", @progbits
