#include "formats/elf/provenance.h"

#include <llvm/ADT/StringExtras.h>

#include <set>

#include "formats/elf/elf_llvm.h"

namespace unspool {
namespace {

using namespace llvm::ELF;

template <class Layout>
std::vector<LocalSymbol> read_locals(const ElfFile& file) {
  const auto elf = parse_elf<Layout>(file.file().bytes);
  std::vector<LocalSymbol> locals;
  bool is_from_gnu_ld = false;  // which puts a nameless file before its own symbols
  for (const auto& section : value_or_fail(elf.sections())) {
    if (section.sh_type != SHT_SYMTAB) continue;
    const std::string_view names = string_table(elf, section.sh_link);
    std::string_view source;
    for (const auto& entry : value_or_fail(elf.symbols(&section))) {
      const uint8_t type = entry.getType();
      if (type == STT_FILE) source = string_at(names, entry.st_name);
      if (type == STT_FILE && source.empty()) is_from_gnu_ld = true;
      // A linker makes hidden symbols local, and gold leaves them after some other file's.
      const bool was_local =
          entry.getBinding() == STB_LOCAL && entry.getVisibility() == STV_DEFAULT;
      if (was_local && !source.empty() && (type == STT_FUNC || type == STT_NOTYPE) &&
          !entry.isUndefined() && !entry.isAbsolute()) {
        locals.push_back({file.arch().code_address(entry.st_value).address, source});
      }
    }
    break;
  }
  for (LocalSymbol& local : locals) local.is_certain = is_from_gnu_ld;
  std::ranges::stable_sort(locals, {}, &LocalSymbol::address);
  return locals;
}

}  // namespace

std::vector<LocalSymbol> read_local_symbols(const ElfFile& elf) try {
  if (elf.arch().word_size == 4) return read_locals<llvm::object::ELF32LE>(elf);
  return read_locals<llvm::object::ELF64LE>(elf);
} catch (const Error&) {
  return {};
}

std::vector<std::string> read_compilers(const ElfFile& elf) {
  const Section* comment = elf.find_section(".comment");
  if (comment == nullptr) return {};
  std::set<std::string> compilers;
  for (const llvm::StringRef line :
       llvm::split(as_text(comment->bytes), llvm::StringRef("\0", 1))) {
    // "GCC: (Debian 12.2.0-14) 12.2.0", "clang version 19.1.7 (3)" or "rustc version 1.85.0 (...)"
    if (line.starts_with("GCC: ")) compilers.insert("GCC " + line.rsplit(") ").second.str());
    if (line.contains(" version ")) compilers.insert(line.split(" (").first.str());
  }
  return {compilers.begin(), compilers.end()};
}

}  // namespace unspool
