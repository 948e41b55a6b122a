#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "arch/arch.h"
#include "base/file.h"

namespace unspool {

// The file is sound, but is not a linked program or library of an architecture that we know.
class NotABinary : public Error {
 public:
  using Error::Error;
};

struct Segment {
  Range range;  // of the part that is in the file
  Bytes bytes;
  uint32_t type;
  uint32_t flags;
};

struct Section {
  std::string_view name;
  Range range;
  Bytes bytes;  // as stored: perhaps compressed, and empty for NOBITS
  uint32_t type;
  uint64_t flags;
};

struct Symbol {
  enum class Kind : uint8_t { function, object, label, mapping };
  Range range;
  std::string_view name;
  Kind kind;
  bool global;
  bool thumb;
};

// What the dynamic linker writes to a word of the image.
struct Relocation {
  enum class Kind : uint8_t { pointer, lazy_call, other };
  Address place;
  Address target;  // zero unless the value is an address in this file; may have a Thumb bit
  std::string_view symbol;
  Kind kind;
  bool resolver;  // the value is what a call to `target` returns
};

// A linked ELF file. Lists are read on first use; every method may be called from any thread.
class ElfFile {
 public:
  enum class Role : uint8_t { binary, debug_file };
  explicit ElfFile(File file, Role role = Role::binary);

  const File& file() const { return file_; }
  const Arch& arch() const { return *arch_; }
  Address entry() const { return entry_; }
  Address image_base() const {
    return loaded_.empty() ? 0
                           : loaded_[0].range.begin -
                                 std::min<Address>(loaded_[0].range.begin,
                                                   loaded_[0].bytes.data() - file_.bytes.data());
  }
  bool position_independent() const { return position_independent_; }
  bool is_program() const;  // rather than only a library
  Bytes build_id() const { return note("GNU", kBuildIdNote); }
  Bytes note(std::string_view owner, uint32_t type) const;

  const std::vector<Segment>& loaded_segments() const { return loaded_; }
  const Segment* find_segment(uint32_t type) const;
  const std::vector<Section>& sections() const { return sections_; }
  const Section* find_section(std::string_view name) const;  // null also if it has no contents
  File contents_of(const Section& section) const;            // decompressed

  // Executable sections, or executable segments where there are no section headers.
  const std::vector<Segment>& code() const { return code_; }

  // From `address` to the end of its segment; empty if the file has nothing there.
  Bytes bytes_at(Address address) const;
  bool is_read_only(Address address) const;  // once relocated

  std::optional<uint64_t> dynamic_value(int64_t tag) const;
  const std::vector<Symbol>& symbols() const;          // by address
  const std::vector<Relocation>& relocations() const;  // by place
  const Relocation* relocation_at(Address place) const;

  // The word at `place` after relocation, for a file loaded at its link-time address.
  std::optional<Address> pointer_at(Address place) const;

 private:
  static constexpr uint32_t kBuildIdNote = 3;
  template <class Layout>
  void read_headers(Role role);
  template <class Layout>
  void read_symbols() const;
  template <class Layout>
  void read_relocations() const;
  void find_code(Role role);

  File file_;
  const Arch* arch_ = nullptr;
  Address entry_ = 0;
  bool position_independent_ = false;
  std::vector<Segment> loaded_;
  std::vector<Segment> other_segments_;
  std::vector<Segment> code_;
  std::vector<Section> sections_;
  Range relro_;

  mutable std::once_flag symbols_read_;
  mutable std::once_flag relocations_read_;
  mutable std::vector<Symbol> symbols_;
  mutable std::vector<Relocation> relocations_;
};

bool has_elf_magic(Bytes bytes);

}  // namespace unspool
