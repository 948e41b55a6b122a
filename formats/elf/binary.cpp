#include "formats/elf/binary.h"

#include <link.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/CRC.h>
#include <sys/auxv.h>

#include <filesystem>

#include "base/text.h"
#include "formats/elf/symbol_finder.h"
#include "formats/unwind/cfi.h"
#include "formats/unwind/exidx.h"
#include "formats/unwind/gopclntab.h"

namespace unspool {
namespace {

namespace fs = std::filesystem;

struct DebugLink {
  std::string_view name;
  uint32_t crc;
};

std::optional<DebugLink> read_debug_link(const ElfFile& elf) {
  const Section* section = elf.find_section(".gnu_debuglink");
  if (section == nullptr || section->bytes.size() < 8) return std::nullopt;
  const std::string_view text = as_text(section->bytes);
  return DebugLink{text.substr(0, text.find('\0')), ByteReader(section->bytes.last(4)).u32()};
}

// Throws unless the file belongs to `elf`, as far as either says.
std::unique_ptr<ElfFile> open_debug_file(const ElfFile& elf, const std::string& path) {
  auto debug = std::make_unique<ElfFile>(map_file(path), ElfFile::Role::debug_file);
  if (&debug->arch() != &elf.arch()) fail("it is for {}", debug->arch().name);
  if (!std::ranges::equal(debug->build_id(), elf.build_id())) {
    fail(R"(its build id "{}" is not the binary's "{}")", to_hex(debug->build_id()),
         to_hex(elf.build_id()));
  }
  const Bytes bytes = debug->file().bytes;
  const std::optional<DebugLink> link = read_debug_link(elf);
  if (elf.build_id().empty() && link &&
      llvm::crc32(llvm::ArrayRef(bytes.data(), bytes.size())) != link->crc) {
    fail("its checksum is not the one in the binary's .gnu_debuglink");
  }
  return debug;
}

// The places where gdb looks.
std::vector<fs::path> debug_file_candidates(const ElfFile& elf, const DebugSearch& search) {
  std::vector<fs::path> candidates;
  if (const std::string id = to_hex(elf.build_id()); id.size() > 2) {
    for (const fs::path root : search.roots) {
      candidates.push_back(root / ".build-id" / id.substr(0, 2) / (id.substr(2) + ".debug"));
    }
  }
  if (const std::optional<DebugLink> link = read_debug_link(elf)) {
    std::error_code ignored;
    const fs::path folder = fs::canonical(elf.file().path, ignored).parent_path();
    const fs::path name = fs::path(link->name).filename();
    candidates.push_back(folder / name);
    candidates.push_back(folder / ".debug" / name);
    for (const fs::path root : search.roots)
      candidates.push_back(root / folder.relative_path() / name);
  }
  return candidates;
}

std::unique_ptr<ElfFile> find_debug_file(const ElfFile& elf, const DebugSearch& search) {
  if (!search.file.empty()) {
    return in_context("debug file " + search.file,
                      [&] { return open_debug_file(elf, search.file); });
  }
  for (const fs::path& path : debug_file_candidates(elf, search)) {
    std::error_code ignored;
    if (!fs::exists(path, ignored) || fs::equivalent(path, elf.file().path, ignored)) continue;
    try {
      return open_debug_file(elf, path);
    } catch (const Error&) {
      continue;  // a leftover from another build must not stop this one
    }
  }
  return nullptr;
}

// Among aliases, people know the public one, which has the fewest leading underscores.
auto preference(const Symbol& symbol) {
  return std::tuple(symbol.kind, !symbol.global, symbol.name.contains('@'),
                    symbol.name.find_first_not_of('_'), symbol.name.size(), symbol.name);
}

}  // namespace

Binary::Binary(File file, const DebugSearch& search)
    : elf_(std::move(file)), debug_file_(find_debug_file(elf_, search)) {
  std::unique_ptr<RowSource> debug_frame = read_debug_frame(elf_, elf_);
  if (!debug_frame && debug_file_) {
    debug_frame = in_context("debug file " + debug_file_->file().path,
                             [&] { return read_debug_frame(elf_, *debug_file_); });
  }
  sources_.push_back(read_eh_frame(elf_));
  sources_.push_back(std::move(debug_frame));
  sources_.push_back(read_gopclntab(elf_));
  sources_.push_back(read_exidx(elf_));
  std::erase_if(sources_, [](auto& source) {
    return !source || (source->entries().empty() && source->damage().empty());
  });
  for (const auto& source : sources_) source_pointers_.push_back(source.get());
}

const std::vector<Symbol>& Binary::symbols() const {
  if (!debug_file_) return elf_.symbols();
  std::call_once(symbols_merged_, [&] {
    std::ranges::merge(elf_.symbols(), debug_file_->symbols(), std::back_inserter(merged_symbols_),
                       [](auto& a, auto& b) { return a.range.begin < b.range.begin; });
  });
  return merged_symbols_;
}

const Symbol* Binary::function_at(Address address) const {
  // Labels inside a function come between it and the address; hand-written code has dozens.
  constexpr size_t kMostSymbolsToPass = 1024;
  const auto& all = symbols();
  const auto end =
      std::ranges::upper_bound(all, address, {}, [](auto& s) { return s.range.begin; });
  const Symbol* best = nullptr;
  for (const Symbol& symbol : std::ranges::subrange(all.begin(), end) | std::views::reverse |
                                  std::views::take(kMostSymbolsToPass)) {
    const bool is_function = symbol.kind == Symbol::Kind::function;
    if (symbol.range.contains(address) ? symbol.kind != Symbol::Kind::object
                                       : symbol.range.begin == address && symbol.range.empty() &&
                                             symbol.kind != Symbol::Kind::mapping) {
      if (best == nullptr || preference(symbol) < preference(*best)) best = &symbol;
    }
    if (is_function && !symbol.range.empty() && symbol.range.end <= address) break;
  }
  return best;
}

std::vector<Symbol> Binary::find_symbols(std::string_view name) const {
  return SymbolFinder(*this).find(name);
}

Range Binary::extent_of(const Symbol& symbol) const {
  const Address begin = symbol.range.begin;
  const Segment* code = find_containing(elf_.code(), begin);
  if (!symbol.range.empty() || code == nullptr) return symbol.range;
  for (const auto& source : sources_) {
    const auto entry =
        std::ranges::find(source->entries(), begin, [](auto& e) { return e.range.begin; });
    if (entry != source->entries().end()) return entry->range;
  }
  const auto next = std::ranges::find_if(symbols(), [&](const Symbol& other) {
    return other.range.begin > begin && other.kind != Symbol::Kind::mapping;
  });
  return code->range.clipped_to(
      {begin, next == symbols().end() ? code->range.end : next->range.begin});
}

File open_input(const std::string& path) {
  if (path != "[vdso]") return map_file(path);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes an address as a number
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) fail("this kernel maps no vDSO");
  const size_t size = header->e_shoff + size_t{header->e_shnum} * header->e_shentsize;
  return {path, {reinterpret_cast<const uint8_t*>(header), size}, nullptr};
}

}  // namespace unspool
