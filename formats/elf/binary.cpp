#include "formats/elf/binary.h"

#include <link.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/CRC.h>
#include <sys/auxv.h>

#include <filesystem>

#include "base/text.h"
#include "formats/decompress.h"
#include "formats/elf/attributes.h"
#include "formats/elf/debug_places.h"
#include "formats/elf/symbol_finder.h"
#include "formats/object/linked_objects.h"
#include "formats/unwind/cfi.h"
#include "formats/unwind/exidx.h"
#include "formats/unwind/gopclntab.h"
#include "formats/unwind/lsda.h"
#include "formats/unwind/sframe.h"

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
std::unique_ptr<ElfFile> open_debug_file(const ElfFile& elf, File file) {
  auto debug = std::make_unique<ElfFile>(std::move(file), ElfFile::Role::debug_file);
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
  std::vector<fs::path> candidates = places_by_build_id(elf.build_id(), search);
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
                      [&] { return open_debug_file(elf, search.open(search.file)); });
  }
  const auto try_path = [&](const fs::path& path) -> std::unique_ptr<ElfFile> {
    std::error_code ignored;
    if (!fs::exists(path, ignored) || fs::equivalent(path, elf.file().path, ignored))
      return nullptr;
    try {
      return open_debug_file(elf, search.open(path));
    } catch (const Error&) {
      return nullptr;  // a leftover from another build must not stop this one
    }
  };
  for (const fs::path& path : debug_file_candidates(elf, search)) {
    if (auto found = try_path(path)) return found;
  }
  if (search.fetch == nullptr || elf.find_section(".debug_info") != nullptr) return nullptr;
  return try_path(search.fetch(elf.build_id()));
}

// MiniDebugInfo: a small compressed ELF file, with the symbols that stripping took away.
std::unique_ptr<ElfFile> open_mini_debug_file(const ElfFile& elf) try {
  constexpr uint64_t kMostExpansion = 256;
  const Section* section = elf.find_section(".gnu_debugdata");
  if (section == nullptr) return nullptr;
  const auto bytes = std::make_shared<std::vector<uint8_t>>();
  decompress(section->bytes, kMostExpansion * section->bytes.size(),
             [&](Bytes piece) { bytes->insert(bytes->end(), piece.begin(), piece.end()); });
  auto file =
      std::make_unique<ElfFile>(File{elf.file().path, *bytes, bytes}, ElfFile::Role::debug_file);
  if (&file->arch() != &elf.arch() || file->symbols().empty()) return nullptr;
  return file;
} catch (const Error&) {
  return nullptr;  // only names are lost
}

ElfFile::Parts link(const File& file, std::shared_ptr<const LinkedObjects>& objects,
                    FunctionRef<void(const File&)> vet = {}) {
  ElfFile::Parts parts;
  objects = std::make_shared<LinkedObjects>(file, parts, vet);
  return parts;
}

void require_sound_tables(ElfFile::Parts parts) {
  const ElfFile elf(std::move(parts));
  for (const auto& table :
       {read_eh_frame(elf), read_debug_frame(elf, elf), read_exidx(elf), read_sframe(elf)}) {
    if (table != nullptr && !table->damage().empty()) fail("{}", table->damage().front().reason);
  }
}

// The members' tables are joined, so damage to one would cost the others. That is rare, and only
// then is each member read by itself, to find which to leave out.
ElfFile::Parts link_archive(const File& archive,
                            std::shared_ptr<const LinkedObjects>& objects) try {
  ElfFile::Parts parts = link(archive, objects);
  require_sound_tables(parts);
  return parts;
} catch (const Error&) {
  return link(archive, objects, [](const File& member) {
    std::shared_ptr<const LinkedObjects> alone;
    require_sound_tables(link(member, alone));
  });
}

ElfFile open_elf(File file, Accept accept, std::shared_ptr<const LinkedObjects>& objects) {
  if (accept == Accept::objects && is_static_library(file.bytes))
    return ElfFile(link_archive(file, objects));
  if (accept == Accept::objects && is_object_file(file.bytes)) return ElfFile(link(file, objects));
  return ElfFile(std::move(file));
}

}  // namespace

