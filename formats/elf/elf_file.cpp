// An ELF file's headers, segments and sections.
#include "formats/elf/elf_file.h"

#include <libdeflate.h>
#include <llvm/BinaryFormat/Magic.h>
#include <llvm/Object/Decompressor.h>

#include "formats/elf/elf_llvm.h"

namespace unspool {
namespace {

using namespace llvm::ELF;

constexpr uint64_t kMaxDecompressedSize = uint64_t{1} << 30;
constexpr uint64_t kMaxExpansion = 64;  // of a section, against the size of the whole file
constexpr size_t kMaxSections = 1 << 16;

[[noreturn]] void refuse(const std::string& what) { throw NotABinary(what); }

[[noreturn]] void refuse_other_format(Bytes bytes) {
  const llvm::file_magic magic = llvm::identify_magic(as_text(bytes));
  if (bytes.empty()) refuse("not an ELF file: it is empty");
  if (magic == llvm::file_magic::archive) {
    refuse("is an archive of object files; pass the program or shared library linked from it");
  }
  if (magic == llvm::file_magic::bitcode) {
    refuse(
        "is LLVM bitcode, without machine code; pass the program or shared library linked from "
        "it, or compile with -ffat-lto-objects or without -flto");
  }
  if (magic >= llvm::file_magic::macho_object && magic <= llvm::file_magic::macho_file_set) {
    refuse("is a Mach-O file; pass the ELF build for Linux");
  }
  if (as_text(bytes).starts_with("MZ")) refuse("is a PE file; pass the ELF build for Linux");
  refuse("not an ELF file");
}

void refuse_unlinked(uint16_t type) {
  if (type == ET_REL) {
    refuse("is a relocatable object; pass the program or shared library linked from it");
  }
  if (type == ET_CORE) refuse("is a core dump; pass the program that made it");
  if (type != ET_EXEC && type != ET_DYN) refuse(fmt::format("has unknown ELF type {}", type));
}

Range checked_range(Address begin, uint64_t size, unsigned word_size) {
  // Leave a page of room, so that arithmetic on addresses near the end cannot wrap.
  const Address limit = word_size == 4 ? Address{1} << 32 : ~Address{0xffff};
  if (begin > limit || size > limit - begin) fail("damaged ELF file: addresses wrap around");
  return {begin, begin + size};
}

// Sorts, and trims what overlaps, so that an address is in at most one.
void make_disjoint(std::vector<Segment>& segments) {
  std::ranges::stable_sort(segments, {}, [](const Segment& each) { return each.range.begin; });
  for (size_t i = 0; i + 1 < segments.size(); ++i) {
    segments[i].range.end = std::min(segments[i].range.end, segments[i + 1].range.begin);
    segments[i].bytes = segments[i].bytes.first(segments[i].range.size());
  }
  std::erase_if(segments, [](const Segment& each) { return each.range.empty(); });
}

// Headers that name the same bytes many times would multiply the work.
template <class Parts>
void refuse_overlaps(Bytes file, const Parts& parts, uint64_t times, std::string_view what) {
  uint64_t total = 0;
  for (const auto& each : parts) total += each.bytes.size();
  if (total > times * file.size()) fail("damaged ELF file: its {} overlap", what);
}

// Three times as fast as zlib, which would take a third of a short `unwind` for libc's debug file.
llvm::Error inflate_zlib(Bytes stream, uint8_t* buffer, size_t size) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> state(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!state) throw std::bad_alloc();
  if (libdeflate_zlib_decompress(state.get(), stream.data(), stream.size(), buffer, size,
                                 nullptr) == LIBDEFLATE_SUCCESS)
    return llvm::Error::success();
  return llvm::createStringError("it is damaged");
}

}  // namespace

Bytes find_note(Bytes notes, std::string_view owner, uint32_t type) {
  constexpr size_t kHeaderSize = 12;
  for (ByteReader reader(notes); reader.remaining() >= kHeaderSize;) {
    const uint64_t name_size = llvm::alignTo(reader.u32(), 4);
    const uint64_t size = reader.u32();
    const uint32_t note_type = reader.u32();
    if (name_size + size > reader.remaining()) break;
    const std::string_view name = as_text(reader.bytes(name_size));
    const Bytes description = reader.bytes(size);
    if (note_type == type && name.substr(0, name.find('\0')) == owner) return description;
    reader.skip(std::min(-size % 4, reader.remaining()));
  }
  return {};
}

bool has_elf_magic(Bytes bytes) { return as_text(bytes).starts_with(ElfMagic); }

unsigned word_size_of_elf(Bytes bytes) {
  if (!has_elf_magic(bytes)) refuse_other_format(bytes);
  const Bytes ident = slice(bytes, 0, EI_NIDENT);
  if (ident[EI_DATA] != ELFDATA2LSB) refuse("unsupported architecture: it is not little-endian");
  if (ident[EI_CLASS] != ELFCLASS32 && ident[EI_CLASS] != ELFCLASS64)
    fail("damaged ELF file: unknown class {}", ident[EI_CLASS]);
  return ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
}

