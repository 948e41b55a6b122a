// All that the traces have shown about the rows of one file, by address.
#pragma once

#include <deque>

#include "formats/elf/binary.h"
#include "formats/entry_map.h"
#include "oracle/judge/claims.h"
#include "oracle/judge/comparison.h"

namespace unspool::oracle {

// How the rows of one table fared at one instruction, before it and during its call.
struct Record {
  struct Mistake {
    Register reg;
    std::string text;  // the first time: the rule, the truth and the trace
  };

  Outcome outcome{};
  std::vector<Mistake> mistakes{};
};

struct Visited {
  uint16_t size = 0;
  bool thumb = false;
  bool has_truth = false;
  bool lacks_rule = false;       // the table has none that holds here
  bool lost_rule = false;        // nor any for a state in which the stated row was right
  bool is_repaired = false;      // the table's row is a derived one
  RegisterSet changed{};         // its function was seen to hand these back with other values
  std::vector<Record> stated{};  // for each of the binary's sources
  Record table{};
  Record step{};  // where the runtime disagrees with a row of the table that is right
};

class Evidence {
 public:
  Evidence(const std::string& path, const ProgramUnderTest& program);

  const Binary& binary() const { return binary_; }
  const Claims& claims() const { return claims_; }
  const std::map<Address, Visited>& visited() const { return visited_; }

  // Among the entries of one source, or of all.
  std::optional<Extent> entry_at(Address address, size_t source) const {
    return entries_[source].find(address);
  }
  std::optional<Extent> entry_at(Address address) const { return entries_in_force_.find(address); }

  // `trace` is its name, for the report.
  void weigh(const Replay& replay, const State& state, std::string_view trace);
  void forget_rows() { rows_.clear(); }

 private:
  struct Occasion {
    std::string_view trace;
    bool during_call;
  };

  std::optional<Address> address_of(uint64_t file_offset) const;
  const Row* stated_row(Address address, size_t source);
  const Row& table_row(uint32_t opcode);
  void note(Record& record, const Outcome& outcome, const Row& row, const Comparison& comparison,
            Occasion occasion) const;

  Binary binary_;
  Claims claims_;
  std::deque<EntryMap> entries_;
  EntryMap entries_in_force_;
  std::unordered_map<const Entry*, std::vector<RangedRow>> rows_;
  std::unordered_map<uint32_t, Row> table_rows_;
  std::map<Address, Visited> visited_;
};

}  // namespace unspool::oracle
