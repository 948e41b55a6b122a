// A binary's table, repaired only where stacks pass through.
#pragma once

#include <map>
#include <unordered_map>

#include "walker/tables/code_reader.h"
#include "walker/tables/repair_cache.h"

namespace unspool {

class OpcodesOnDemand;
class SpotCheck;

struct TablePolicy {
  std::string store;  // empty to keep tables in memory only
  enum class Repair : uint8_t { never, lazily } repair = Repair::lazily;
  bool needs_whole_tables = true;  // or else only the entries that stacks reach are read
};

// Most stacks need only the frame pointer, which is quicker both to compile and to follow.
enum class Tracking : uint8_t { frame_pointer, all_registers };

struct Rule {
  const uwt_table* table = nullptr;
  const uwt_opcode* opcode = nullptr;
  bool is_proved = false;
  bool is_examined = false;

  bool exists() const { return opcode != nullptr && opcode->command != UWT_NONE; }
  bool is_repaired() const {
    return exists() && static_cast<Source>(opcode->flags & UWT_SOURCE_MASK) == Source::repaired;
  }
};

// An answer depends only on its address, not on what was asked before.
class LazyTable {
 public:
  LazyTable(const Binary& binary, const TablePolicy& policy);
  ~LazyTable();

  const Sidecar& sidecar(Tracking tracking);
  Rule compiled_rule(Address address, Tracking tracking);
  Rule rule(Address address, bool at_call, Tracking tracking);

  // rule() examines a function when it first meets it. To examine many in parallel, collect them
  // with unexamined_function(), give each to examine(), and then its result to remember().
  std::optional<Range> unexamined_function(Address address);
  Verdict examine(Range function, unsigned worker);
  void remember(Range function, Verdict verdict);

  // For a function that keeps to no ABI: what its code says, if it has no frame at `address`.
  std::optional<Row> frameless_row(const Symbol& function, Address address);

  CodeReader& code();
  bool follows_call(Address pointer);
  Address function_called_before(Address address);  // zero unless by a direct call

  // Frees its decoders and analysers, unless they were used since the last call. No function may be
  // under examination.
  void rest_if_idle();

  // Why a repair failed, or empty.
  const std::string& problem() const { return problem_; }
  void save() const { cache_.save(); }

 private:
  struct FramelessRow {
    Range range;
    Location cfa;
    Location return_address;
  };

  SpotCheck& check();
  Rule rule_of_entry_point(Address address);
  Verdict verdict_at(Address address);
  const Patch& patch_for(Range scope);
  Range scope_around(Address address);

  const Binary& binary_;
  const TablePolicy& policy_;
  std::array<std::optional<Sidecar>, 2> sidecars_;
  std::array<std::unique_ptr<OpcodesOnDemand>, 2> on_demand_;
  std::unique_ptr<SpotCheck> check_;
  bool was_used_ = false;
  RepairCache cache_;
  CodeReader code_{binary_};
  std::unordered_map<Address, Verdict> verdicts_;  // by the start of the function
  std::map<Range, const Patch*> patches_;
  std::unordered_map<Address, std::vector<FramelessRow>> frameless_;
  Range code_span_;  // where a return address may be
  std::unordered_map<Address, Address> callees_;
  std::string problem_;
};

}  // namespace unspool