const Arch& arch_of_elf(uint16_t machine, unsigned word_size) {
  if (const Arch* arch = find_arch(machine, word_size)) return *arch;
  refuse(fmt::format("unsupported architecture: {}-bit ELF machine {} ({})", word_size * 8, machine,
                     convertEMachineToArchName(machine).str()));
}

ElfFile::ElfFile(File file, Role role) : file_(std::move(file)) {
  if (word_size_of_elf(file_.bytes) == 4) {
    read_headers<llvm::object::ELF32LE>(role);
  } else {
    read_headers<llvm::object::ELF64LE>(role);
  }
}

ElfFile::ElfFile(Parts parts)
    : file_(std::move(parts.file)),
      arch_(parts.arch),
      sections_(std::move(parts.sections)),
      read_unloaded_(std::move(parts.read_unloaded)) {
  for (const Segment& segment : parts.segments)
    (segment.type == PT_LOAD ? loaded_ : other_segments_).push_back(segment);
  make_disjoint(loaded_);
  find_code(Role::binary);
  std::call_once(symbols_read_, [&] { symbols_ = std::move(parts.symbols); });
  std::call_once(relocations_read_, [&] { relocations_ = std::move(parts.relocations); });
}

template <class Layout>
void ElfFile::read_headers(Role role) {
  const auto elf = parse_elf<Layout>(file_.bytes);
  const auto& header = elf.getHeader();
  const unsigned word_size = sizeof(typename Layout::uint);
  refuse_unlinked(header.e_type);
  arch_ = &arch_of_elf(header.e_machine, word_size);
  entry_ = header.e_entry;
  position_independent_ = header.e_type == ET_DYN;

  if (header.e_shoff != 0 && header.e_shnum != 0) {
    in_context("section headers", [&] {
      slice(file_.bytes, header.e_shoff, uint64_t{header.e_shnum} * sizeof(typename Layout::Shdr));
    });
  }
  const auto sections = value_or_fail(elf.sections());
  if (sections.size() > kMaxSections) fail("its sections pass the limit of {}", kMaxSections);
  const bool index_is_elsewhere = header.e_shstrndx == SHN_XINDEX && !sections.empty();
  const std::string_view names =
      sections.empty()
          ? ""
          : string_table(elf, index_is_elsewhere ? sections[0].sh_link : header.e_shstrndx);
  for (const auto& section : sections) {
    const bool stored = section.sh_type != SHT_NOBITS && section.sh_type != SHT_NULL;
    sections_.push_back({string_at(names, section.sh_name),
                         checked_range(section.sh_addr, section.sh_size, word_size),
                         stored ? slice(file_.bytes, section.sh_offset, section.sh_size) : Bytes(),
                         section.sh_type, section.sh_flags});
  }
  refuse_overlaps(file_.bytes, sections_, 2, "sections");
  find_code(role);
  if (role == Role::debug_file) return;

  if (header.e_phoff % word_size != 0) fail("damaged ELF file: misaligned program headers");
  for (const auto& segment : value_or_fail(elf.program_headers())) {
    if (segment.p_type == PT_GNU_RELRO) {
      relro_ = checked_range(segment.p_vaddr, segment.p_memsz, word_size);
    } else if (segment.p_filesz != 0 && segment.p_type != PT_NULL) {
      (segment.p_type == PT_LOAD ? loaded_ : other_segments_)
          .push_back({checked_range(segment.p_vaddr, segment.p_filesz, word_size),
                      slice(file_.bytes, segment.p_offset, segment.p_filesz), segment.p_type,
                      segment.p_flags});
    }
  }
  make_disjoint(loaded_);
  if (code_.empty()) {
    std::ranges::copy_if(loaded_, std::back_inserter(code_),
                         [](const Segment& each) { return (each.flags & PF_X) != 0; });
  }
  refuse_overlaps(file_.bytes, loaded_, 4, "segments");
  refuse_overlaps(file_.bytes, other_segments_, 4, "segments");
}

void ElfFile::find_code(Role role) {
  bool code_was_removed = false;
  for (const Section& section : sections_) {
    if ((section.flags & SHF_EXECINSTR) == 0 || (section.flags & SHF_ALLOC) == 0) continue;
    code_was_removed |= section.type == SHT_NOBITS && !section.range.empty();
    if (!section.bytes.empty()) code_.push_back({section.range, section.bytes, PT_LOAD, PF_X});
  }
  make_disjoint(code_);
  if (role == Role::binary && code_.empty() && code_was_removed) {
    throw NoCode(
        "is a separate debug file, without code or .eh_frame; pass the binary that it belongs "
        "to, and this file with --debug-file");
  }
}

