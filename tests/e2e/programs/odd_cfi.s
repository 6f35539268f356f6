# Functions with misleading or unusual CFI, for: void NAME(void (*work)(long), long ms).
	.text

# Its rule leads back to itself, as musl's thread entry once did for libdw. Its code does not
# show the size of its frame either.
	.globl	returns_to_itself
	.type	returns_to_itself, @function
returns_to_itself:
	.cfi_startproc
	push	%rbx
	.cfi_def_cfa_offset 0
	mov	%rdi, %rax
	mov	%rsi, %rdi
	xor	%ebx, %ebx
	sub	%rbx, %rsp
	call	*%rax
	add	%rbx, %rsp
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

# It calls from a stub that it jumps to, as the locks of glibc 2.17 do. The stub has no return
# address on the stack, so its CFI says that its caller is at its own address less 7.
	.globl	calls_from_stub
	.type	calls_from_stub, @function
calls_from_stub:
	.cfi_startproc
	push	%rbx
	.cfi_def_cfa_offset 16
	mov	%rdi, %rax
	mov	%rsi, %rdi
	jmp	stub
2:	pop	%rbx
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size	calls_from_stub, . - calls_from_stub

	.type	stub, @function
stub:
	.cfi_startproc
	.cfi_def_cfa_offset 16
	.cfi_escape 0x16, 16, 2, 0x80, 0x79
	push	%rax
	push	%rax
	nop
	call	*%rax
	pop	%rax
	pop	%rax
	jmp	2b
	.cfi_endproc
	.size	stub, . - stub

	.section .note.GNU-stack, "", @progbits
