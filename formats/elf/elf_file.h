#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "arch/arch.h"
#include "base/file.h"
#include "formats/program.h"

namespace unspool {

// The file is sound, but is not a linked program or library of an architecture that we know.
class NotABinary : public Error {
 public:
  using Error::Error;
};

// The same, for a file that has no code, so that to skip it leaves nothing unchecked.
class NoCode : public NotABinary {
 public:
  using NotABinary::NotABinary;
};

struct Section {
  std::string_view name;
  Range range;
  Bytes bytes;  // as stored: perhaps compressed, and empty for NOBITS
  uint32_t type;
  uint64_t flags;
};

// A linked ELF file. Lists are read on first use; every method may be called from any thread.
class ElfFile {
 public:
  enum class Role : uint8_t { binary, debug_file };
  explicit ElfFile(File file, Role role = Role::binary);

  // Object files that were linked in memory, and so have no headers to read.
  struct Parts {
    File file;
    const Arch* arch = nullptr;
    std::vector<Section> sections;
    std::vector<Segment> segments;
    std::vector<Symbol> symbols;
    std::vector<Relocation> relocations;
    std::function<File(const Section&)> read_unloaded;  // for contents_of
  };
  explicit ElfFile(Parts parts);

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
  std::optional<Address> pointer_at(Address place) const;  // after relocation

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
  std::function<File(const Section&)> read_unloaded_;

  mutable std::once_flag symbols_read_;
  mutable std::once_flag relocations_read_;
  mutable std::vector<Symbol> symbols_;
  mutable std::vector<Relocation> relocations_;
};

bool has_elf_magic(Bytes bytes);

}  // namespace unspool
