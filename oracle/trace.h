// A trace: the states that one run of a program went through, and who had really called.
//
// It holds nothing that unspool said, so one recording serves to judge any number of builds. It is
// a cache for one host, and has no version: a tag, then the record as it is in memory. Some records
// are followed by registers, as a mask of those that differ from the last such list, then these.
#pragma once

#include <array>
#include <cstdint>

namespace unspool::oracle::trace {

using Registers = std::array<uint64_t, 32>;  // by gdb's numbers
using RegisterMask = uint32_t;

enum class Tag : uint8_t { machine, file, site, line, caller, exit, sample, end };

// Follows Tag::machine, which comes first, and Tag::file. Files are numbered as they come.
struct Name {
  uint32_t size;
};

// An instruction of a file. Sites are numbered as they come.
struct Site {
  uint64_t pc;
  uint64_t file_offset;
  uint32_t file;
  uint16_t size;
  uint16_t thumb;
};

// Memory as it is from here on.
constexpr uint64_t kLineSize = 64;
struct Line {
  uint64_t address;
  std::array<uint8_t, kLineSize> bytes;
};

// The true state of the caller of a frame, followed by its registers. Ids start at 1.
struct Caller {
  uint32_t frame;
  uint32_t in_hindsight;  // it was learnt after its samples, which so have no lines around its CFA
  uint64_t pc;
  uint64_t sp;
};

// A frame without this record was still live at the end, or was unwound from further in.
struct Exit {
  // NOLINTNEXTLINE(performance-enum-size): a record has no padding.
  enum class Way : uint32_t { returned, jumped_away };
  uint64_t frame;
  uint64_t sp;
  Way way;
  RegisterMask changed;  // since the call
};

// More than one, because a call within a function makes a frame that rows need not describe.
constexpr unsigned kFramesInSample = 3;

// The state before an instruction, or during the call that it makes. Registers follow.
struct Sample {
  uint32_t site;
  std::array<uint32_t, kFramesInSample> frames;  // innermost first; zero where there is none
  uint16_t lines;                                // of memory: see kBelowSp
  uint8_t doubted;  // a bit for each frame: it may have been left, unless it is seen to return
  bool during_call;
};

struct End {
  uint64_t instructions;
};

// Lines are up to date for a sample in two windows: `Sample::lines` of them from just below SP, and
// those around the innermost CFA, which may be on another stack.
constexpr uint64_t kBelowSp = 256;
constexpr uint64_t kBelowCfa = 512;
constexpr uint64_t kLinesAroundCfa = 10;

constexpr uint64_t line_of(uint64_t address) { return address / kLineSize * kLineSize; }

}  // namespace unspool::oracle::trace
