// Where in the source a procedure's directives can go.
//
// All that the assembler meets between two instructions is a station: the gaps and directives of
// the file, and those of each macro that ends or starts there. Station n is before instruction n.
#pragma once

#include <set>

#include "fix/plan/frames.h"

namespace unspool {

// What a directive is about: its column, or else its kind.
using Topic = uint8_t;
Topic topic_of(const Step& step);
constexpr Topic kRemoval = UINT8_MAX;  // of the statement before the gap

// In the list of bans, these turn round: every use has to restore a remembered state there, or to
// end there if it can.
constexpr Topic kMustRestore = UINT8_MAX - 1;
constexpr Topic kMustEnd = UINT8_MAX - 2;

// The topics on which the uses of a site have been found to disagree.
using Bans = std::set<std::pair<uint32_t, Topic>>;

class Stations {
 public:
  Stations(const Trace& trace, const Procedure& procedure, const Bans& bans);

  // The .cfi_startproc of the source, or the gap for a new one. Null if there is none, and then
  // nothing else may be asked.
  const Event* start() const { return start_; }
  const Event* gap_for_end() const;

  std::span<const Event> operator[](size_t index) const { return events_[index]; }

  // Whether control can come from the instruction before.
  bool is_run_into(size_t index) const;

  // Whether the instruction before is in a macro that has other uses.
  bool is_shared(size_t index) const;

  // The gap for a directive that holds from the instruction on, no earlier than `earliest`.
  const Event* gap_for(size_t index, Topic topic, const Event* earliest) const;

  // The gap where other uses of its macro restore a state, so that this one has to. May be null.
  const Event* demanded_restore(size_t index) const;

  // The last gap for the .cfi_remember_state that goes with one at `restore`.
  const Event* gap_to_remember(size_t index, const Event& restore, const Event* earliest) const;

  bool may_remove(const Event& directive) const;

 private:
  const Site& site_of(const Event& gap) const { return trace_.sites[gap.site]; }
  std::vector<const Event*> gaps_in(std::span<const Event> events, Address lowest, Topic topic,
                                    const Event* earliest) const;
  const Event* last_outer(std::span<const Event* const> gaps) const;
  const Event* gap_for_start() const;
  const Event* level_with(std::span<const Event* const> gaps, const Site& like) const;
  const Event* least_nested(std::span<const Event* const> gaps, const Gap& like) const;

  const Trace& trace_;
  const Procedure& procedure_;
  const Bans& bans_;
  const Event* start_ = nullptr;
  std::vector<std::span<const Event>> events_;
};

}  // namespace unspool
