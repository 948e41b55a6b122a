// A tiny runtime with Ark's frames, for x86-64 and i386: an interpreter, compiled code in anonymous
// memory, and the bridges of ark_bridges.S. It runs one chain of calls, and crashes at its end.
// An argument names a way to damage the chain first.
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __i386__
#define RUNTIME __attribute__((noinline, regparm(2)))
#else
#define RUNTIME __attribute__((noinline))
#endif

// The bridges know these offsets.
struct method {
  void* entry;
  void* call_site;  // what compiled code calls to reach the next method: its entry, or a bypass
  const char* name;
  const char* bytecode;  // '.' does nothing, and 'c' calls the next method
};

struct frame {
  void* previous;
  struct method* method;
  uint32_t registers, arguments, bytecode_offset;
};

extern char compiled_code[], compiled_code_end[];
extern char CompiledCodeToInterpreterBridge[], InvokeCompiledCodeWithArgArray[];
RUNTIME void InterpreterToCompiledCodeBridge(struct method* method, void* previous);

static const char* damage;
static struct frame* outermost;
struct frame* current_frame;

RUNTIME void crash(void) {
  if (strcmp(damage, "cycle") == 0) outermost->previous = current_frame;
  if (strcmp(damage, "wild") == 0) outermost->previous = (void*)0x12345000;
  if (strcmp(damage, "tag") == 0) outermost->method = (void*)7;
  *(volatile char*)0 = 0;
}

RUNTIME void interpret(struct method* method, void* previous) {
  // The method was compiled while its caller still went through the bridge.
  if (!method->bytecode) return InterpreterToCompiledCodeBridge(method, previous);
  struct frame frame = {previous, method};
  if (!outermost) outermost = &frame;
  for (; method->bytecode[frame.bytecode_offset]; ++frame.bytecode_offset) {
    current_frame = &frame;
    if (strcmp(damage, method->name) == 0) crash();
    if (method->bytecode[frame.bytecode_offset] != 'c') continue;
    method[1].bytecode ? interpret(method + 1, &frame)
                       : InterpreterToCompiledCodeBridge(method + 1, &frame);
  }
}

int main(int argc, char** argv) {
  damage = argc > 1 ? argv[1] : "";
  void* jit = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(jit, compiled_code, compiled_code_end - compiled_code);
  void* to_interpreter = CompiledCodeToInterpreterBridge;
  void* bypass = InvokeCompiledCodeWithArgArray;
  struct method methods[] = {{to_interpreter, to_interpreter, "one", "..c"},
                             {to_interpreter, to_interpreter, "two", "c"},
                             {jit, jit, "three"},
                             {jit, jit, "four"},
                             {jit, bypass, "five"},
                             {to_interpreter, to_interpreter, "six", ".c"},
                             {jit, jit, "seven"},
                             {to_interpreter, bypass, "eight", "...c"},
                             {jit, jit, "nine"},
                             {jit, to_interpreter, "ten"},
                             {crash, crash}};
  interpret(methods, 0);
  return 0;
}
