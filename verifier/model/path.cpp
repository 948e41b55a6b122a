#include "verifier/model/path.h"

#include <ranges>

#include "base/error.h"

namespace unspool::model {
namespace {

// Turns the places that matter after `flows` into those that matter before them. Returns false if
// the trail is lost.
bool trace_back(const std::vector<Flow>& flows, Places& wanted) {
  for (const Flow& flow : std::views::reverse(flows)) {
    if (flow.kind == Flow::Kind::barrier) {
      if (wanted.any()) return false;
    } else if (wanted[flow.to] || (flow.kind == Flow::Kind::relate && wanted[flow.from])) {
      wanted[flow.to] = flow.kind != Flow::Kind::assign;
      if (flow.from != kNowhere) wanted[flow.from] = true;
    }
  }
  return true;
}

void mark_all_precise(Checkpoint* last) {
  for (; last != nullptr && !last->all_precise; last = last->path.parent) {
    last->all_precise = true;
    last->path.for_each_cell([](Place, Cell& cell) { cell.precise = cell.value.is_scalar(); });
  }
}

}  // namespace

Cell* Path::find(Place place) {
  const size_t frame = place / kPlacesInFrame;
  const bool exists = frame < frames.size() && place % kPlacesInFrame < frames[frame].cells.size();
  return exists ? &at(place) : nullptr;
}

void Path::mark_read(Place place) {
  Place origin = at(place).origin;
  for (Checkpoint* earlier = parent; origin != kNowhere; earlier = earlier->path.parent) {
    Cell& cell = earlier->path.at(origin);
    if (std::exchange(cell.read, true)) return;
    origin = cell.origin;
  }
}

void Path::mark_precise(Places wanted) {
  for (Path* path = this; path->parent != nullptr && wanted.any(); path = &path->parent->path) {
    if (!trace_back(path->flows, wanted)) return mark_all_precise(parent);
    Places newly_marked;
    if (wanted.none()) return;
    path->parent->path.for_each_cell([&](Place place, Cell& cell) {
      if (wanted[place] && cell.value.is_scalar()) {
        newly_marked[place] = !std::exchange(cell.precise, true);
      }
    });
    wanted = newly_marked;
  }
}

Value& Path::read(unsigned reg) {
  if (reg >= kRegisters || at(place_of(reg)).value.type == Type::unset) {
    fail("it reads r{}, which has no value", reg);
  }
  mark_read(place_of(reg));
  return at(place_of(reg)).value;
}

void Path::write(unsigned reg, const Value& value, Place from) {
  if (reg >= kRegisters - 1) fail("it writes to r{}", reg);
  at(place_of(reg)) = {value};
  flows.push_back({Flow::Kind::assign, place_of(reg), from});
}

}  // namespace unspool::model
