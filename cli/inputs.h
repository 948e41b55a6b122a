// The files that a command works on.
#pragma once

#include "cli/each_input.h"
#include "compiler/compile.h"
#include "formats/elf/binary.h"

namespace unspool::cli {

Option debug_dir_option(DebugSearch& debug);

// The options that say which rows a binary has, and what its table holds.
struct TableOptions {
  DebugSearch debug;
  std::string registers = "frame";
  bool repair = false;

  CompileOptions compile() const { return {registers == "all", repair}; }
  std::vector<Option> debug_options();
  std::vector<Option> all_options();
};

// A sidecar, or an ELF file with the table that compiling it would give.
class TableInput {
 public:
  TableInput(const File& file, const TableOptions& options);

  const Sidecar& sidecar() const { return compiled_.sidecar; }
  const Binary* binary() const { return binary_.get(); }
  std::vector<std::string> warnings() const;

 private:
  std::unique_ptr<Binary> binary_;
  Compiled compiled_;
};

// For commands with one input. Names the file in errors, and prints its warnings.
TableInput open_table(const std::string& path, const TableOptions& options);

// For commands that need the code itself, and have no use for a sidecar.
Binary open_binary(const File& file, const DebugSearch& debug, Accept accept = Accept::linked);

std::vector<std::string> describe_damage(const std::vector<Damage>& damage);

std::vector<Option> operator+(std::vector<Option> first, const std::vector<Option>& second);

}  // namespace unspool::cli
