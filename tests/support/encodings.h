// Finds encodings of the opcodes that LLVM knows, by asking its disassembler.
#pragma once

#include <map>
#include <random>

#include "emulator/decode/llvm_mc.h"

namespace unspool::test {

using Code = std::vector<uint8_t>;

struct EncodingSearch {
  size_t draws;     // of random bytes
  size_t each;      // how many encodings to keep of an opcode
  bool flips_bits;  // whether to try the neighbours of each new opcode, which finds the rare ones
};

// By the opcode's name. Thumb's IT is left out.
std::map<std::string, std::vector<Code>> find_encodings(const Arch& arch, const LlvmMc& llvm,
                                                        bool thumb, const EncodingSearch& search,
                                                        std::mt19937_64& random);

}  // namespace unspool::test
