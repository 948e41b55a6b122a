// Questions about single instructions, which need no analysis of their function.
#pragma once

#include "formats/program.h"

namespace unspool {

class Decoder;

class CodeReader {
 public:
  explicit CodeReader(const Program& program);
  ~CodeReader();

  struct Glance {
    enum class Kind : uint8_t { runs_on, call, ret, other };
    Kind kind;
    unsigned size;
  };
  Glance instruction_at(Address address);

  // One of the PLT's, through which an import is called.
  struct Stub {
    Address start;
    const Relocation* import;
  };
  std::optional<Stub> stub_at(Address address);

  void rest();  // frees the decoder

 private:
  Decoder& decoder();
  void read_stubs(Range section);

  const Program& program_;
  std::unique_ptr<Decoder> decoder_;
  std::vector<Range> stub_sections_;
  std::optional<std::vector<Stub>> stubs_;  // by address; `import` is null where there is none
};

}  // namespace unspool
