// The program that qemu runs, as the calling thread sees it.
#pragma once

#include <string>

#include "oracle/machine.h"
#include "oracle/record/qemu.h"
#include "oracle/trace.h"

namespace unspool::oracle {

class Guest {
 public:
  explicit Guest(const Machine& machine);

  const Machine& machine() const { return machine_; }
  bool has_registers() const { return reader_ != nullptr; }

  uint64_t get(unsigned reg) const;
  trace::Registers registers() const;
  bool is_in_thumb_state() const;

  // Null if the page cannot be read.
  static const uint8_t* memory_at(uint64_t address);
  uint64_t word_at(uint64_t address) const;  // or zero

  // What a function that starts now would return to.
  uint64_t return_address() const;

  struct Place {
    std::string_view path;
    uint64_t offset;
  };
  // Where `address` is mapped from, if that is a file.
  std::optional<Place> place_of(uint64_t address);
  void forget_mappings() { mappings_.clear(); }

 private:
  struct Mapping {
    uint64_t begin, end, offset;
    std::string path;
  };

  const Machine& machine_;
  qemu_register_reader reader_;
  GByteArray* buffer_;
  std::vector<Mapping> mappings_;  // of the host's addresses
};

}  // namespace unspool::oracle
