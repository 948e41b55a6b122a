// Build attributes: what a linker records of the processor that the code was compiled for.
#include "formats/elf/attributes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ARMAttributeParser.h>
#include <llvm/Support/RISCVAttributeParser.h>

#include <set>

#include "base/text.h"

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
  std::set<std::string> names;
  const auto add = [&](const std::vector<std::string>& more) {
    if (names.size() < kMaxExtensions) names.insert(more.begin(), more.end());
  };
  // An archive has a section for each member, and nearly all are alike.
  std::set<std::string_view> seen;
  for (const Section& section : elf.sections()) {
    const bool is_arm = section.name == ".ARM.attributes";
    if ((is_arm || section.name == ".riscv.attributes") &&
        seen.insert(as_text(section.bytes)).second)
      add(is_arm ? arm_extensions(section.bytes) : riscv_extensions(section.bytes));
  }
  // Without section headers. The bytes name their architecture, so another's give nothing.
  const Segment* segment = elf.find_segment(kRiscvAttributesSegment);
  if (seen.empty() && segment != nullptr) add(riscv_extensions(segment->bytes));
  return {names.begin(), names.end()};
}

}  // namespace unspool
