// A walk meets a few functions of a large program, and cannot wait for discovery. Each is analysed
// alone, as if it were called and its callees kept the ABI. That never changes a row by itself: it
// only says whether a proper repair of the code around it is worth the time.
#include "emulator/repair/spot_check.h"

namespace unspool {

SpotCheck::SpotCheck(const Program& program) : image_(program) {}

std::optional<Range> SpotCheck::function_at(Address address) const {
  // An entry does not say which instruction set its code is in.
  if (!image_.arch.has_one_mode()) return std::nullopt;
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

Verdict SpotCheck::verdict_on(Range function, unsigned worker) {
  FunctionCheck& analyser = checks_.get(worker, image_, checking_);
  const Address start = image_.first_instruction(function);
  analyser.rows().trim(start);
  const RangedRow* first = analyser.rows().at(start);
  if (first == nullptr || first->row.signal_frame) return Verdict::wrong;
  const bool is_entry = image_.arch.is_entry_row(first->row);
  const Function result =
      analyser.analyse({{start}, is_entry ? Root::Basis::entry : Root::Basis::first_row});
  std::vector<Range> known(result.reached.begin(), result.reached.end());
  known.insert(known.end(), result.data.begin(), result.data.end());
  image_.join_ranges(known);
  if (!result.doubted_targets.empty() || !image_.holes_in(function, known).empty())
    return Verdict::wrong;
  // Without a return, only the code around it can show that this is not some function's cold part.
  if (is_entry && !result.returns) return Verdict::wrong;
  for (const Finding& finding : result.findings) {
    const bool may_be_wrong =
        finding.cause == Cause::guessed_path || finding.cause == Cause::unknown_entry_state;
    if (may_be_wrong || switches_go_stack(image_, finding)) return Verdict::wrong;
  }
  const Verdict worst = worst_verdict(result.findings);
  return worst == Verdict::note ? Verdict::proved : worst;
}

DerivedRanges SpotCheck::derive_rows(const Symbol& function) {
  if (!deriver_) deriver_ = std::make_unique<FunctionCheck>(image_, deriving_);
  const std::vector<DerivedRange> derived = deriver_->analyse({function.start()}).derived.unpack();
  return reconcile({derived.begin(), derived.end()});
}

std::optional<Located> SpotCheck::call_before(CodeAddress end, unsigned size) {
  if (!image_.is_code(end.address - size)) return std::nullopt;
  Decoder& decoder = checks_.get(0, image_, checking_).decoder();
  const Located before = Cursor(decoder, image_.program, {end.address - size, end.mode}).next();
  return before->flow == Flow::call && before.size == size ? std::optional(before) : std::nullopt;
}

bool SpotCheck::follows_call(Address pointer) {
  constexpr unsigned kLongestCall = 8;
  const unsigned step = image_.arch.instruction_alignment;
  for (unsigned size = step; size <= kLongestCall; size += step) {
    if (call_before(image_.arch.code_address(pointer), size)) return true;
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
