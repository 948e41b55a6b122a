#include "formats/elf/source_lines.h"

#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Support/MemoryBuffer.h>

namespace unspool {

struct SourceLines::Tables {
  std::vector<File> contents;
  llvm::StringMap<std::unique_ptr<llvm::MemoryBuffer>> sections;
  std::unique_ptr<llvm::DWARFContext> context;
};

SourceLines::SourceLines(const Binary& binary) {
  for (const ElfFile* file : {binary.debug_file(), &binary.elf()}) {
    if (file != nullptr && file->find_section(".debug_line") != nullptr) holder_ = file;
  }
}

SourceLines::~SourceLines() = default;

std::optional<SourceLine> SourceLines::at(Address address) {
  if (holder_ == nullptr) return std::nullopt;
  if (!tables_) {
    // Only these sections are decompressed; the others can be several times as large.
    tables_ = std::make_unique<Tables>();
    for (const std::string name : {"abbrev", "addr", "aranges", "info", "line", "line_str",
                                   "ranges", "rnglists", "str", "str_offsets"}) {
      const Section* section = holder_->find_section(".debug_" + name);
      try {
        if (section == nullptr) continue;
        const Bytes bytes = tables_->contents.emplace_back(holder_->contents_of(*section)).bytes;
        tables_->sections["debug_" + name] =
            llvm::MemoryBuffer::getMemBuffer(as_text(bytes), "", false);
      } catch (const Error&) {
        continue;
      }
    }
    tables_->context =
        llvm::DWARFContext::create(tables_->sections, holder_->arch().word_size,
                                   /*isLittleEndian=*/true, llvm::consumeError, llvm::consumeError);
  }
  const llvm::DILineInfo info = tables_->context->getLineInfoForAddress(
      {address, llvm::object::SectionedAddress::UndefSection},
      {llvm::DILineInfoSpecifier::FileLineInfoKind::AbsoluteFilePath, llvm::DINameKind::None});
  if (info.Line == 0) return std::nullopt;
  return SourceLine{info.FileName, info.Line};
}

}  // namespace unspool
