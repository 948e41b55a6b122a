// The layout of SFrame, as the specification of binutils 2.46 gives it.
//
// A section has a header, an index of functions, and their rows. A row has the offset at which it
// starts, a byte that describes it, and some words. In a default function those are offsets: of the
// CFA from SP or FP, then from the CFA to the return address, unless the header fixes that, and to
// the saved FP. In a flexible one, each of the three is a control word and an offset.
#pragma once

#include <cstdint>

namespace unspool::sframe {

constexpr uint32_t kSectionType = 0x6ffffff4;
constexpr uint32_t kSegmentType = 0x6474e554;
constexpr uint16_t kMagic = 0xdee2;
constexpr uint8_t kLatestVersion = 3;

struct Header {
  uint16_t magic;
  uint8_t version;
  uint8_t flags;
  uint8_t abi;
  int8_t fixed_fp_offset;  // from the CFA, or zero if rows say
  int8_t fixed_ra_offset;
  uint8_t auxiliary_size;
  uint32_t function_count;
  uint32_t row_count;
  uint32_t rows_size;
  uint32_t index_offset;  // both from the end of the auxiliary header
  uint32_t rows_offset;
};

// Header::flags.
constexpr uint8_t kSorted = 1;
constexpr uint8_t kStartsAreFieldRelative = 4;  // rather than relative to the section

// A function's first byte of information. Sizes are stored as their logarithms.
constexpr uint8_t kStartSizeMask = 0x0f;
constexpr uint8_t kRepeats = 0x10;  // its rows hold for each block of a PLT
constexpr uint8_t kKeyB = 0x20;
constexpr uint8_t kSignalFrame = 0x80;

// Its second, in version 3.
constexpr uint8_t kTypeMask = 0x1f;
constexpr uint8_t kFlexible = 1;

// A row's byte of information. A row without words is that of an outermost frame.
constexpr uint8_t kCfaFromSp = 1;
constexpr unsigned kWordCountShift = 1;
constexpr uint8_t kWordCountMask = 0x0f;
constexpr unsigned kWordSizeShift = 5;
constexpr uint8_t kWordSizeMask = 3;
constexpr uint8_t kSignedRa = 0x80;

// A control word. Zero stands alone, for a value that is where it usually is.
constexpr uint32_t kFromRegister = 1;  // rather than from the CFA
constexpr uint32_t kInMemory = 2;
constexpr unsigned kRegisterShift = 3;

}  // namespace unspool::sframe
