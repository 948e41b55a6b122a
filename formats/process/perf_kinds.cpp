#include "formats/process/perf_kinds.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "base/bytes.h"

namespace unspool::perf {
namespace {

// The high half of a hardware event's config names the type of core.
uint32_t hardware_event(const perf_event_attr& attr) { return attr.config; }

bool is_software(const perf_event_attr& attr, uint64_t config) {
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == config;
}

bool measures_time(const EventKind& kind) {
  return counts_nanoseconds(kind.attr) || (kind.attr.type == PERF_TYPE_HARDWARE &&
                                           hardware_event(kind.attr) == PERF_COUNT_HW_CPU_CYCLES);
}

// perf adds a dummy event to hear of mappings. It has no samples.
bool is_sampled(const EventKind& kind) { return !is_software(kind.attr, PERF_COUNT_SW_DUMMY); }

bool is_same_on_other_cores(const perf_event_attr& a, const perf_event_attr& b) {
  return a.type == b.type && (a.type == PERF_TYPE_HARDWARE || a.type == PERF_TYPE_HW_CACHE) &&
         a.config != b.config && hardware_event(a) == hardware_event(b) &&
         a.exclude_user == b.exclude_user && a.exclude_kernel == b.exclude_kernel;
}

// "cycles" is short for "cycles:u", "cycles/period=9/" and "cpu_core/cycles/".
bool is_short_for(std::string_view name, std::string_view full) {
  const auto leads = [&](std::string_view text) {
    return text.starts_with(name) && text.find_first_of(":/,", name.size()) == name.size();
  };
  return leads(full) || leads(full.substr(full.find('/') + 1));
}

std::string list_of(std::span<const EventKind> kinds) {
  std::vector<std::string> names;
  for (const EventKind& kind : kinds) {
    if (is_sampled(kind)) names.push_back(kind.name);
  }
  return llvm::join(names, ", ");
}

const EventKind& usual_kind(std::span<const EventKind> kinds) {
  for (const auto suits : {measures_time, is_sampled}) {
    if (const auto found = std::ranges::find_if(kinds, suits); found != kinds.end()) return *found;
  }
  return kinds[0];
}

const EventKind& kind_called(std::span<const EventKind> kinds, std::string_view name) {
  if (const auto exact = std::ranges::find(kinds, name, &EventKind::name); exact != kinds.end())
    return *exact;
  const EventKind* found = nullptr;
  for (const EventKind& kind : kinds) {
    if (!is_short_for(name, kind.name)) continue;
    if (found != nullptr && !is_same_on_other_cores(found->attr, kind.attr))
      fail("--event {} could be {} or {}", name, found->name, kind.name);
    found = &kind;
  }
  if (found == nullptr) fail("it has no event {}; it has {}", name, list_of(kinds));
  return *found;
}

}  // namespace

std::string default_name(const perf_event_attr& attr) {
  constexpr std::array kHardware{"cycles",       "instructions", "cache-references",
                                 "cache-misses", "branches",     "branch-misses"};
  constexpr std::array kSoftware{"cpu-clock",        "task-clock",     "page-faults",
                                 "context-switches", "cpu-migrations", "minor-faults",
                                 "major-faults"};
  if (attr.type == PERF_TYPE_HARDWARE && hardware_event(attr) < kHardware.size())
    return kHardware[hardware_event(attr)];
  if (attr.type == PERF_TYPE_SOFTWARE && attr.config < kSoftware.size())
    return kSoftware[attr.config];
  return fmt::format("event-{}-{:#x}", attr.type, attr.config);
}

bool counts_nanoseconds(const perf_event_attr& attr) {
  return is_software(attr, PERF_COUNT_SW_CPU_CLOCK) || is_software(attr, PERF_COUNT_SW_TASK_CLOCK);
}

std::vector<bool> choose_kinds(std::span<const EventKind> kinds, std::string_view name) {
  if (kinds.empty()) fail("it describes no event");
  const EventKind& leader = name.empty() ? usual_kind(kinds) : kind_called(kinds, name);
  const bool may_span_cores = leader.name != name;
  std::vector<bool> chosen;
  for (const EventKind& kind : kinds) {
    chosen.push_back(&kind == &leader ||
                     (may_span_cores && is_same_on_other_cores(leader.attr, kind.attr)));
  }
  return chosen;
}

}  // namespace unspool::perf