Binary::Binary(File file, const DebugSearch& search, Accept accept,
               std::vector<std::string>* losses)
    : elf_(open_elf(std::move(file), accept, objects_)),
      debug_file_(find_debug_file(elf_, search)) {
  arch_ = &elf_.arch();
  extensions_ = read_extensions(elf_);
  position_independent_ = elf_.position_independent();
  segments_ = elf_.loaded_segments();
  code_ = elf_.code();

  if (!debug_file_) mini_debug_file_ = open_mini_debug_file(elf_);

  const auto add = [&](FunctionRef<std::unique_ptr<RowSource>()> read) {
    try {
      add_source(read());
    } catch (const Error& error) {
      if (losses == nullptr) throw;
      losses->emplace_back(error.what());
    }
  };
  add([&] { return read_eh_frame(elf_); });
  add([&] {
    std::unique_ptr<RowSource> own = read_debug_frame(elf_, elf_);
    if (own || !debug_file_) return own;
    return in_context("debug file " + debug_file_->file().path,
                      [&] { return read_debug_frame(elf_, *debug_file_); });
  });
  add([&] { return read_gopclntab(elf_); });
  add([&] { return read_exidx(elf_); });
  add([&] { return read_sframe(elf_); });
  if (accept == Accept::objects && sources().empty() &&
      elf_.find_section(".orc_unwind") != nullptr) {
    throw NotABinary(
        "is kernel code that has ORC tables in place of CFI; objtool made and checked those. For "
        "CFI too, build the kernel with CONFIG_DEBUG_INFO, and pass the file before it is "
        "stripped");
  }
}

void Binary::add_symbols(std::span<const Symbol> more) {
  std::vector<Symbol> all = symbols();
  all.insert(all.end(), more.begin(), more.end());
  std::ranges::stable_sort(all, {}, [](const Symbol& each) { return each.range.begin; });
  with_added_symbols_ = std::move(all);
}

const std::vector<Symbol>& Binary::symbols() const {
  if (!with_added_symbols_.empty()) return with_added_symbols_;
  const ElfFile* other = debug_file_ ? debug_file_.get() : mini_debug_file_.get();
  // Go's own table still has its names after stripping.
  const auto go = std::ranges::find(sources(), Source::gopclntab, &RowSource::kind);
  const bool is_stripped_go = go != sources().end() && elf_.find_section(".symtab") == nullptr;
  if (other == nullptr && !is_stripped_go) return elf_.symbols();
  std::call_once(symbols_merged_, [&] {
    const std::vector<Symbol> of_go =
        other != nullptr ? std::vector<Symbol>() : go_function_symbols(**go);
    const std::vector<Symbol>& more = other != nullptr ? other->symbols() : of_go;
    merged_symbols_.reserve(elf_.symbols().size() + more.size());
    std::ranges::merge(elf_.symbols(), more, std::back_inserter(merged_symbols_),
                       [](auto& a, auto& b) { return a.range.begin < b.range.begin; });
  });
  return merged_symbols_;
}

std::vector<Symbol> Binary::find_symbols(std::string_view name) const {
  return SymbolFinder(*this).find(name);
}

std::optional<Address> Binary::entry_point() const {
  if (elf_.entry() == 0 || !elf_.is_program()) return std::nullopt;
  return elf_.entry();
}

std::vector<Address> Binary::initialisers() const {
  std::vector<Address> pointers;
  for (const int64_t tag : {DT_INIT, DT_FINI}) {
    if (const Address pointer = elf_.dynamic_value(tag).value_or(0); pointer != 0)
      pointers.push_back(pointer);
  }
  return pointers;
}

std::vector<Range> Binary::stub_sections() const {
  std::vector<Range> ranges;
  for (const Section& section : elf_.sections()) {
    const bool is_code = (section.flags & SHF_EXECINSTR) != 0 && !section.range.empty();
    if (is_code && section.name.contains("plt")) ranges.push_back(section.range);
  }
  std::ranges::sort(ranges);
  return ranges;
}

std::optional<Address> Binary::import_table() const { return elf_.dynamic_value(DT_PLTGOT); }

std::vector<CallSite> Binary::call_sites(Address lsda, Range function) const {
  return read_call_sites(elf_, lsda, function);
}

std::vector<Segment> Binary::stack_map_sections() const {
  std::vector<Segment> found;
  for (const Section& section : elf_.sections()) {
    if (section.name == ".llvm_stackmaps" && !section.bytes.empty())
      found.push_back({section.range, section.bytes});
  }
  return found;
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
