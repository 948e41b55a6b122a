// The machine code of ark.c. A method is passed as the first argument. With -DBEFORE_2026, a bridge
// to compiled code keeps its link where older versions of Ark do.
#ifdef __i386__
#define WORD 4
#define SP %esp
#define FP %ebp
#define METHOD %eax
#define PREVIOUS %edx
#else
#define WORD 8
#define SP %rsp
#define FP %rbp
#define METHOD %rdi
#define PREVIOUS %rsi
#endif

.macro function name
  .globl \name
  .type \name, @function
\name:
.endm

.macro to_compiled tag, link
#ifdef BEFORE_2026
  push \link
  push $\tag
  push FP
  lea 2 * WORD(SP), FP
#else
  push FP
  push $\tag
  push \link
  lea 2 * WORD(SP), FP
#endif
  and $-16, SP
  call *(METHOD)
#ifdef BEFORE_2026
  lea WORD(FP), SP
  mov -2 * WORD(FP), FP
#else
  leave
#endif
  ret
.endm

  .text
  .globl compiled_code, compiled_code_end
compiled_code:
  push FP
  mov SP, FP
  push METHOD
  and $-16, SP
  add $4 * WORD, METHOD
  call *WORD(METHOD)
  leave
  ret
compiled_code_end:

function CompiledCodeToInterpreterBridge
  push $2
  push FP
  mov SP, FP
  mov FP, PREVIOUS
  and $-16, SP
  call interpret
  leave
  add $(WORD), SP
  ret
  .size CompiledCodeToInterpreterBridge, . - CompiledCodeToInterpreterBridge

function InterpreterToCompiledCodeBridge
  to_compiled 1, PREVIOUS
  .size InterpreterToCompiledCodeBridge, . - InterpreterToCompiledCodeBridge

function InvokeCompiledCodeWithArgArray
  to_compiled 3, FP
  .size InvokeCompiledCodeWithArgArray, . - InvokeCompiledCodeWithArgArray

  .section .note.GNU-stack, "", @progbits
