// Build attributes: what a linker records of the processor that the code was compiled for.
#include "formats/elf/attributes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ARMAttributeParser.h>
#include <llvm/Support/RISCVAttributeParser.h>

namespace unspool {
namespace {

constexpr uint32_t kRiscvAttributesSegment = 0x70000003;
constexpr size_t kMaxExtensions = 512;

// What came before any damage is kept.
void parse(llvm::ELFAttributeParser& parser, Bytes bytes) {
  if (bytes.empty()) return;
  llvm::consumeError(parser.parse({bytes.data(), bytes.size()}, llvm::endianness::little));
}

// From a string such as "rv64i2p1_m2p0_zve32x1p0", in which each name ends with its version.
std::vector<std::string> riscv_extensions(Bytes bytes) {
  llvm::RISCVAttributeParser parser;
  parse(parser, bytes);
  const llvm::StringRef all = parser.getAttributeString(llvm::RISCVAttrs::ARCH).value_or("");
  std::vector<std::string> names;
  for (llvm::StringRef name : llvm::drop_begin(llvm::split(all, '_'))) {
    constexpr llvm::StringRef kDigits = "0123456789";
    name = name.rtrim(kDigits);
    name.consume_back("p");
    if (names.size() < kMaxExtensions) names.push_back(name.rtrim(kDigits).str());
  }
  return names;
}

std::vector<std::string> arm_extensions(Bytes bytes) {
  llvm::ARMAttributeParser parser;
  parse(parser, bytes);
  const auto profile = parser.getAttributeValue(llvm::ARMBuildAttrs::CPU_arch_profile);
  if (profile != llvm::ARMBuildAttrs::MicroControllerProfile) return {};
  return {"mclass"};
}

}  // namespace

std::vector<std::string> read_extensions(const ElfFile& elf) {
  if (const Section* section = elf.find_section(".ARM.attributes"))
    return arm_extensions(section->bytes);
  if (const Section* section = elf.find_section(".riscv.attributes"))
    return riscv_extensions(section->bytes);
  // Without section headers. The bytes name their architecture, so another's give nothing.
  const Segment* segment = elf.find_segment(kRiscvAttributesSegment);
  return riscv_extensions(segment != nullptr ? segment->bytes : Bytes());
}

}  // namespace unspool
