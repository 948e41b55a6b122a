// Rows as lookup and dump print them.
#pragma once

#include "compiler/sidecar.h"
#include "report/sink.h"

namespace unspool {

class LinkedObjects;

// A table has millions of rows but few opcodes, so each opcode is put into words once.
class RowPrinter {
 public:
  // With `objects`, addresses are printed as offsets into their sections.
  RowPrinter(const Sidecar& sidecar, bool json, Sink sink, const LinkedObjects* objects = nullptr);

  void print_address(Address address);
  void print_range(Range range, uint32_t opcode);
  void flush();

 private:
  Address start_line(Address address);  // returns what the address is counted from
  void finish_line(uint32_t opcode);

  const Sidecar& sidecar_;
  bool json_;
  Sink sink_;
  const LinkedObjects* objects_;
  std::vector<std::string> descriptions_;
  std::string buffer_;
};

}  // namespace unspool
