#include "walker/lazy_table.h"

namespace unspool {
namespace {

using Repair = TablePolicy::Repair;

// Code without entries is searched for functions a window at a time. A search that starts inside a
// function finds its feet within the margin.
constexpr uint64_t kWindow = 256 << 10;
constexpr uint64_t kMargin = 32 << 10;

constexpr uint64_t kLongestEntryCode = 256;

Stored obtain_table(const Binary& binary, const TablePolicy& policy) {
  const CompileOptions options{.all_registers = true, .repair = policy.repair == Repair::at_once};
  if (!policy.store.empty()) return compile_into_store(policy.store, binary, options);
  return {compile(binary, options), {}, false};
}

Rule look_up(const Sidecar& sidecar, Address address) {
  return {&sidecar.table(), uwt_lookup(&sidecar.table(), address)};
}

}  // namespace

LazyTable::LazyTable(const Binary& binary, const TablePolicy& policy)
    : binary_(binary),
      repair_(policy.repair),
      stored_(obtain_table(binary, policy)),
      check_(binary),
      sound_(binary.elf(), stored_.path) {}

Rule LazyTable::stated_rule(Address address) const { return look_up(sidecar(), address); }

Rule LazyTable::Patch::rule(Address address) const {
  // A table runs on over padding, and a nop may have a right row of its own.
  if (!sidecar || find_containing(repairs.rows->entries(), address) == nullptr) return {};
  return look_up(*sidecar, address);
}

Rule LazyTable::rule(Address address, bool at_call) {
  const Rule stated = stated_rule(address);
  if (repair_ == Repair::never && !stated.exists()) {
    // The entry point is outermost whether or not it says so.
    const Address entry = binary_.elf().entry() & binary_.arch().code_address_mask;
    const Range entry_code{entry, entry + kLongestEntryCode};
    const Rule found = entry_code.contains(address) ? patch_for(entry_code).rule(address) : Rule();
    if (found.exists() && found.opcode->command == UWT_END) return found;
  }
  if (repair_ != Repair::lazily) return stated;

  if (const auto function = unexamined_function(address))
    remember(*function, examine(*function, 0));
  const std::optional<Range> function = check_.function_at(address);
  if (function && verdicts_.try_emplace(function->begin, true).first->second) return stated;

  const Patch& patch = patch_for(scope_around(address));
  const bool holds_as_stated =
      at_call && stated.exists() && (stated.opcode->flags & UWT_CALLS_ONLY) != 0 &&
      stated.opcode->command != UWT_UNSUPPORTED &&
      std::ranges::none_of(patch.repairs.wrong,
                           [&](Range range) { return range.contains(address); });
  const Rule repaired = patch.rule(address);
  const auto& entries = patch.repairs.rows->entries();
  const auto next = function ? first_ending_after(entries, function->begin) : entries.end();
  if (function && (next == entries.end() || next->range.begin >= function->end))
    remember(*function, true);
  return repaired.exists() && !holds_as_stated ? repaired : stated;
}

std::optional<Range> LazyTable::unexamined_function(Address address) const {
  if (repair_ != Repair::lazily) return std::nullopt;
  const std::optional<Range> function = check_.function_at(address);
  if (!function || verdicts_.contains(function->begin) || sound_.contains(*function))
    return std::nullopt;
  return function;
}

void LazyTable::remember(Range function, bool is_sound) {
  verdicts_[function.begin] = is_sound;
  if (is_sound) sound_.insert(function);
}

Range LazyTable::scope_around(Address address) const {
  const std::vector<Segment>& code = binary_.elf().code();
  if (code.empty() || code.back().range.end - code.front().range.begin <= kWindow)
    return kEveryAddress;
  if (const std::optional<Range> function = check_.function_at(address)) return *function;
  const Address start = address & -kWindow;
  return {start - std::min(start, kMargin), start + std::min(~start, kWindow + kMargin)};
}

const LazyTable::Patch& LazyTable::patch_for(Range scope) {
  if (const auto found = patches_.find(scope); found != patches_.end()) return found->second;
  Patch patch{repair(binary_, scope), std::nullopt};
  if (patch.repairs.functions > 0) {
    const std::array<const RowSource*, 1> sources{patch.repairs.rows.get()};
    patch.sidecar = compile_sources(binary_.elf(), sources, sidecar().tracked()).sidecar;
  }
  return patches_.emplace(scope, std::move(patch)).first->second;
}

const DerivedRow* LazyTable::derived_row(const Symbol& function, Address address) {
  if (repair_ == Repair::never) return nullptr;
  const auto [rows, is_new] = derived_.try_emplace(function.range.begin);
  if (is_new) rows->second = check_.derive_rows(function);
  const DerivedRange* found = find_containing(rows->second, address);
  return found != nullptr && found->row.is_complete() ? &found->row : nullptr;
}

}  // namespace unspool
