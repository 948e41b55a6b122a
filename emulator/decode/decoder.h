#pragma once

#include <llvm/Support/Allocator.h>

#include "emulator/decode/lifter.h"
#include "formats/program.h"

namespace unspool {

// Lifts each distinct encoding once. Not for sharing between threads.
class Decoder {
 public:
  Decoder(const Arch& arch, Extensions extensions);
  explicit Decoder(const Program& program) : Decoder(program.arch(), program.extensions()) {}

  // Bytes that are no instruction give Flow::undecodable.
  Located decode(Bytes code, CodeAddress at);

  // Says that the first `size` bytes will be decoded soon. Their cache misses then overlap.
  void prefetch(Bytes code, size_t size, Mode mode);

  // Bounds the memory in use. Earlier results are then no longer valid.
  void trim();

 private:
  struct Key {
    uint64_t low = 0;
    uint64_t high = 0;  // its top byte has the size and the mode
    Key() = default;
    Key(const uint8_t* code, const Encoding& encoding, bool thumb);
    size_t hash() const;
    bool operator==(const Key&) const = default;
  };
  struct Slot {
    Key key;
    const Instruction* instruction = nullptr;
  };

  Slot& slot_for(const Key& key);
  const Instruction* find(const uint8_t* code, const Encoding& encoding, bool thumb);
  const Instruction* insert(const Key& key, uint8_t size, bool thumb);

  const Arch& arch_;
  std::unique_ptr<Lifter> lifter_;
  Instruction undecodable_;
  llvm::BumpPtrAllocator storage_;
  std::vector<Slot> slots_;
  size_t used_ = 0;
};

// Whether the bytes at `start` are plainly in another instruction set than it says.
bool is_in_other_mode(const Program& program, CodeAddress start);

// Reads instructions one after another, and carries the conditions of Thumb's IT blocks along.
class Cursor {
 public:
  Cursor(Decoder& decoder, const Program& program, CodeAddress start);

  CodeAddress position() const { return at_; }

  Located next() {
    Located located = decoder_.decode(code_, at_);
    if (it_block_ != 0) apply_it_block(located);
    if (located->it_block != 0) it_block_ = located->it_block;
    code_ = code_.subspan(std::min<size_t>(located.size, code_.size()));
    at_.address = located.end();
    return located;
  }

 private:
  void apply_it_block(Located& located);

  Decoder& decoder_;
  Bytes code_;
  CodeAddress at_;
  uint8_t it_block_ = 0;
};

}  // namespace unspool
