// An object file, or all the members of an archive, given addresses as a linker would give them.
//
// The result is what a linked file has, so the readers of rows and the emulator need not know the
// difference. Unlike a linker, this keeps every section of every member, and shortens nothing, so
// an address is always some section's start plus the offset that `objdump -d` prints.
#pragma once

#include "base/parallel.h"
#include "formats/object/archive.h"
#include "formats/object/object_file.h"

namespace unspool {

class LinkedObjects {
 public:
  struct Member {
    ObjectFile object;

    // By section index. For debug information, it is the offset in the section that all the
    // members' make together.
    std::vector<Address> addresses{};

    // By symbol index; nothing for what no member defines, and for a thread's variables.
    std::vector<std::optional<Address>> definitions{};
  };

  struct Place {
    uint32_t member;
    uint32_t section;
    uint64_t offset;
  };

  // Fills in `image`, which refers to this object. Throws if no member is of use. A member of an
  // archive is left unread if `vet` throws.
  LinkedObjects(const File& file, ElfFile::Parts& image, FunctionRef<void(const File&)> vet = {});
  LinkedObjects(const LinkedObjects&) = delete;
  LinkedObjects& operator=(const LinkedObjects&) = delete;
  ~LinkedObjects() = default;

  const File& file() const { return file_; }
  const Arch& arch() const { return members_.front().object.arch(); }
  std::span<const Member> members() const { return members_; }
  std::span<const UnreadMember> unread() const { return unread_; }

  // Nothing for what is no member's, such as the stubs through which imports are called.
  std::optional<Place> place_of(Address address) const;
  const ObjectSection& section_at(Place place) const {
    return members_[place.member].object.sections()[place.section];
  }

  // Each section that has code, by address. Either name may be empty, for any.
  std::vector<Range> code_sections(std::string_view member = {}, std::string_view name = {}) const;

  // Text such as an instruction at `near`, with each address that was made up here put back into
  // the object's own terms: an offset, another section and an offset, or the name of an import.
  std::string with_own_addresses(std::string_view text, Address near) const;

 private:
  friend class Linker;

  struct Placed {
    Range range;
    uint32_t member;
    uint32_t section;
  };

  // Every member's section of this name, decompressed, joined and relocated.
  File debug_section(std::string_view name) const;

  File file_;
  std::vector<Member> members_;
  std::vector<UnreadMember> unread_;
  std::vector<Placed> placed_;                                 // by address
  std::vector<std::pair<Address, std::string_view>> imports_;  // the same
};

}  // namespace unspool
