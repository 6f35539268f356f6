# Assembly that moves its stack and does not say how, for: void NAME(long rounds).
	.text
	.macro	function name
	.globl	\name
	.type	\name, @function
	.p2align 4
\name:
	.endm
	.macro	end name
	.size	\name, . - \name
	.endm
	.macro	count_down
1:	dec	%rdi
	jnz	1b
	.endm

# As OpenBLAS's kernels: the old SP is in a register, and the frame is large and left as it was.
	.macro	keeps_sp_in_rbx
	sub	$96, %rsp
	mov	%rbx, (%rsp)
	mov	%rbp, 8(%rsp)
	mov	%rsp, %rbx
	sub	$1024, %rsp
	and	$-256, %rsp
	xor	%ebp, %ebp
	count_down
	test	%rdi, %rdi
	jz	2f
	.rept	20000
	pxor	%xmm0, %xmm0
	.endr
2:	mov	%rbx, %rsp
	mov	(%rsp), %rbx
	mov	8(%rsp), %rbp
	add	$96, %rsp
	ret
	.endm

	function in_register
	keeps_sp_in_rbx
	end	in_register

	function with_bare_cfi
	.cfi_startproc
	keeps_sp_in_rbx
	.cfi_endproc
	end	with_bare_cfi

# As OpenSSL 1.0 and x264: the old SP is in the frame. It leaves the caller's frame pointer alone.
	function in_frame
	mov	%rsp, %rax
	sub	$600, %rsp
	and	$-64, %rsp
	mov	%rax, 40(%rsp)
	xor	%eax, %eax
	count_down
	mov	40(%rsp), %rsp
	ret
	end	in_frame

# As x264: a helper is called with no regard to the ABI, and leaves a scratch register alone.
	function with_helper
	mov	%rsp, %r10
	and	$-32, %rsp
	sub	$72, %rsp
	call	helper
	mov	%r10, %rsp
	ret
helper:	count_down
	ret
	end	with_helper

# Only the prologue tells: the way out is through a pointer.
	function leaves_by_pointer
	push	%rbx
	sub	$256, %rsp
	lea	3f(%rip), %rbx
	count_down
	jmp	*%rbx
3:	add	$256, %rsp
	pop	%rbx
	ret
	end	leaves_by_pointer

# As OpenSSL's SHA-512: SP moves by a computed amount, and the CFI needs a word below it.
	function below_sp
	.cfi_startproc
	mov	%rsp, %rax
	.cfi_def_cfa_register %rax
	mov	$1024, %ecx
	sub	%rcx, %rsp
	mov	%rax, -8(%rsp)
	.cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8
	xor	%eax, %eax
	count_down
	mov	-8(%rsp), %rsp
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc
	end	below_sp

# For coroutines.c: void start_on(void *top, void (*function)(void)), as a library might write it.
	function start_on
	mov	%rdi, %rsp
	jmp	4f
	end	start_on
4:	call	*%rsi
	ud2

	.section .note.GNU-stack, "", @progbits
