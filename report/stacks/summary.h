// How the stacks ended, and what to do about those that are short.
#pragma once

#include <map>

#include "walker/stack.h"

namespace unspool {

class StackSummary {
 public:
  enum class Origin : uint8_t { recording, core, live };
  StackSummary(Origin origin, bool repairs) : origin_(origin), repairs_(repairs) {}

  void add(const Stack& stack);
  std::string text(const SamplingReport& report) const;

 private:
  struct Culprit {
    uwt_status end;
    std::string function;
    std::string advice;
    auto operator<=>(const Culprit&) const = default;
  };

  Culprit blame(const Stack& stack) const;
  std::string advice_for(uwt_status end, Shortfall shortfall, const SamplingReport& report) const;
  std::string advice_at(const Stack& stack) const;

  Origin origin_;
  bool repairs_;
  uint64_t count_ = 0;
  uint64_t with_repairs_ = 0;
  uint64_t with_frame_pointers_ = 0;
  uint64_t roots_ = 0;
  std::map<std::pair<uwt_status, Shortfall>, uint64_t> ends_;
  std::map<Culprit, uint64_t> culprits_;
};

// Which event a profile shows, if the recording has samples of others.
std::string describe_events(const SamplingReport& report);

}  // namespace unspool
