#pragma once

#include "formats/elf/elf_file.h"
#include "formats/program.h"

namespace unspool {

class LinkedObjects;

// Where to look for a separate debug file.
struct DebugSearch {
  std::string file;  // this one, and no other
  std::vector<std::string> roots{"/usr/lib/debug"};
  File (*open)(const std::string& path) = map_file;

  // The last resort, for a binary that has no debug information itself. Returns a path, or nothing.
  std::string (*fetch)(Bytes build_id) = nullptr;
};

// Object files and static libraries have no addresses of their own, so not every job can use them.
enum class Accept : uint8_t { linked, objects };

// A program or library, with its separate debug file and every source of rows in the two.
class Binary final : public Program {
 public:
  // A source of rows that is too damaged to read is an error, unless there is a list of `losses` to
  // note it in.
  explicit Binary(File file, const DebugSearch& search = {}, Accept accept = Accept::linked,
                  std::vector<std::string>* losses = nullptr);

  const ElfFile& elf() const { return elf_; }
  const ElfFile* debug_file() const { return debug_file_.get(); }
  const LinkedObjects* objects() const { return objects_.get(); }  // null for a linked file

  // Adds to symbols(), which no other thread may be using.
  void add_symbols(std::span<const Symbol> more);

  // The symbols with this name, with or without a version, mangled or not.
  std::vector<Symbol> find_symbols(std::string_view name) const;

  const File& file() const override { return elf_.file(); }
  Bytes build_id() const override { return elf_.build_id(); }
  Address image_base() const override { return elf_.image_base(); }
  bool is_read_only(Address address) const override { return elf_.is_read_only(address); }
  std::optional<Address> entry_point() const override;
  std::vector<Address> initialisers() const override;
  std::vector<Range> stub_sections() const override;
  std::optional<Address> import_table() const override;
  const std::vector<Symbol>& symbols() const override;  // those of both files
  const std::vector<Relocation>& relocations() const override { return elf_.relocations(); }
  const Relocation* relocation_at(Address place) const override {
    return elf_.relocation_at(place);
  }
  std::optional<Address> pointer_at(Address place) const override { return elf_.pointer_at(place); }
  std::vector<CallSite> call_sites(Address lsda, Range function) const override;
  std::vector<Segment> stack_map_sections() const override;

 private:
  std::shared_ptr<const LinkedObjects> objects_;
  ElfFile elf_;
  std::unique_ptr<ElfFile> debug_file_;
  std::unique_ptr<ElfFile> mini_debug_file_;  // its .gnu_debugdata, if there is no debug file
  mutable std::once_flag symbols_merged_;
  mutable std::vector<Symbol> merged_symbols_;
  std::vector<Symbol> with_added_symbols_;
};

// The contents of `path`. "[vdso]" names the image that the kernel mapped into this process.
File open_input(const std::string& path);

}  // namespace unspool
