// The verdict on every entry of a binary, and the findings behind it.
#pragma once

#include "emulator/check/finding.h"
#include "formats/elf/binary.h"
#include "formats/unwind/stack_map.h"

namespace unspool {

struct CheckOptions {
  bool calls_only = false;

  // Rows to judge in place of the binary's own, and the registers that they speak of.
  const RowSource* table = nullptr;
  RegisterSet tracked{};

  // Reads the stack map to judge in place of the binary's own.
  std::function<StackMap()> stack_map{};
};

// One cause in one function. `first` describes the lowest address that it affects.
struct Fault {
  Finding first;
  Range function;
  std::optional<Source> source;
  std::vector<Finding> others{};  // the same cause at other places, or for other registers
  std::string detail{};           // for a corrupt entry or a record, what is wrong with it
  std::string stated{};           // for a record, its frame size or root
  std::string actual{};

  Verdict verdict() const { return verdict_of(first.cause); }
};

struct CheckSummary {
  uint64_t functions = 0;
  uint64_t proved = 0;
  uint64_t wrong = 0;
  uint64_t unproven = 0;
  uint64_t no_cfi = 0;
  uint64_t records = 0;  // of the stack map
  uint64_t wrong_records = 0;
  uint64_t unproven_records = 0;
};

struct Report {
  CheckSummary summary;
  std::vector<Fault> faults;  // by address
};

Report check(const Binary& binary, const CheckOptions& options = {});

}  // namespace unspool
