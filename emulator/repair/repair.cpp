// The rows that take precedence over a program's own: those derived from states, and a few that
// come from what code is for, as in a signal trampoline.
#include "emulator/repair/repair.h"

#include <map>
#include <variant>

#include "emulator/repair/derive.h"
#include "emulator/repair/trust.h"

namespace unspool {
namespace {

class RepairedRows final : public RowSource {
 public:
  RepairedRows() : RowSource(Source::repaired) {}

  // Rows come in order of address.
  void add(Range range, std::variant<SharedRow, Row> row) {
    if (entries_.empty() || entries_.back().range.end != range.begin) {
      if (!entries_.empty()) packed_.emplace_back(pool_, latest_);
      latest_.clear();
      entries_.push_back({range, packed_.size()});
    }
    entries_.back().range.end = range.end;
    if (const Row* special = std::get_if<Row>(&row)) special_.emplace(range.begin, *special);
    SharedRow* derived = std::get_if<SharedRow>(&row);
    latest_.push_back({range, derived != nullptr ? std::move(*derived) : nullptr, Mode::standard});
  }

  void read_rows(const Entry& entry, RowSink sink) const override {
    for (const DerivedRange& each :
         entry.offset < packed_.size() ? packed_[entry.offset].unpack() : latest_)
      sink(each.range, each.row ? each.row->to_row() : special_.at(each.range.begin));
  }

 private:
  std::shared_ptr<RowPool> pool_ = std::make_shared<RowPool>();
  std::deque<PackedRanges> packed_;   // for each entry but the last
  std::vector<DerivedRange> latest_;  // for that one
  std::map<Address, Row> special_;    // where those have no row
};

Row outermost_row() {
  Row row;
  row.ra = Location::undefined();
  row.source = Source::repaired;
  return row;
}

// Whether the code in `range` is a call, or the like, after which the thread ends.
bool leads_to_thread_exit(const Image& image, Range range) {
  constexpr uint64_t kLongestCall = 4;
  const std::string_view code = as_text(image.program.code_at(range.begin));
  return std::ranges::any_of(image.arch.thread_exits, [&](std::string_view exit) {
    return code.substr(0, std::min(range.size(), kLongestCall) + exit.size()).contains(exit);
  });
}

// Rows that come from what the code is for, rather than from what it does to the stack.
std::vector<RangedRow> special_rows(const Image& image, const Discovery& found, Range scope) {
  StatedRows stated(image.extents);
  std::vector<RangedRow> rows;
  for (const Range range : found.outermost) {
    const RangedRow* own = stated.at(range.begin);
    if (!range.empty() && (own == nullptr || own->row.calls_only))
      rows.push_back({range, outermost_row()});
  }

  for (const Finding& finding : found.findings) {
    if (switches_go_stack(image, finding)) rows.push_back({finding.range, Row()});
  }
  llvm::DenseSet<Address> ends;
  for (const Segment& code : image.program.code()) {
    const Range range = code.range.clipped_to(scope);
    if (range.empty()) continue;
    const std::string_view text =
        as_text(code.bytes.subspan(range.begin - code.range.begin, range.size()));
    for (const SignalTrampoline& trampoline : image.arch.signal_trampolines) {
      for (size_t at = text.find(trampoline.code); at != std::string_view::npos;
           at = text.find(trampoline.code, at + 1)) {
        const Address address = range.begin + at;
        stated.trim(address);
        const RangedRow* own = stated.at(address);
        const bool is_unclaimed = own == nullptr || own->row.calls_only;
        const Range extent{address, address + trampoline.code.size()};
        const bool is_judged =
            !is_unclaimed && (own->row.signal_frame ||
                              starts_with_trampoline(image, image.region_at(address).range));
        const bool is_wrong =
            is_judged && !check_trampoline(image, stated, extent, image.arch.callee_saved)
                              .value_or(std::vector<Finding>())
                              .empty();
        auto truth = image.arch.signal_trampoline_row(address, image.program.code_at(address));
        if (!truth || address % image.arch.instruction_alignment != 0) continue;
        // Only a return leads here, and an unwinder looks just before a return address.
        const Address lead_in = address - image.arch.instruction_alignment;
        const bool has_room =
            address != 0 && !ends.contains(address) &&
            (!image.is_code(lead_in) || image.past_padding(lead_in, address) == address);
        if (!is_unclaimed && !is_wrong) {
          if (!has_room || !own->row.signal_frame || stated.at(lead_in) != nullptr) continue;
          truth->range.end = address;
        }
        if (has_room) truth->range.begin = lead_in;
        ends.insert(truth->range.end);
        rows.push_back(*truth);
      }
    }
  }
  for (RangedRow& each : rows) each.row.source = Source::repaired;
  std::ranges::sort(rows, {}, &RangedRow::range);
  for (size_t i = 1; i < rows.size(); ++i)
    rows[i - 1].range.end = std::min(rows[i - 1].range.end, rows[i].range.begin);
  std::erase_if(rows, [](const RangedRow& each) { return each.range.empty(); });
  return rows;
}

}  // namespace

Repairs repair(const Program& program, Range scope) {
  Image image(program, scope);
  const CheckPlan plan = deriving(Derive::repairs, CheckPlan::of_own_rows(image));
  Discovery found = discover(image, checking(image, plan), scope);
  const std::vector<RangedRow> special = special_rows(image, found, scope);

  auto rows = std::make_unique<RepairedRows>();
  Repairs repairs;
  std::optional<Address> latest_function;
  auto next_special = special.begin();
  const auto add = [&](Range range, auto row) {
    rows->add(range, std::move(row));
    const Region region = image.region_at(range.begin);
    const auto start = std::ranges::upper_bound(found.starts, range.begin);
    const Address function =
        region.is_exact() || start == found.starts.begin() ? region.range.begin : start[-1];
    if (std::exchange(latest_function, function) == function) return;
    ++repairs.functions;
    if (!region.extent) ++repairs.new_functions;
  };
  StatedRows stated(image.extents);
  for_each_trusted_row(image, found, [&](DerivedRange each) {
    for (; next_special != special.end() && next_special->range.end <= each.range.begin;
         ++next_special)
      add(next_special->range, next_special->row);
    if (next_special != special.end() && next_special->range.begin < each.range.end) {
      each.range.end = next_special->range.begin;
    }
    if (each.range.empty()) return;
    // A row that cannot be derived must still displace a wrong one.
    if (!each.row->is_complete()) {
      stated.trim(each.range.begin);
      const RangedRow* own = stated.at(each.range.begin);
      // The child of clone keeps no return address, as it has no caller.
      if (own == nullptr && leads_to_thread_exit(image, each.range))
        add(each.range, outermost_row());
      if (own == nullptr || own->row.calls_only) return;
    }
    add(each.range, std::move(each.row));
  });
  found.free_functions();
  for (; next_special != special.end(); ++next_special) add(next_special->range, next_special->row);
  repairs.rows = std::move(rows);
  repairs.wrong = wrong_ranges(image, found.findings);
  repairs.starts = std::move(found.starts);
  repairs.code = std::move(found.code);
  return repairs;
}

}  // namespace unspool
