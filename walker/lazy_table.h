// A binary's table, repaired only where stacks pass through.
#pragma once

#include <map>

#include "compiler/store.h"
#include "emulator/repair.h"

namespace unspool {

struct TablePolicy {
  std::string store;  // empty to keep tables in memory only
  enum class Repair : uint8_t { never, lazily, at_once } repair = Repair::lazily;
};

struct Rule {
  const uwt_table* table = nullptr;
  const uwt_opcode* opcode = nullptr;

  bool exists() const { return opcode != nullptr && opcode->command != UWT_NONE; }
  bool is_repaired() const {
    return exists() && static_cast<Source>(opcode->flags & UWT_SOURCE_MASK) == Source::repaired;
  }
};

// An answer depends only on its address, not on what was asked before.
class LazyTable {
 public:
  LazyTable(const Binary& binary, const TablePolicy& policy);

  const Sidecar& sidecar() const { return stored_.compiled.sidecar; }
  Rule stated_rule(Address address) const;
  Rule rule(Address address, bool at_call);

  // rule() examines a function when it first meets it. To examine many in parallel, collect them
  // with unexamined_function(), give each to examine(), and then its result to remember().
  std::optional<Range> unexamined_function(Address address) const;
  bool examine(Range function, unsigned worker) { return check_.is_sound(function, worker); }
  void remember(Range function, bool is_sound);

  // What the code itself says at `address` of a function that keeps to no ABI, or null.
  const DerivedRow* derived_row(const Symbol& function, Address address);

  void save() const { sound_.save(); }

 private:
  // The repairs for a stretch of code.
  struct Patch {
    Repairs repairs;
    std::optional<Sidecar> sidecar;

    Rule rule(Address address) const;
  };

  const Patch& patch_for(Range scope);
  Range scope_around(Address address) const;

  const Binary& binary_;
  TablePolicy::Repair repair_;
  Stored stored_;
  SpotCheck check_;
  SoundFunctions sound_;
  std::unordered_map<Address, bool> verdicts_;  // by the start of the function
  std::map<Range, Patch> patches_;
  std::unordered_map<Address, std::vector<DerivedRange>> derived_;
};

}  // namespace unspool
