#include "compiler/compile.h"

#include "compiler/encode.h"
#include "emulator/repair.h"

namespace unspool {
namespace {

// Raise this with any change to the rows or the bytes that some input gives, so that stores stop
// serving the old ones.
constexpr uint64_t kCompilerRevision = 1;

}  // namespace

std::vector<uint8_t> identity_of(const ElfFile& elf) {
  if (const Bytes id = elf.build_id(); !id.empty()) return {id.begin(), id.end()};
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(elf.file().bytes.data(), elf.file().bytes.size()));
  return {std::begin(hash.digest), std::end(hash.digest)};
}

uint64_t recipe_for(const Binary& binary, const CompileOptions& options) {
  std::vector<uint64_t> facts{kCompilerRevision, binary.arch().elf_machine, options.all_registers,
                              options.repair};
  for (const auto& source : binary.sources()) {
    facts.push_back(hash_bytes(source->contents(), std::to_underlying(source->kind())));
    facts.push_back(source->entries().empty() ? 0 : source->entries().front().range.begin);
  }
  if (options.repair) {
    // Repair reads the code, and any symbol may lead it to more.
    facts.push_back(hash_bytes(binary.elf().file().bytes));
    facts.push_back(binary.symbols().size());
  }
  return hash_bytes(bytes_of(facts), hash_bytes(bytes_of(UNSPOOL_VERSION)));
}

Compiled compile_sources(const ElfFile& elf, std::span<const RowSource* const> sources,
                         RegisterSet tracked, uwt_header header) {
  const Arch& arch = elf.arch();
  header.machine = arch.elf_machine;
  header.word_size = arch.word_size;
  header.pc_mask = arch.code_address_mask;
  header.image_base = elf.image_base();
  header.tracked = tracked.bits();
  header.register_count = arch.general_count;
  for (const Register reg : arch.general()) header.dwarf_numbers[reg] = arch.registers[reg].dwarf;
  if (elf.build_id().empty()) header.flags |= UWT_ID_IS_CONTENT_HASH;

  const Pieces pieces(sources);
  if (header.functions == 0) header.functions = pieces.entry_count();
  Runs runs = collect_runs(elf, pieces, tracked);
  const auto repeats = std::ranges::unique(runs.damage, {}, &Damage::address);
  runs.damage.erase(repeats.begin(), repeats.end());
  for (const RowSource* source : sources) {
    runs.damage.insert(runs.damage.end(), source->damage().begin(), source->damage().end());
  }
  return {Sidecar(encode_sidecar(runs, header, identity_of(elf))), std::move(runs.damage)};
}

Compiled compile(const Binary& binary, const CompileOptions& options) {
  const Arch& arch = binary.arch();
  std::vector<const RowSource*> sources(binary.sources().begin(), binary.sources().end());
  uwt_header header{};
  header.recipe = recipe_for(binary, options);
  const Repairs repairs = options.repair ? repair(binary) : Repairs();
  if (repairs.functions > 0) {
    header.functions = Pieces(sources).entry_count() + repairs.new_functions;
    header.repaired_functions = repairs.functions;
    sources.insert(sources.begin(), repairs.rows.get());
  }
  const RegisterSet tracked =
      options.all_registers ? arch.callee_saved & arch.general() : arch.frame_pointers();
  return compile_sources(binary.elf(), sources, tracked, header);
}

}  // namespace unspool
