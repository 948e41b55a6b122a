// The verifier would follow exponentially many paths, but for pruning. Here and there it saves the
// state as a checkpoint, and a later path that arrives in a state which the checkpoint covers goes
// no further. The count of processed instructions depends on just where it saves and when it
// forgets, so these rules follow the kernel's, and are not the best that could be had.
#include "verifier/model/checkpoints.h"

#include <algorithm>
#include <ranges>

#include "verifier/model/covering.h"

namespace unspool::model {
namespace {

// A checkpoint has to be worth its memory: it comes only after both of these, or within a loop
// after either of those.
constexpr Effort kSpacing{8, 2};
constexpr Effort kSpacingInLoops{100, 20};

// It is dropped once it has missed this many times for each hit.
constexpr uint32_t kPatience = 3;
constexpr uint32_t kPatienceAtHeads = 64;

// What follows the checkpoint would have followed this path, and would have left these marks.
void inherit_marks(Path& old, Path& path) {
  Places precise;
  old.for_each_cell([&](Place place, const Cell& cell) {
    if (!cell.read || path.find(place) == nullptr) return;
    path.mark_read(place);
    precise[place] = cell.precise;
  });
  path.mark_precise(precise);
}

Checkpoint* outermost_head(const Path& path) {
  Checkpoint* head = path.loop_head;
  while (head != nullptr && head->path.loop_head != nullptr && head->path.loop_head != head)
    head = head->path.loop_head;
  return head;
}

// A path belongs to the outermost of the open loops that it leads back to.
void note_loop(Path& path, Checkpoint& head) {
  const Checkpoint* known = outermost_head(path);
  Checkpoint* outer = outermost_head(head.path);
  if (outer == nullptr) outer = &head;
  if (outer->open_branches > 0 &&
      outer->path.checkpoints <= (known != nullptr ? known->path : path).checkpoints) {
    path.loop_head = outer;
  }
}

// An inner iterator that has been made anew is in another loop, however alike the states are.
bool is_later_turn(Path& old, Path& now, Head head) {
  if (head == Head::may_goto) return old.turns != now.turns;
  if (head != Head::iterator) return head == Head::callback;
  bool same_iterators = true;
  old.for_each_cell([&](Place place, const Cell& cell) {
    if (cell.value.type != Type::iterator) return;
    const Cell* other = now.find(place);
    same_iterators = same_iterators && other != nullptr && other->value.id == cell.value.id;
  });
  return same_iterators;
}

void release_if_unused(Checkpoint& checkpoint) {
  if (!checkpoint.evicted || checkpoint.open_branches > 0) return;
  checkpoint.path.frames.clear();
  checkpoint.path.flows = std::vector<Flow>();
}

}  // namespace

std::vector<Checkpoint*>& Checkpoints::list_for(const Path& path, uint32_t pc) {
  return lists_[uint64_t{pc} << 32 | path.frames.back().call_site];
}

bool Checkpoints::is_repeat(const Path& old, const Path& now) const {
  const auto registers = [](const Path& path) {
    return std::span(path.frames.back().cells).first(kRegisters);
  };
  return old.turns == now.turns &&
         std::ranges::equal(registers(old), registers(now), {}, &Cell::value, &Cell::value) &&
         covers(kernel_, old, now, kernel_.iterates_callbacks ? Match::identical : Match::marked);
}

bool Checkpoints::is_covered_by(Checkpoint& old, Path& path, Head head) const {
  Checkpoint* loop = &old;
  if (old.open_branches == 0) {
    // The marks of a checkpoint inside a loop are incomplete until the whole loop is explored.
    loop = outermost_head(old.path);
    if (loop == nullptr || loop->open_branches == 0)
      return covers(kernel_, old.path, path, Match::marked);
  } else if (!is_later_turn(old.path, path, head)) {
    return false;
  }
  if (!covers(kernel_, old.path, path, Match::within)) return false;
  if (loop != &old || head != Head::callback) note_loop(path, *loop);
  return true;
}

Checkpoints::Arrival Checkpoints::arrive(Path& path, Effort effort, Head head) {
  const Effort since{effort.instructions - at_last_checkpoint_.instructions,
                     effort.jumps - at_last_checkpoint_.jumps};
  const bool forced = head != Head::none || path.history > kernel_.longest_history;
  const bool too_soon_for_loops =
      since.instructions < kSpacingInLoops.instructions && since.jumps < kSpacingInLoops.jumps;
  const bool may_repeat = head == Head::none || head == Head::may_goto;
  bool wanted =
      forced || (since.instructions >= kSpacing.instructions && since.jumps >= kSpacing.jumps);

  std::vector<Checkpoint*>& list = list_for(path, path.pc);
  for (size_t i = list.size(); i-- > 0;) {
    Checkpoint& old = *list[i];
    const bool open = old.open_branches > 0;
    if (is_covered_by(old, path, head)) {
      ++old.hits;
      inherit_marks(old.path, path);
      return Arrival::covered;
    }
    if (open && may_repeat && is_repeat(old.path, path)) return Arrival::infinite_loop;
    if (open && !forced && too_soon_for_loops) wanted = false;
    if (wanted) ++old.misses;
    const uint32_t patience = open && head != Head::none ? kPatienceAtHeads : kPatience;
    if (old.misses > (old.hits + 1) * patience) {
      old.evicted = true;
      release_if_unused(old);
      list.erase(list.begin() + static_cast<ptrdiff_t>(i));
    }
  }
  if (wanted) {
    list.push_back(record(path));
    at_last_checkpoint_ = effort;
  }
  return Arrival::go_on;
}

Checkpoint* Checkpoints::record(Path& path) {
  Checkpoint& checkpoint = all_.emplace_back(path);
  path.parent = &checkpoint;
  path.flows.clear();
  path.history = 0;
  ++path.checkpoints;
  path.for_each_cell([](Place place, Cell& cell) { cell.origin = place; });
  return &checkpoint;
}

void Checkpoints::fork(const Path& path) {
  if (path.parent != nullptr) ++path.parent->open_branches;
}

void Checkpoints::finish(const Path& path) {
  for (const Path* done = &path; done->parent != nullptr; done = &done->parent->path) {
    Checkpoint& last = *done->parent;
    if (done->loop_head != nullptr) note_loop(last.path, *done->loop_head);
    if (--last.open_branches > 0) return;
    release_if_unused(last);
  }
}

void Checkpoints::widen(Path& path, uint32_t head, uint32_t older_than) {
  for (Checkpoint* old : std::views::reverse(list_for(path, head))) {
    if (!same_calls(old->path, path) || old->path.checkpoints >= older_than) continue;
    return path.for_each_cell([&](Place place, Cell& cell) {
      const Cell* before = old->path.find(place);
      if (before != nullptr && before->value.is_scalar() && cell.value.is_scalar() &&
          !before->precise &&
          (before->value.number != cell.value.number ||
           (before->value.id == 0) != (cell.value.id == 0))) {
        cell.value = Value::scalar();
      }
    });
  }
}

}  // namespace unspool::model
