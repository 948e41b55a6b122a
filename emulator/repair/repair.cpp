#include "emulator/repair/repair.h"

#include <variant>

#include "emulator/discover/survey.h"

namespace unspool {
namespace {

DerivedRow common_part(DerivedRow a, const DerivedRow& b) {
  if (a.cfa != b.cfa || a.ra != b.ra || a.signed_ra != b.signed_ra) return {};
  for (const auto& [reg, location] : b.saved) {
    if (a.rule_for(reg) == Location()) a.saved.emplace_back(reg, Location());
  }
  for (auto& [reg, location] : a.saved) {
    if (location != b.rule_for(reg)) location = Location::undefined();
  }
  return a;
}

class RepairedRows final : public RowSource {
 public:
  RepairedRows() : RowSource(Source::repaired) {}

  // Rows come in order of address.
  void add(Range range, std::variant<DerivedRow, Row> row) {
    if (entries_.empty() || entries_.back().range.end != range.begin)
      entries_.push_back({range, rows_.size()});
    entries_.back().range.end = range.end;
    const bool is_derived = std::holds_alternative<DerivedRow>(row);
    rows_.push_back({range, is_derived ? std::get<DerivedRow>(std::move(row)) : DerivedRow(),
                     is_derived ? nullptr : std::make_unique<Row>(std::get<Row>(row))});
  }

  void read_rows(const Entry& entry, RowSink sink) const override {
    for (auto each = rows_.begin() + static_cast<ptrdiff_t>(entry.offset);
         each != rows_.end() && each->range.begin < entry.range.end; ++each) {
      sink(each->range, each->special ? *each->special : each->derived.to_row());
    }
  }

