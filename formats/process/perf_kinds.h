// The kinds of event that a recording samples. Their counts are in different units, such as
// nanoseconds and page faults, so a profile is of one kind.
#pragma once

#include <linux/perf_event.h>

#include <span>
#include <string>
#include <vector>

namespace unspool::perf {

struct EventKind {
  perf_event_attr attr{};
  std::string name;  // as perf prints it: "cycles:P", "cpu-clock/freq=999/"
};

// For a recording that does not name its events.
std::string default_name(const perf_event_attr& attr);

// Whether its periods are nanoseconds.
bool counts_nanoseconds(const perf_event_attr& attr);

// Which of `kinds` a profile shows: that called `name`, with or without its modifiers. With no
// name, the first that measures processor time, or else the first. One hardware event may be
// several kinds, one for each type of core. Throws if the name fits none, or is ambiguous.
std::vector<bool> choose_kinds(std::span<const EventKind> kinds, std::string_view name);

}  // namespace unspool::perf
