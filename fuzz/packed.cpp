#include "fuzz/packed.h"

#include <llvm/ADT/StringExtras.h>

namespace unspool::fuzz {
namespace {

constexpr std::string_view kSeparator = "PART";
constexpr uint8_t kFixedAddresses = 0x80;  // in the first byte
constexpr uint8_t kSymbol = 0x80;          // in a part's first byte, beside its st_info

const std::vector<SectionPlan>& section_kinds() {
  static const std::vector<SectionPlan> kinds{
      {".text", 0, "", SHF_ALLOC | SHF_EXECINSTR},
      {".plt", 0, "", SHF_ALLOC | SHF_EXECINSTR},
      {".rodata", 0, ""},
      {".data", 0, "", SHF_ALLOC | SHF_WRITE},
      {".eh_frame", 0, ""},
      {".eh_frame_hdr", 0, "", SHF_ALLOC, SHT_PROGBITS, PT_GNU_EH_FRAME},
      {".debug_frame", 0, "", 0},
      {".gcc_except_table", 0, ""},
      {".ARM.exidx", 0, "", SHF_ALLOC, SHT_ARM_EXIDX, PT_ARM_EXIDX},
      {".ARM.extab", 0, ""},
      {".gopclntab", 0, ""},
      {".llvm_stackmaps", 0, ""},
      {".sframe", 0, ""},
      {".debug_abbrev", 0, "", 0},
      {".debug_addr", 0, "", 0},
      {".debug_aranges", 0, "", 0},
      {".debug_info", 0, "", 0},
      {".debug_line", 0, "", 0},
      {".debug_line_str", 0, "", 0},
      {".debug_ranges", 0, "", 0},
      {".debug_rnglists", 0, "", 0},
      {".debug_str", 0, "", 0},
      {".debug_str_offsets", 0, "", 0}};
  return kinds;
}

uint8_t symbol_type(Symbol::Kind kind) {
  if (kind == Symbol::Kind::function) return STT_FUNC;
  return kind == Symbol::Kind::object ? STT_OBJECT : STT_NOTYPE;
}

}  // namespace

std::string pack(const ElfFile& elf, const std::vector<std::string_view>& names) {
  std::string packed =
      raw<uint8_t>((std::ranges::find(all_archs(), &elf.arch()) - all_archs().begin()) |
                   (elf.position_independent() ? 0 : kFixedAddresses));
  const auto add = [&](uint8_t kind, uint32_t address, std::string_view rest) {
    packed.append(kSeparator).append(raw(kind)).append(raw(address)).append(rest);
  };
  for (size_t kind = 0; kind < section_kinds().size(); ++kind) {
    const Section* section = elf.find_section(section_kinds()[kind].name);
    if (section != nullptr && std::ranges::count(names, section->name) > 0)
      add(kind, section->range.begin, as_text(elf.contents_of(*section).bytes));
  }
  if (std::ranges::count(names, ".symtab") == 0) return packed;
  for (const Symbol& symbol : elf.symbols()) {
    add(kSymbol | ELF64_ST_INFO(symbol.global, symbol_type(symbol.kind)),
        Arch::pointer_to(symbol.start()), raw<uint16_t>(symbol.range.size()).append(symbol.name));
  }
  return packed;
}

ElfPlan unpack_plan(Bytes packed) {
  const uint8_t first = ByteReader(packed).u8();
  ElfPlan plan{all_archs()[(first & ~kFixedAddresses) % all_archs().size()]};
  plan.position_independent = (first & kFixedAddresses) == 0;
  for (const llvm::StringRef part : llvm::split(as_text(packed.subspan(1)), kSeparator)) {
    if (part.size() < 7) continue;
    ByteReader reader(bytes_of(part));
    const uint8_t kind = reader.u8();
    // With the top bit set, an address is near the end of a 64-bit space.
    const Address address = reader.read<int32_t>();
    if (kind >= kSymbol) {
      plan.symbols.push_back(
          {part.substr(7).str(), address, reader.u16(), static_cast<uint8_t>(kind - kSymbol)});
    } else {
      plan.sections.push_back(section_kinds()[kind % section_kinds().size()]);
      plan.sections.back().address = address;
      plan.sections.back().contents = part.substr(5).str();
    }
  }
  return plan;
}

}  // namespace unspool::fuzz
