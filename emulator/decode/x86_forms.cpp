#include "emulator/decode/x86_forms.h"

#include <llvm/ADT/StringMap.h>

namespace unspool {

X86Form x86_form_of(std::string_view mnemonic) {
  using enum X86Form;
  static const llvm::StringMap<X86Form> forms = [] {
    llvm::StringMap<X86Form> table;
    const auto list = [&](X86Form form, std::initializer_list<const char*> mnemonics) {
      for (const char* each : mnemonics) table[each] = form;
    };
    list(jump, {"JMP", "JMP_", "JMPABS"});
    list(jump_if, {"JCC_"});
    list(jump_on_counter, {"JCXZ", "JECXZ", "JRCXZ"});
    list(loop, {"LOOP", "LOOPE", "LOOPNE"});
    list(transaction, {"XBEGIN_"});
    list(call, {"CALL"});
    list(ret, {"RET", "RETI"});
    list(trap, {"TRAP", "UD", "HLT"});
    list(leave_program, {"FARJMP", "FARCALL", "LRET", "LRETI", "IRET", "SYSRET", "SYSEXIT", "UIRET",
                         "ERETS", "ERETU", "RSM"});
    list(system_call, {"SYSCALL"});
    list(interrupt, {"INT", "SYSENTER"});
    list(push, {"PUSH", "PUSHP"});
    list(pop, {"POP", "POPP"});
    list(push_other, {"PUSHF", "PUSHCS", "PUSHDS", "PUSHES", "PUSHFS", "PUSHGS", "PUSHSS"});
    list(pop_other, {"POPF", "POPDS", "POPES", "POPFS", "POPGS", "POPSS"});
    list(push_all, {"PUSHA"});
    list(pop_all, {"POPA"});
    list(enter, {"ENTER"});
    list(leave, {"LEAVE"});
    list(nop, {"NOOP", "NOOPW", "NOOPL", "NOOPQ"});
    list(move, {"MOV"});
    list(zero_extend, {"MOVZX"});
    list(sign_extend, {"MOVSX"});
    list(widen_accumulator, {"CDQE"});
    list(address, {"LEA"});
    list(exchange, {"XCHG"});
    list(exchange_add, {"XADD"});
    list(select, {"CMOV"});
    list(compare, {"CMP"});
    list(add, {"ADD"});
    list(subtract, {"SUB"});
    list(increment, {"INC"});
    list(decrement, {"DEC"});
    list(bit_and, {"AND"});
    list(bit_or, {"OR"});
    list(bit_xor, {"XOR"});
    list(shift_left, {"SHL"});
    list(rotate_left, {"ROL"});
    list(rotate_right, {"ROR"});
    list(shift_other, {"SHR", "SAR"});
    return table;
  }();
  return forms.lookup(mnemonic);
}

}  // namespace unspool
