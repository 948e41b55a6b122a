// One instruction to run, and what it did: what the tests and runner.c exchange.
#pragma once

#include <stdint.h>

enum {
  // Memory for the instruction to use, with nothing mapped near it.
  TRIAL_DATA = 0x20000000,
  TRIAL_DATA_SIZE = 0x4000,
  // Traps, with the instruction in the middle. Thumb code has such an area of its own.
  TRIAL_CODE = 0x30000000,
  TRIAL_THUMB_CODE = 0x38000000,
  TRIAL_CODE_SIZE = 0x2000,
  TRIAL_CHANGES = 40,
  TRIAL_VECTOR_BYTES = 32,    // SVE's and RISC-V's vector length
  TRIAL_VECTOR_ELEMENTS = 3,  // RISC-V's `vl`
};

// As ARM has them. x86's carry is the opposite after a subtraction, and so is inverted.
enum { TRIAL_OVERFLOW = 1, TRIAL_CARRY = 2, TRIAL_ZERO = 4, TRIAL_NEGATIVE = 8 };

struct trial_registers {
  uint64_t general[32];  // by DWARF number
  uint64_t floating[32];
  uint64_t flags;
  uint64_t pc;
};

struct trial_change {
  uint64_t offset;  // in the data
  uint64_t word;
};

struct trial {
  uint8_t code[16];
  uint8_t size;
  uint8_t alternate;  // Thumb, or AArch64's streaming mode
  uint8_t memory;     // which of `trial_memories` the data starts as
  uint8_t unused[5];
  uint32_t number;
  uint32_t change_count;  // if there are too many, the last of `changes` is the last of all
  struct trial_registers before;
  struct trial_registers after;
  struct trial_change changes[TRIAL_CHANGES];
};

// What the data can start as.
struct trial_memories {
  uint64_t words[2][TRIAL_DATA_SIZE / 8];
};
