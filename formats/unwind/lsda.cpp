#include "formats/unwind/lsda.h"

#include "formats/unwind/dwarf_pointer.h"

namespace unspool {

std::vector<CallSite> read_call_sites(const ElfFile& elf, Address lsda, Range function) {
  using llvm::dwarf::DW_EH_PE_omit;
  const PointerDecoder pointers{elf, lsda, function.begin};
  ByteReader header(elf.bytes_at(lsda));
  const uint8_t base_encoding = header.u8();
  const Address base = base_encoding == DW_EH_PE_omit
                           ? function.begin
                           : pointers.read_pointer(header, base_encoding);
  if (header.u8() != DW_EH_PE_omit) header.uleb();  // the type table
  const uint8_t encoding = header.u8();

  std::vector<CallSite> sites;
  Address lowest = function.begin;
  // Many functions could share one endless table of empty sites.
  uint64_t room = 2 * function.size();
  for (ByteReader table(header.bytes(header.uleb())); !table.done() && room-- > 0;) {
    const Address begin = function.begin + pointers.read_number(table, encoding);
    const Range range{begin, begin + pointers.read_number(table, encoding)};
    const uint64_t pad = pointers.read_number(table, encoding);
    table.uleb();  // the action
    // With a section for each basic block, one table runs on into those of the next blocks.
    if (begin < lowest || range.end < begin || range.end > function.end) break;
    if (pad != 0 && !range.empty()) sites.push_back({range, base + pad});
    lowest = range.end;
  }
  return sites;
}

}  // namespace unspool
