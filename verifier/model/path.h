// One path through a program: what is known at its tip, and the checkpoints behind it.
//
// A path is cut short when it reaches a checkpoint whose future has been explored and which covers
// it. Two marks make that likely, and both flow backwards, from a use to the checkpoints before it:
// a value that is never *read* need not match at all, and a number need only match if it is
// *precise*, which means that it decided a branch, an offset or a size.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include <array>
#include <bitset>
#include <vector>

#include "verifier/model/scalar.h"

namespace unspool::model {

constexpr unsigned kRegisters = 11;
constexpr unsigned kSlotSize = 8;
constexpr unsigned kPlacesInFrame = kRegisters + kStackLimit / kSlotSize;

// A register or a stack slot, in one of the frames.
using Place = uint16_t;
using Places = std::bitset<kPlacesInFrame * kCallFrameLimit>;
constexpr Place kNowhere = UINT16_MAX;

constexpr Place register_place(size_t frame, unsigned reg) { return frame * kPlacesInFrame + reg; }
constexpr Place slot_place(size_t frame, size_t slot) {
  return register_place(frame, kRegisters + slot);
}

enum class Type : uint8_t {
  unset,
  scalar,
  context,
  stack,
  map,
  map_value,
  memory,
  function,
  kernel_object,
  packet,
  packet_metadata,
  packet_end,
  setting,   // the address of part of the kernel's configuration
  iterator,  // in a stack slot; its offset is 1 once it has run out
};

// What `readable` is for a pointer that was found to be no earlier than the packet's end.
constexpr int32_t kAtPacketEnd = -1;
constexpr int32_t kPastPacketEnd = -2;

// A field of the kernel's that points to another of its objects.
enum class Link : uint8_t { none, safe_under_rcu, unsafe };

struct Value {
  Type type = Type::unset;
  bool nullable : 1 = false;
  bool displaced : 1 = false;  // a scalar that is `offset` more than the others with its id
  bool may_point : 1 = false;  // a scalar from the kernel, whose verifier may know it for a pointer
  Link link = Link::none;      // that it is the offset or the address of
  uint32_t target = 0;         // which frame, map, function or import; the size of plain memory; an
                               // object's grade of trust
  int64_t offset = 0;          // the constant part of a pointer
  uint32_t id = 0;             // shared by copies, so that a test of one teaches about all
  int32_t readable = 0;        // the bytes of a packet that are known to follow its variable part
  Scalar number{};             // a scalar, or the variable part of a pointer

  static Value scalar(const Scalar& number = {}) {
    return {.type = Type::scalar, .number = number};
  }
  static Value pointer(Type type, uint32_t target = 0, int64_t offset = 0) {
    return {.type = type, .target = target, .offset = offset, .number = Scalar::constant(0)};
  }
  bool is_scalar() const { return type == Type::scalar; }
  bool is_in_packet() const { return type == Type::packet || type == Type::packet_metadata; }
  bool operator==(const Value&) const = default;
};

enum class Byte : uint8_t { unwritten, data, zero, spill };

struct Cell {
  Value value;
  Place origin = kNowhere;  // where it was at the last checkpoint, unless written since
  bool read = false;
  bool precise = false;
  std::array<Byte, kSlotSize> bytes{};  // of a stack slot, from its lowest address

  bool holds_spill() const { return bytes[0] == Byte::spill; }
};

struct Frame {
  std::vector<Cell> cells{kRegisters};  // the registers, then the stack from its top down
  uint32_t call_site = 0;
  bool is_callback = false;
  uint32_t iterations = 0;  // of the callback that this frame is running
};

// How numbers moved, for tracing a precise one back to where it came from.
struct Flow {
  enum class Kind : uint8_t {
    assign,   // to = from, which may be nowhere
    combine,  // to = f(to, from)
    relate,   // each was narrowed by the other
    barrier,  // the kernel cannot trace past this
  } kind;
  Place to = kNowhere;
  Place from = kNowhere;
};

struct Checkpoint;

struct Path {
  uint32_t pc = 0;
  llvm::SmallVector<Frame, 2> frames;
  Checkpoint* parent = nullptr;
  std::vector<Flow> flows;          // since `parent`
  uint32_t history = 0;             // the entries that the kernel would keep for those
  uint32_t checkpoints = 0;         // behind it
  uint32_t turns = 0;               // of callbacks, iterators and may_goto, so far
  Checkpoint* loop_head = nullptr;  // an open checkpoint that its future has come back to

  Cell& at(Place place) { return frames[place / kPlacesInFrame].cells[place % kPlacesInFrame]; }
  Cell* find(Place place);
  Place place_of(unsigned reg) const { return register_place(frames.size() - 1, reg); }

  template <class Visit>
  void for_each_cell(Visit visit) {
    for (size_t frame = 0; frame < frames.size(); ++frame) {
      Place place = register_place(frame, 0);
      for (Cell& cell : frames[frame].cells) visit(place++, cell);
    }
  }

  void mark_read(Place place);
  void mark_precise(Places wanted);
  void mark_precise(Place place) { mark_precise(Places().set(place)); }

  // A register of the innermost frame. Throws if it has no value.
  Value& read(unsigned reg);
  void write(unsigned reg, const Value& value, Place from = kNowhere);
};

struct Checkpoint {
  Path path;
  uint32_t open_branches = 1;  // zero once all that follows it has been explored
  uint32_t hits = 0;
  uint32_t misses = 0;
  bool evicted = false;
  bool all_precise = false;  // and so is every checkpoint before it
};

}  // namespace unspool::model