Bytes ElfFile::note(std::string_view owner, uint32_t type) const {
  for (const Section& section : sections_) {
    if (section.type != SHT_NOTE) continue;
    if (const Bytes found = find_note(section.bytes, owner, type); !found.empty()) return found;
  }
  for (const Segment& segment : other_segments_) {
    if (segment.type != PT_NOTE) continue;
    if (const Bytes found = find_note(segment.bytes, owner, type); !found.empty()) return found;
  }
  return {};
}

const Segment* ElfFile::find_segment(uint32_t type) const {
  const auto found = std::ranges::find(other_segments_, type, &Segment::type);
  return found == other_segments_.end() ? nullptr : &*found;
}

const Section* ElfFile::find_section(std::string_view name) const {
  const auto found = std::ranges::find_if(
      sections_, [&](const Section& each) { return each.name == name && !each.bytes.empty(); });
  return found == sections_.end() ? nullptr : &*found;
}

File ElfFile::contents_of(const Section& section) const {
  if (!read_unloaded_) return decompressed(file_, section, arch_->word_size);
  if ((section.flags & SHF_ALLOC) == 0) return read_unloaded_(section);
  return {file_.path, section.bytes, file_.owner};
}

File decompressed(const File& file, const Section& section, unsigned word_size) {
  const bool gnu_style = section.name.starts_with(".zdebug");
  if ((section.flags & SHF_COMPRESSED) == 0 && !gnu_style) {
    return {file.path, section.bytes, file.owner};
  }
  const auto inflate = [&](uint64_t size, auto&& into) {
    if (size > std::min(kMaxDecompressedSize, kMaxExpansion * file.bytes.size())) {
      fail("{} would decompress to {} bytes; the limit is 1 GiB, or {} times the file's size",
           section.name, size, kMaxExpansion);
    }
    // Pages that the stream does not fill are never touched.
    const std::shared_ptr<uint8_t> buffer(static_cast<uint8_t*>(std::calloc(size + 1, 1)), free);
    if (!buffer) throw std::bad_alloc();
    if (llvm::Error error = into(buffer.get(), size)) {
      fail("cannot decompress {}: {}", section.name, toString(std::move(error)));
    }
    return File{file.path, {buffer.get(), size}, buffer};
  };
  if (gnu_style) {
    ByteReader reader(section.bytes, std::string_view("ZLIB").size());
    return inflate(std::byteswap(reader.u64()), [&](uint8_t* buffer, size_t size) {
      return inflate_zlib(reader.bytes(reader.remaining()), buffer, size);
    });
  }
  auto decompressor = value_or_fail(llvm::object::Decompressor::create(
      section.name, as_text(section.bytes), /*IsLE=*/true, word_size == 8));
  return inflate(decompressor.getDecompressedSize(), [&](uint8_t* buffer, size_t size) {
    if (ByteReader(section.bytes).u32() != ELFCOMPRESS_ZLIB)
      return decompressor.decompress({buffer, size});
    const size_t header_size = word_size == 8 ? sizeof(Elf64_Chdr) : sizeof(Elf32_Chdr);
    return inflate_zlib(section.bytes.subspan(header_size), buffer, size);
  });
}

bool ElfFile::is_program() const {
  if (!position_independent_ || find_segment(PT_INTERP) != nullptr) return true;
  // The dynamic linker has no interpreter, and needs no library. Nor does the vDSO, whose entry
  // point on i386 is a function, but that has a name and no data.
  const bool has_data =
      std::ranges::any_of(loaded_, [](const Segment& each) { return (each.flags & PF_W) != 0; });
  return !dynamic_value(DT_NEEDED) && (has_data || !dynamic_value(DT_SONAME));
}

Bytes ElfFile::bytes_at(Address address) const {
  const Segment* segment = find_containing(loaded_, address);
  return segment == nullptr ? Bytes() : segment->bytes.subspan(address - segment->range.begin);
}

bool ElfFile::is_read_only(Address address) const {
  const Segment* segment = find_containing(loaded_, address);
  return segment != nullptr &&
         ((segment->flags & PF_W) == 0 || (segment->flags & PF_X) != 0 || relro_.contains(address));
}

std::optional<uint64_t> ElfFile::dynamic_value(int64_t tag) const {
  const Segment* dynamic = find_segment(PT_DYNAMIC);
  if (dynamic == nullptr) return std::nullopt;
  for (ByteReader reader(dynamic->bytes); reader.remaining() >= size_t{2} * arch_->word_size;) {
    const uint64_t entry_tag = reader.sized(arch_->word_size);
    const uint64_t value = reader.sized(arch_->word_size);
    if (entry_tag == DT_NULL) break;
    if (std::cmp_equal(entry_tag, tag)) return value;
  }
  return std::nullopt;
}

}  // namespace unspool
