// What a caller needs to know of the functions that it calls.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <deque>

#include "emulator/decode/decoder.h"
#include "emulator/domain/transfer.h"

namespace unspool {

struct Callee {
  std::optional<CodeAddress> code;  // past any stub; nothing if it is in another module, or unknown
  bool is_stub = false;             // what was called only jumps through the GOT
  bool never_returns = false;
  std::optional<int32_t> pops;  // argument bytes that it removes, if a return was seen

  // Where it has to be run in the caller's own state: a PC thunk, a shared prologue, an outlined
  // piece.
  bool is_inlined = false;

  // It replaces or drops its return address at once, so that the call was only a way to jump.
  bool takes_over = false;
  const CalleeSummary* summary = nullptr;  // if it does not keep the ABI
};

RegisterSet written_by(const Located& located);

// The general register that holds an indirect jump's destination, if one does.
Register register_jumped_through(const Arch& arch, const Located& jump);

// The register that a call leaves its return address in, unless that is the usual one.
Register unusual_link(const Arch& arch, const Located& call);

// Answers depend only on the image, so each thread can have its own.
class Callees {
 public:
  Callees(const Image& image, Decoder& decoder);

  const Callee& at(CodeAddress target) { return classify(target, kDepth); }

  // For a call or jump. `previous` is the instruction before it, which may start its address.
  // A glance does not look for the callee's return, and so takes it to have one.
  const Callee& target_of(const Located& branch, const Located* previous, bool glance = false) {
    return resolve(branch, previous, glance ? kGlance : kDepth);
  }
  bool is_stub(CodeAddress target) { return classify(target, kGlance).is_stub; }

  // The scratch registers that the callee may write. Nothing if it is too large to tell.
  std::optional<RegisterSet> clobbers(const Callee& callee) {
    return clobbers(callee, kClobberDepth);
  }

  // Visits the instructions of an inlined callee, its return included.
  void for_each_inlined(const Callee& callee, FunctionRef<void(const Located&)> visit);

  // Bounds the memory in use. Earlier results are then no longer valid.
  void trim();

 private:
  // How many calls deep to look.
  static constexpr unsigned kGlance = 0;
  static constexpr unsigned kDepth = 3;
  static constexpr unsigned kClobberDepth = 4;
  static constexpr unsigned kMaxStraightLine = 40;
  using Key = std::tuple<Address, unsigned, Register>;  // a pointer to the code, a depth, a link
  using Body = llvm::SmallVector<Located, kMaxStraightLine>;

  Body straight_line_from(CodeAddress start, FunctionRef<bool(const Located&)> is_ordinary);

  // `link` is kNoRegister for the usual way to call.
  const Callee& classify(CodeAddress target, unsigned depth, Register link = kNoRegister);
  const Callee& resolve(const Located& branch, const Located* previous, unsigned depth);

  const Callee& through_pointer(Address place, unsigned depth);
  bool run_straight_line(CodeAddress target, unsigned depth, Register link, Callee& callee);
  void look_for_return(CodeAddress target, unsigned depth, Callee& callee);
  std::optional<RegisterSet> clobbers(const Callee& callee, unsigned depth);

  const Image& image_;
  Decoder& decoder_;
  TransferFunctions transfer_;
  const State entry_state_;
  std::deque<Callee> storage_;
  llvm::DenseMap<Key, const Callee*> classified_;
  llvm::DenseMap<Key, std::optional<RegisterSet>> clobbers_;
};

}  // namespace unspool
