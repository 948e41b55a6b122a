// A rule is the stated one unless its function may need repair. Then the function, or the code
// around it if it has no entry, is repaired into a small table of its own, a Patch, which is asked
// first. Verdicts and patches are kept, so each stretch of code is analysed once.
#include "walker/tables/lazy_table.h"

#include "compiler/on_demand.h"
#include "compiler/store.h"
#include "emulator/repair/repair.h"
#include "emulator/repair/spot_check.h"

namespace unspool {
namespace {

using Repair = TablePolicy::Repair;

// Code without entries is searched for functions a window at a time. A search that starts inside a
// function finds its feet within the margin.
constexpr uint64_t kWindow = 256 << 10;
constexpr uint64_t kMargin = 32 << 10;
constexpr uint64_t kNearbyCallers = 4 << 10;

constexpr uint64_t kLongestEntryCode = 256;

Range widened(Range range, uint64_t margin) {
  return {range.begin - std::min(range.begin, margin), range.end + std::min(~range.end, margin)};
}

Rule look_up(const Sidecar& sidecar, Address address) {
  return {&sidecar.table(), uwt_lookup(&sidecar.table(), address)};
}

bool any_contains(std::span<const Range> sorted, Address address) {
  const auto next = std::ranges::upper_bound(sorted, address, {}, &Range::end);
  return next != sorted.end() && next->contains(address);
}

// A table runs on over padding, and a nop may have a right row of its own.
Rule look_up(const Patch& patch, Address address) {
  return any_contains(patch.repaired, address) ? look_up(*patch.sidecar, address) : Rule();
}

Patch make_patch(const Binary& binary, Range scope) {
  const Repairs repairs = repair(binary, scope);
  Patch patch{{}, repairs.wrong};
  for (const Entry& entry : repairs.rows->entries()) patch.repaired.push_back(entry.range);
  if (patch.repaired.empty()) return patch;
  const std::array<const RowSource*, 1> sources{repairs.rows.get()};
  const RegisterSet tracked = binary.arch().callee_saved & binary.arch().general();
  patch.sidecar = compile_sources(binary, sources, tracked).sidecar;
  return patch;
}

bool holds_at_calls(Rule rule) {
  return rule.exists() && (rule.opcode->flags & UWT_CALLS_ONLY) != 0 &&
         rule.opcode->command != UWT_UNSUPPORTED;
}

}  // namespace

LazyTable::LazyTable(const Binary& binary, const TablePolicy& policy)
    : binary_(binary),
      policy_(policy),
      cache_(binary, policy.repair == Repair::lazily ? policy.store : "") {
  if (!binary.code().empty())
    code_span_ = {binary.code().front().range.begin, binary.code().back().range.end + 1};
}

LazyTable::~LazyTable() = default;

SpotCheck& LazyTable::check() {
  was_used_ = true;
  if (!check_) check_ = std::make_unique<SpotCheck>(binary_);
  return *check_;
}

CodeReader& LazyTable::code() {
  was_used_ = true;
  return code_;
}

void LazyTable::rest_if_idle() {
  if (std::exchange(was_used_, false)) return;
  check_.reset();
  code_.rest();
}

const Sidecar& LazyTable::sidecar(Tracking tracking) {
  std::optional<Sidecar>& known = sidecars_[std::to_underlying(tracking)];
  if (known) return *known;
  const CompileOptions options{tracking == Tracking::all_registers};
  return known.emplace(in_context(binary_.elf().file().path, [&] {
    return policy_.store.empty()
               ? compile(binary_, options).sidecar
               : compile_into_store(policy_.store, binary_, options).compiled.sidecar;
  }));
}

Rule LazyTable::compiled_rule(Address address, Tracking tracking) {
  if (policy_.needs_whole_tables) return look_up(sidecar(tracking), address);
  std::unique_ptr<OpcodesOnDemand>& opcodes = on_demand_[std::to_underlying(tracking)];
  if (!opcodes)
    opcodes = std::make_unique<OpcodesOnDemand>(
        binary_, CompileOptions{tracking == Tracking::all_registers});
  const Sidecar& table = opcodes->table_for(address);
  return {&table.table(), &table.opcodes().back()};
}

// It is outermost whether or not it says so.
Rule LazyTable::rule_of_entry_point(Address address) {
  const Address entry = binary_.elf().entry() & binary_.arch().code_address_mask;
  const Range code{entry, entry + kLongestEntryCode};
  const Rule found = code.contains(address) ? look_up(patch_for(code), address) : Rule();
  return found.exists() && found.opcode->command == UWT_END ? found : Rule();
}

Rule LazyTable::rule(Address address, bool at_call, Tracking tracking) {
  const Rule stated = compiled_rule(address, tracking);
  // Every recording has samples of the dynamic linker's, which would otherwise repair all of that.
  if (!stated.exists()) {
    if (const Rule outermost = rule_of_entry_point(address); outermost.exists()) return outermost;
  }
  if (policy_.repair != Repair::lazily) return stated;
  if (const Verdict verdict = verdict_at(address); verdict != Verdict::wrong)
    return {stated.table, stated.opcode, verdict == Verdict::proved};

  const Patch& patch = patch_for(scope_around(address));
  const Rule repaired = look_up(patch, address);
  const bool holds = at_call && holds_at_calls(stated) && !any_contains(patch.wrong, address);
  return repaired.exists() && !holds ? repaired : stated;
}

Verdict LazyTable::verdict_at(Address address) {
  if (const auto function = unexamined_function(address))
    remember(*function, examine(*function, 0));
  const std::optional<Range> function = check().function_at(address);
  return function ? verdicts_.at(function->begin) : Verdict::wrong;
}

std::optional<Range> LazyTable::unexamined_function(Address address) {
  if (policy_.repair != Repair::lazily) return std::nullopt;
  const std::optional<Range> function = check().function_at(address);
  if (!function || verdicts_.contains(function->begin)) return std::nullopt;
  const std::optional<Verdict> cached = cache_.verdict(*function);
  if (!cached) return function;
  verdicts_[function->begin] = *cached;
  return std::nullopt;
}

Verdict LazyTable::examine(Range function, unsigned worker) try {
  return check_->verdict_on(function, worker);
} catch (const Error&) {
  return Verdict::wrong;  // its patch will fail too, and say why
}

bool LazyTable::follows_call(Address pointer) { return check().follows_call(pointer); }

Address LazyTable::function_called_before(Address address) {
  if (!code_span_.contains(address)) return 0;
  const auto [known, is_new] = callees_.try_emplace(address);
  if (is_new) known->second = check().direct_callee(address).value_or(0);
  return known->second;
}

void LazyTable::remember(Range function, Verdict verdict) {
  verdicts_[function.begin] = verdict;
  cache_.add_verdict(function, verdict);
}

Range LazyTable::scope_around(Address address) {
  const std::vector<Segment>& code = binary_.elf().code();
  if (code.empty() || code.back().range.end - code.front().range.begin <= kWindow)
    return kEveryAddress;
  if (const std::optional<Range> function = check().function_at(address)) return *function;
  const Address start = address & -kWindow;
  const Range window = widened({start, start + std::min(~start, kWindow)}, kMargin);
  return widened(check().gap_around(address, window), kNearbyCallers).clipped_to(window);
}

const Patch& LazyTable::patch_for(Range scope) {
  static const Patch kNothing;
  const Patch*& known = patches_[scope];
  if (known == nullptr) known = cache_.patch(scope);
  try {
    if (known == nullptr && problem_.empty())
      known = &cache_.add_patch(scope, make_patch(binary_, scope));
  } catch (const Error& error) {
    problem_ = fmt::format("its rows are not repaired: {}", error.what());
  }
  return known != nullptr ? *known : kNothing;
}

std::optional<Row> LazyTable::frameless_row(const Symbol& function, Address address) {
  if (policy_.repair == Repair::never) return std::nullopt;
  const auto [rows, is_new] = frameless_.try_emplace(function.range.begin);
  for (const auto& [range, row, mode] : is_new ? check().derive_rows(function) : DerivedRanges()) {
    if (row->is_complete() && row->rule_for(binary_.arch().frame_record.pointer) == Location())
      rows->second.push_back({range, row->cfa, row->ra});
  }
  const FramelessRow* found = find_containing(rows->second, address);
  if (found == nullptr) return std::nullopt;
  Row row;
  row.cfa = found->cfa;
  row.ra = found->return_address;
  return row;
}

}  // namespace unspool