 private:
  struct Stored {
    Range range;
    DerivedRow derived;
    std::unique_ptr<Row> special;
  };
  std::vector<Stored> rows_;
};

bool switches_go_stack(const Image& image, const Finding& finding) {
  return finding.cause == Cause::stack_switch && !image.follows_c_abi(finding.range.begin);
}

// Rows that come from what the code is for, rather than from what it does to the stack.
std::vector<RangedRow> special_rows(const Image& image, const Survey& found, Range scope) {
  StatedRows stated(image.extents);
  std::vector<RangedRow> rows;
  for (const Range range : found.outermost) {
    Row row;
    row.ra = Location::undefined();
    const RangedRow* own = stated.at(range.begin);
    if (!range.empty() && (own == nullptr || own->row.calls_only)) rows.push_back({range, row});
  }
  // Go's tables go on describing a function after it has moved to another stack.
  for (const Finding& finding : found.findings) {
    if (switches_go_stack(image, finding)) rows.push_back({finding.range, Row()});
  }
  llvm::DenseSet<Address> ends;
  for (const Segment& code : image.elf.code()) {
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
        const bool is_wrong = !is_unclaimed && own->row.signal_frame &&
                              !judge_trampoline(image, stated, extent, image.arch.callee_saved)
                                   .value_or(std::vector<Finding>())
                                   .empty();
        auto truth = image.arch.signal_trampoline_row(address, code_at(image.elf, address));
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

std::vector<DerivedRange> reconcile(std::vector<DerivedRange> derived) {
  std::ranges::stable_sort(derived, {}, [](const DerivedRange& each) { return each.range.begin; });
  std::vector<DerivedRange> result;
  std::vector<const DerivedRange*> active;
  Address at = 0;
  for (auto next = derived.begin(); next != derived.end() || !active.empty();) {
    if (active.empty()) at = next->range.begin;
    for (; next != derived.end() && next->range.begin == at; ++next) active.push_back(&*next);
    DerivedRange part{{at, next == derived.end() ? kEveryAddress.end : next->range.begin},
                      active[0]->row,
                      active[0]->thumb};
    for (const DerivedRange* each : active) {
      part.range.end = std::min(part.range.end, each->range.end);
      if (each->row != part.row) part.row = common_part(std::move(part.row), each->row);
    }
    at = part.range.end;
    std::erase_if(active, [&](const DerivedRange* each) { return each->range.end <= at; });
    result.push_back(std::move(part));
  }
  return result;
}

Repairs repair(const Binary& binary, Range scope) {
  Image image(binary);
  const Brief brief{{{&image.extents, binary.arch().callee_saved}}, false, Brief::Derive::repairs};
  Survey found = survey(image, brief, scope);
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
  for (DerivedRange& each : reconcile(std::move(found.derived))) {
    for (; next_special != special.end() && next_special->range.end <= each.range.begin;
         ++next_special)
      add(next_special->range, next_special->row);
    if (next_special != special.end() && next_special->range.begin < each.range.end) {
      each.range.end = next_special->range.begin;
    }
    if (each.range.empty()) continue;
    // A row that cannot be derived must still displace a wrong one.
    if (!each.row.is_complete()) {
      stated.trim(each.range.begin);
      const RangedRow* own = stated.at(each.range.begin);
      if (own == nullptr || own->row.calls_only) continue;
    }
    add(each.range, std::move(each.row));
  }
  for (; next_special != special.end(); ++next_special) add(next_special->range, next_special->row);
  repairs.rows = std::move(rows);
  for (const Finding& finding : found.findings) {
    if (finding.cause == Cause::wrong_value) repairs.wrong.push_back(finding.range);
  }
  join_ranges(image, repairs.wrong);
  return repairs;
}

SpotCheck::SpotCheck(const Binary& binary)
    : image_(binary), judging_{{{&image_.extents, binary.arch().callee_saved}}} {}

std::optional<Range> SpotCheck::function_at(Address address) const {
  // An entry does not say which instruction set its code is in.
  if (image_.arch.has_thumb) return std::nullopt;
  const Region region = image_.region_at(address);
  return region.is_exact() ? std::optional(region.range) : std::nullopt;
}

Range SpotCheck::gap_around(Address address, Range limit) const {
  Range gap = limit;
  for (size_t index = image_.extents.first_ending_after(limit.begin); index < image_.extents.size();
       ++index) {
    const Range extent = image_.extents[index].range;
    if (extent.begin >= gap.end) break;
    if (!function_at(extent.begin)) continue;
    if (extent.end <= address) gap.begin = extent.end;
    if (extent.begin > address) gap.end = extent.begin;
  }
  return gap;
}

Soundness SpotCheck::examine(Range function, unsigned worker) {
  Examiner& examiner = judges_.get(worker, image_, judging_);
  const Address start = image_.first_instruction(function);
  examiner.rows().trim(start);
  const RangedRow* first = examiner.rows().at(start);
  if (first == nullptr || first->row.signal_frame) return Soundness::may_need_repair;
  const bool is_entry = is_entry_row(image_.arch, first->row);
  const Examination result =
      examiner.examine({{start}, is_entry ? Root::Basis::entry : Root::Basis::first_row});
  std::vector<Range> known(result.reached.begin(), result.reached.end());
  known.insert(known.end(), result.data.begin(), result.data.end());
  join_ranges(image_, known);
  if (!result.doubted_targets.empty() || !holes_in(image_, function, known).empty())
    return Soundness::may_need_repair;
  Soundness soundness = Soundness::proved;
  for (const Finding& finding : result.findings) {
    const bool may_be_wrong = finding.cause == Cause::wrong_value ||
                              finding.cause == Cause::guessed_path ||
                              finding.cause == Cause::unknown_entry_state;
    if (may_be_wrong || switches_go_stack(image_, finding)) return Soundness::may_need_repair;
    if (verdict_of(finding.cause) != Verdict::note) soundness = Soundness::unproven;
  }
  return soundness;
}

std::vector<DerivedRange> SpotCheck::derive_rows(const Symbol& function) {
  if (!deriver_) deriver_ = std::make_unique<Examiner>(image_, deriving_);
  return reconcile(deriver_->examine({{function.range.begin, function.thumb}}).derived);
}

std::optional<Located> SpotCheck::call_before(CodeAddress end, unsigned size) {
  if (!image_.is_code(end.address - size)) return std::nullopt;
  Decoder& decoder = judges_.get(0, image_, judging_).decoder();
  const Located before = Cursor(decoder, image_.elf, {end.address - size, end.thumb}).next();
  return before->flow == Flow::call && before.size == size ? std::optional(before) : std::nullopt;
}

bool SpotCheck::follows_call(Address pointer) {
  constexpr unsigned kLongestCall = 8;
  const unsigned step = image_.arch.instruction_alignment;
  for (unsigned size = step; size <= kLongestCall; size += step) {
    if (call_before(image_.code_address(pointer), size)) return true;
  }
  return false;
}

std::optional<Address> SpotCheck::direct_callee(Address address) {
  // A word, or where instructions have any length, an opcode and a word.
  const std::optional<Located> call =
      call_before({address}, image_.arch.instruction_alignment == 1 ? 5 : 4);
  return call && (*call)->is_direct() ? std::optional(call->destination().address) : std::nullopt;
}

}  // namespace unspool
