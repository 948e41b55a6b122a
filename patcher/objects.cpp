// The members of an archive are repaired as one program, so that each sees the others' code. The
// plan is then divided among them.
#include "patcher/objects.h"

#include "formats/write/archive_writer.h"
#include "patcher/member.h"
#include "patcher/plan.h"
#include "patcher/read_back.h"
#include "patcher/sframe_rows.h"

namespace unspool {
namespace {

using Edit = FunctionRef<std::optional<std::vector<uint8_t>>(uint32_t member)>;

// The file with the members for which `edit` gives something else, or nothing if there are none.
std::optional<std::vector<uint8_t>> edit_members(const LinkedObjects& objects, Edit edit) {
  std::vector<NewMember> changed;
  for (uint32_t member = 0; member < objects.members().size(); ++member) {
    const File& file = objects.members()[member].object.file();
    std::optional<std::vector<uint8_t>> contents =
        file.member.empty() ? edit(member) : in_context(file.member, [&] { return edit(member); });
    if (contents && as_text(*contents) != as_text(file.bytes))
      changed.push_back({file.bytes, std::move(*contents)});
  }
  if (changed.empty()) return std::nullopt;
  if (!is_static_library(objects.file().bytes)) return std::move(changed.front().contents);
  return replace_members(objects.file().bytes, changed);
}

std::optional<std::vector<uint8_t>> write_cfi(const LinkedObjects& objects, const Plan& plan) {
  using ByMember = std::vector<std::vector<const NewFde*>>;
  const auto divide = [&](const SectionPlan& section) {
    ByMember fdes(objects.members().size());
    for (const NewFde& fde : section.fdes) {
      const std::optional<LinkedObjects::Place> place = objects.place_of(fde.code.end - 1);
      if (!place) fail("one of its FDEs runs past the end of its section");
      fdes[place->member].push_back(&fde);
    }
    return fdes;
  };
  const ByMember in_eh_frame = divide(plan.eh_frame);
  const ByMember in_debug_frame = divide(plan.debug_frame);
  return edit_members(objects, [&](uint32_t member) -> std::optional<std::vector<uint8_t>> {
    if (in_eh_frame[member].empty() && in_debug_frame[member].empty()) return std::nullopt;
    MemberWriter writer(objects, member);
    writer.write_cfi(plan.eh_frame, in_eh_frame[member]);
    writer.write_cfi(plan.debug_frame, in_debug_frame[member]);
    return std::move(writer).finish();
  });
}

// For each member with code if `for_all`, and otherwise for those that have the section already.
std::optional<std::vector<uint8_t>> write_sframe(const Binary& binary, std::span<const Range> wrong,
                                                 bool for_all, SframeCounts& counts) {
  const LinkedObjects& objects = *binary.objects();
  const EntryMap in_force(binary.sources());
  return edit_members(objects, [&](uint32_t index) -> std::optional<std::vector<uint8_t>> {
    const LinkedObjects::Member& member = objects.members()[index];
    std::vector<Range> code;
    bool is_wanted = for_all;
    for (size_t i = 0; i < member.addresses.size(); ++i) {
      const ObjectSection& section = member.object.sections()[i];
      is_wanted = is_wanted || section.name == ".sframe";
      if (section.is_code() && !section.bytes.empty())
        code.push_back({member.addresses[i], member.addresses[i] + section.bytes.size()});
    }
    if (!is_wanted || code.empty()) return std::nullopt;
    MemberWriter writer(objects, index);
    writer.write_sframe(
        make_sframe(binary.arch(), in_force, code, wrong, /*is_linked=*/false, counts));
    return std::move(writer).finish();
  });
}

Binary open_output(const Binary& input, Bytes contents) {
  return Binary({input.objects()->file().path, contents, nullptr}, {}, Accept::objects);
}

Patched patch_once(const Binary& binary, bool adds_sframe) {
  const Plan plan = plan_repairs(binary, Destination::same_file);
  const LinkedObjects& objects = *binary.objects();
  Patched patched = plan.summary;
  for (Left& left : patched.left) {
    const LinkedObjects::Place place = *objects.place_of(left.address);
    left.address = place.offset;
    left.section = objects.section_at(place).name;
    left.member = objects.members()[place.member].object.file().member;
  }
  for (const UnreadMember& member : objects.unread())
    patched.warnings.push_back(fmt::format("{} is kept as it is: {}", member.name, member.cause));
  patched.contents = write_cfi(objects, plan);
  if (!patched.contents && !adds_sframe) return patched;

  const Binary output =
      open_output(binary, patched.contents ? Bytes(*patched.contents) : objects.file().bytes);
  if (output.objects()->members().size() != objects.members().size())
    fail("the patched file did not read back, so it was not written");
  const auto translate = [&](Address address) -> std::optional<Address> {
    const std::optional<LinkedObjects::Place> place = objects.place_of(address);
    if (!place) return std::nullopt;
    return output.objects()->members()[place->member].addresses[place->section] + place->offset;
  };
  for (const SectionPlan* section : {&plan.eh_frame, &plan.debug_frame})
    read_back_cfi(plan, *section, find_source(output, section->kind), translate);
  if (!adds_sframe && find_source(binary, Source::sframe) == nullptr) return patched;

  std::vector<Range> wrong;
  for (const Range range : plan.still_wrong) {
    if (const auto begin = translate(range.begin)) wrong.push_back({*begin, *begin + range.size()});
  }
  if (auto contents = write_sframe(output, wrong, adds_sframe, patched.sframe.emplace())) {
    read_back_sframe(open_output(binary, *contents));
    patched.contents = std::move(contents);
  }
  return patched;
}

}  // namespace

// New FDEs can lend the emulator the confidence to derive a few more. So while anything is left,
// this goes on until a second `patch` would change nothing.
Patched patch_objects(const Binary& binary, bool adds_sframe) {
  constexpr unsigned kMostPasses = 8;
  Patched patched = patch_once(binary, adds_sframe);
  for (unsigned pass = 1; pass < kMostPasses && patched.contents && !patched.left.empty(); ++pass) {
    Patched next = patch_once(open_output(binary, *patched.contents), adds_sframe);
    if (!next.contents) {
      patched.left = std::move(next.left);
      break;
    }
    next.repaired_functions += patched.repaired_functions;
    next.added_functions += patched.added_functions;
    patched = std::move(next);
  }
  return patched;
}

}  // namespace unspool
