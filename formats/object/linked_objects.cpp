#include "formats/object/linked_objects.h"

#include "base/text.h"
#include "formats/elf/elf_llvm.h"
#include "formats/object/linker.h"

namespace unspool {
namespace {

// Whatever can be wrong with one member shows here, so that it does not cost the others.
ObjectFile open_member(File file) {
  ObjectFile object(std::move(file));
  check_relocations(object);
  return object;
}

// A record that is too long would swallow those of the next member.
void require_whole_records(const ObjectFile& object) {
  for (const ObjectSection& section : object.sections()) {
    if (section.name != ".eh_frame") continue;
    in_context("corrupt .eh_frame", [&] {
      for (ByteReader reader(section.bytes); !reader.done();) {
        const uint32_t length = reader.u32();
        reader.skip(length == UINT32_MAX ? reader.u64() : length);
      }
    });
  }
}

}  // namespace

LinkedObjects::LinkedObjects(const File& file, ElfFile::Parts& image,
                             FunctionRef<void(const File&)> vet)
    : file_(file) {
  if (!is_static_library(file.bytes)) {
    members_.push_back({open_member(file)});
  } else {
    for (const File& member : read_archive(file, unread_)) {
      try {
        ObjectFile object = open_member(member);
        if (!members_.empty() && &object.arch() != &arch()) {
          fail("is for {}, and the members before it for {}; pass it by itself", object.arch().name,
               arch().name);
        }
        require_whole_records(object);
        if (vet) vet(member);
        members_.push_back({std::move(object)});
      } catch (const NotABinary& error) {
        unread_.push_back({member.member, error.what(), true});
      } catch (const Error& error) {
        unread_.push_back({member.member, error.what()});
      }
    }
  }
  if (members_.empty()) {
    if (unread_.empty()) throw NoCode("is an archive without members");
    const UnreadMember& first = *std::ranges::min_element(unread_, {}, &UnreadMember::is_foreign);
    const std::string cause = fmt::format("its member {}: {}", first.name, first.cause);
    if (first.is_foreign) throw NotABinary(cause);
    throw Error(cause);
  }
  image = Linker(*this).link();
  image.read_unloaded = [this](const Section& section) {
    return debug_section(debug_name_of(section));
  };
}

std::optional<LinkedObjects::Place> LinkedObjects::place_of(Address address) const {
  const Placed* placed = find_containing(placed_, address);
  if (placed == nullptr) return std::nullopt;
  return Place{placed->member, placed->section, address - placed->range.begin};
}

std::vector<Range> LinkedObjects::code_sections(std::string_view member,
                                                std::string_view name) const {
  std::vector<Range> ranges;
  for (const Placed& each : placed_) {
    const ObjectFile& object = members_[each.member].object;
    const ObjectSection& section = object.sections()[each.section];
    if (section.is_code() && (name.empty() || section.name == name) &&
        (member.empty() || object.file().member == member))
      ranges.push_back(each.range);
  }
  return ranges;
}

std::string LinkedObjects::with_own_addresses(std::string_view text, Address near) const {
  std::string result;
  for (size_t prefix = text.find("0x"); prefix != std::string_view::npos;
       prefix = text.find("0x")) {
    const size_t end =
        std::min(text.find_first_not_of("0123456789abcdef", prefix + 2), text.size());
    const Address address = parse_hex(text.substr(prefix, end - prefix)).value_or(0);
    const auto import = std::ranges::lower_bound(imports_, std::pair(address, std::string_view()));
    const Placed* placed = find_containing(placed_, address);
    if (import != imports_.end() && import->first == address) {
      result.append(text.substr(0, prefix)).append(printable(import->second));
    } else if (placed != nullptr) {
      const std::string_view section = section_at({placed->member, placed->section, 0}).name;
      result += text.substr(0, prefix);
      if (!placed->range.contains(near)) result += fmt::format("{}+", printable(section));
      result += hex(address - placed->range.begin);
    } else {
      result += text.substr(0, end);
    }
    text.remove_prefix(end);
  }
  return result += text;
}

File LinkedObjects::debug_section(std::string_view name) const {
  const auto joined = std::make_shared<std::vector<uint8_t>>();
  for (const Member& member : members_) {
    const ObjectFile& object = member.object;
    for (uint32_t index = 0; index < object.sections().size(); ++index) {
      const ObjectSection& section = object.sections()[index];
      if (section.is_loaded() || debug_name_of(section) != name) continue;
      const File contents = decompressed(object.file(), section, arch().word_size);
      const size_t start = joined->size();
      joined->insert(joined->end(), contents.bytes.begin(), contents.bytes.end());
      relocate_debug_section(member, index, std::span(*joined).subspan(start));
    }
  }
  return {file_.path, *joined, joined};
}

}  // namespace unspool
