// Sources that include the same editable file are fixed together, since an edit to one of its
// macros has to suit them all.
//
// One round traces the sources, plans every faulty function, edits the text, assembles it and
// checks the objects. Nearly always that is all. But the emulator sees more of a function that has
// an FDE, so rounds go on while they change something. If a function that was edited is wrong in
// the end, or has code that is still not reached, the edits are taken back, and everything is done
// again without that.
#include "fix/fix.h"

#include <llvm/ADT/StringRef.h>

#include "fix/unit.h"

namespace unspool {
namespace {

constexpr unsigned kMostRounds = 4;
constexpr unsigned kMostAttempts = 4;  // and one more for each source

class Group {
 public:
  struct Member {
    std::unique_ptr<Unit> unit;
    FixReport* report;
  };

  Group(Sources& sources, std::vector<Member> members)
      : sources_(sources), members_(std::move(members)) {}

  void fix() {
    if (any([](Unit& unit) { return unit.has_faults(); })) {
      const std::deque<SourceText> before = sources_.opened();
      for (size_t attempts = kMostAttempts + members_.size(); attempts > 0 && !attempt_fix();
           --attempts) {
        sources_.restore(before);
        for_each([](Unit& unit) { unit.start_over(); });
      }
    }
    for (const Member& member : members_) *member.report = member.unit->report();
  }

 private:
  void for_each(FunctionRef<void(Unit&)> visit) {
    for (at_ = 0; at_ < members_.size(); ++at_) visit(*members_[at_].unit);
  }

  // Asks every unit, whatever the answers.
  bool any(FunctionRef<bool(Unit&)> test) {
    bool found = false;
    for_each([&](Unit& unit) { found |= test(unit); });
    return found;
  }

  // Returns whether the edits may stand.
  bool attempt_fix() try {
    for (unsigned round = 0; round < kMostRounds && edit(); ++round) {
      if (any([](Unit& unit) { return !unit.rebuild(); })) return false;
      if (!any([](Unit& unit) { return unit.may_be_improved(); })) break;
    }
    return !any([](Unit& unit) { return unit.exclude_harm(); });
  } catch (const Error& error) {
    if (at_ == members_.size()) throw;
    drop(members_.begin() + static_cast<ptrdiff_t>(at_), error);
    return false;
  }

  // Nothing shows what an edit would do to this source, so none is made in what it includes.
  void drop(std::vector<Member>::iterator member, const Error& error) {
    member->report->error = error.what();
    for (const SourceText* file : member->unit->files()) sources_.lock(*file);
    members_.erase(member);
  }

  // Returns whether it changed anything.
  bool edit() {
    if (members_.empty()) return false;
    SiteTable table;
    std::deque<Unit::Survey> surveys;
    std::vector<Party> parties;
    for_each([&](Unit& unit) {
      parties.push_back(unit.party_for(surveys.emplace_back(unit.survey(table))));
    });
    Agreement agreement = agree_on_edits(parties);
    auto plan = agreement.plans.begin();
    for (size_t i = 0; i < parties.size(); ++i) {
      for (const Procedure& procedure : parties[i].procedures)
        members_[i].unit->note_plan(procedure, *plan++);
    }
    for (auto& [file, edits] : agreement.edits) file->edit(std::move(edits));
    return !agreement.edits.empty();
  }

  Sources& sources_;
  std::vector<Member> members_;
  size_t at_ = 0;  // the member that is being asked, and so is to blame for an error
};

// Takes out the first member, and all that are linked to it by the files that they include.
std::vector<Group::Member> take_group(std::vector<Group::Member>& members) {
  std::set<const SourceText*> files = members.front().unit->files();
  const auto is_linked = [&](const Group::Member& member) {
    return std::ranges::any_of(member.unit->files(),
                               [&](const SourceText* file) { return files.contains(file); });
  };
  for (size_t known = 0; std::exchange(known, files.size()) < files.size();) {
    for (const Group::Member& member : members | std::views::filter(is_linked))
      files.insert(member.unit->files().begin(), member.unit->files().end());
  }
  const auto others = std::ranges::stable_partition(members, is_linked).begin();
  std::vector group(std::move_iterator(members.begin()), std::move_iterator(others));
  members.erase(members.begin(), others);
  return group;
}

bool is_nasm(const FixJob& job) {
  const llvm::StringRef name = job.source;
  return (name.ends_with_insensitive(".asm") || name.ends_with(".nasm")) &&
         !job.command.is_for_assembly();
}

}  // namespace

std::vector<FixReport> fix_sources(Sources& sources, std::span<const FixJob> jobs) {
  std::vector<FixReport> reports(jobs.size());
  std::vector<Group::Member> members;
  for (size_t i = 0; i < jobs.size(); ++i) {
    FixReport& report = reports[i] = {jobs[i].source};
    if (is_nasm(jobs[i])) {
      report.left = {{Leftover::Reason::nasm, "", report.source}};
      continue;
    }
    try {
      auto unit = std::make_unique<Unit>(sources, jobs[i]);
      report = unit->report();
      if (!unit->files().empty()) members.push_back({std::move(unit), &report});
    } catch (const Error& error) {
      report.error = error.what();
    }
  }
  while (!members.empty()) Group(sources, take_group(members)).fix();
  return reports;
}

}  // namespace unspool
