#include "report/check/checked_file.h"

#include <map>

#include "base/text.h"

namespace unspool {

std::string ReportedFault::place() const {
  const Address address = fault.first.range.begin;
  if (!function) return section.empty() ? hex(address) : section + "+" + hex(address);
  return demangled(*function) +
         (address == function_address ? "" : "+" + hex(address - function_address));
}

Harm ReportedFault::harm() const {
  // A corrupt entry or a wrong stack map fails whoever reads it, at calls too.
  const bool is_at_call = fault.first.at_call || !fault.first.is_wrong_rule();
  switch (fault.verdict()) {
    case Verdict::wrong: return is_at_call ? Harm::wrong_at_call : Harm::wrong_between_calls;
    case Verdict::no_cfi:
      return fault.first.at_call ? Harm::missing_at_call : Harm::missing_between_calls;
    case Verdict::unproven: return Harm::unproven;
    default: return Harm::note;
  }
}

bool CheckedFile::fails() const {
  return !breaches.empty() || std::ranges::any_of(faults, &ReportedFault::fails);
}

std::vector<std::vector<const ReportedFault*>> CheckedFile::faults_by_cause() const {
  const auto rank = [](const ReportedFault& each) {
    const bool is_toolchain =
        each.author.origin == Origin::startup || each.author.origin == Origin::linker;
    return std::tuple(each.is_incidental, is_toolchain, each.harm(), !each.fails, each.is_known,
                      each.author.origin);
  };
  using Key = std::pair<decltype(rank(faults[0])), std::string_view>;
  std::map<Key, size_t> index_of;
  std::vector<std::vector<const ReportedFault*>> groups;
  for (const ReportedFault& each : faults) {
    const auto [index, is_new] =
        index_of.try_emplace({rank(each), each.explanation->cause_key}, groups.size());
    if (is_new) groups.emplace_back();
    groups[index->second].push_back(&each);
  }
  std::ranges::stable_sort(groups, {}, [&](const auto& group) { return rank(*group[0]); });
  return groups;
}

void CheckRun::add(const CheckedFile& file) {
  if (!file.is_selected) return;
  ++files;
  if (file.fails()) ++failed_files;
  failing_faults += std::ranges::count(file.faults, true, &ReportedFault::fails);
  known_faults += std::ranges::count(file.faults, true, &ReportedFault::is_known);
  for (const auto count : {&CheckSummary::functions, &CheckSummary::proved, &CheckSummary::wrong,
                           &CheckSummary::unproven, &CheckSummary::no_cfi, &CheckSummary::records,
                           &CheckSummary::wrong_records, &CheckSummary::unproven_records}) {
    summary.*count += file.summary.*count;
  }
  for (const auto count : {&Coverage::functions, &Coverage::proved_functions, &Coverage::bytes,
                           &Coverage::unwindable_bytes}) {
    coverage.*count += file.coverage.*count;
  }
}

CheckRun::Result CheckRun::result() const {
  if (!omissions.unread.empty() || !errors.empty()) return Result::incomplete;
  return failed_files > 0 || !breaches.empty() ? Result::failed : Result::passed;
}

}  // namespace unspool
