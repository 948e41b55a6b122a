// What every analysis of one program shares, and none changes.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <atomic>
#include <mutex>

#include "emulator/decode/instruction.h"
#include "emulator/domain/summary.h"
#include "emulator/domain/value.h"
#include "formats/entry_map.h"
#include "formats/program.h"

namespace unspool {

// The code that one function, or one part of it, may occupy.
struct Region {
  Range range;
  std::optional<Extent> extent;  // the entry that describes it

  // An FDE is one function. An exidx entry may be many, and code without an entry has no bounds.
  bool is_exact() const { return extent && extent->source->kind() != Source::exidx; }
};

class Image {
 public:
  // Questions about code within `focus` are answered without preparing for the rest.
  explicit Image(const Program& from, Range focus = kEveryAddress);

  const Program& program;
  const Arch& arch;
  const EntryMap extents;

  // Known starts of functions bound the regions that are not exact.
  void add_function_starts(std::vector<Address> starts);
  bool is_function_start(Address address) const {
    return std::ranges::binary_search(starts_, address);
  }

  // By the start of each function that is known not to keep the ABI. Discovery sets them between
  // its stages, as it does the starts.
  using Summaries = llvm::DenseMap<Address, CalleeSummary>;
  Summaries summaries;

  // An inexact region starts at `address`. It is empty if that is not in code.
  Region region_at(Address address) const;

  Address past_padding(Address address, Address limit) const;
  bool is_padding(Range range) const { return past_padding(range.begin, range.end) >= range.end; }
  bool starts_with_padding(Address address) const;

  // Sorts, and joins ranges that overlap or have only padding between them.
  void join_ranges(std::vector<Range>& ranges) const;

  // The parts of `range` that are not in `known`, which is sorted and disjoint, nor padding.
  std::vector<Range> holes_in(Range range, std::span<const Range> known) const;

  bool is_code(Address address) const {
    return code_hull_.contains(address) && find_containing(program.code(), address) != nullptr;
  }

  // Counts instructions that were decoded or run, and throws once they are out of all proportion to
  // the code. Their sum does not depend on the order, so nor does the refusal.
  void charge(uint64_t steps) const;

  // Whether a compiler left `address` as the target of a jump that cannot happen.
  bool is_unreachable_label(Address address) const;

  // Whether the code keeps the architecture's callee-saved registers.
  bool follows_c_abi(Address address) const;
  RegisterSet callee_saved_at(Address address) const {
    return follows_c_abi(address) ? arch.callee_saved : RegisterSet();
  }

  // The addresses within `range` that relocated data points to.
  std::span<const Address> pointers_into(Range range) const;

  Value value_of(Address address, Value::Kind kind = Value::Kind::address) const {
    const int64_t offset = sign_extend(address - origin_, arch.word_size * 8);
    return Value::fits(offset) ? Value(kind, 0, offset) : Value::overwritten();
  }
  Address address_at(int64_t offset) const {
    return low_bits(origin_ + offset, arch.word_size * 8);
  }

  // Where a file is not position-independent, any number may be an address.
  std::optional<Address> as_address(Value value) const {
    if (value.is(Value::Kind::address)) return address_at(value.offset());
    if (!value.is_number() || program.position_independent()) return std::nullopt;
    return low_bits(value.offset(), arch.word_size * 8);
  }

  // Where an indirect jump to `pointer` goes.
  CodeAddress destination_of(const Located& jump, Address pointer) const {
    const CodeAddress target = destination_of(pointer);
    return {target.address, jump->keeps_mode ? jump.mode : target.mode};
  }
  CodeAddress destination_of(Address pointer) const {
    return arch.code_address(as_destination(pointer));
  }

  // A landing pad cannot be at offset zero, so a cold part may start with a nop that never runs.
  Address first_instruction(Range entry) const {
    const Address address = past_padding(entry.begin, entry.end);
    return address < entry.end ? address : entry.begin;
  }

 private:
  struct Pointers {
    std::once_flag found;
    std::vector<Address> sorted;
  };
  std::vector<Address> find_pointers_into(Range range) const;

  Address origin_ = 0;
  Range code_hull_;
  std::vector<Address> starts_;
  Range focus_;
  mutable Pointers pointers_into_focus_;
  mutable Pointers all_pointers_;
  uint64_t allowed_steps_ = 0;
  alignas(64) mutable std::atomic<uint64_t> steps_ = 0;
};

}  // namespace unspool
