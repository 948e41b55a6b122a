// A table is made in three steps. The sources of rows, with repairs first, are merged so that each
// address has one entry (entry_map.h). Their rows are lowered to opcodes and cut into runs
// (runs.h). The runs are packed into pages, the common ones as patterns (encode.h).
#include "compiler/compile.h"

#include "compiler/encode.h"
#include "compiler/revision.h"
#include "compiler/safepoint_table.h"
#include "emulator/repair/repair.h"

namespace unspool {
namespace {

void describe_in(uwt_header& header, const Program& program, RegisterSet tracked) {
  const Arch& arch = program.arch();
  header.machine = arch.elf_machine;
  header.word_size = arch.word_size;
  header.pc_mask = arch.code_address_mask;
  header.image_base = program.image_base();
  header.tracked = tracked.bits();
  header.register_count = arch.general_count;
  for (const Register reg : arch.general()) header.dwarf_numbers[reg] = arch.registers[reg].dwarf;
  if (program.build_id().empty()) header.flags |= UWT_ID_IS_CONTENT_HASH;
}

Compiled compile_with(const Program& program, std::span<const RowSource* const> sources,
                      RegisterSet tracked, uwt_header header, Sections sections, Range scope) {
  describe_in(header, program, tracked);
  const EntryMap extents(sources);
  if (header.functions == 0) header.functions = extents.entry_count();
  Runs runs = collect_runs(program, extents, tracked, scope);
  const auto repeats = std::ranges::unique(runs.damage, {}, &Damage::address);
  runs.damage.erase(repeats.begin(), repeats.end());
  for (const RowSource* source : sources) {
    runs.damage.insert(runs.damage.end(), source->damage().begin(), source->damage().end());
  }
  const std::vector<uint8_t> identity =
      scope == kEveryAddress ? identity_of(program) : std::vector<uint8_t>();
  sections[UWT_BUILD_ID] = identity;
  return {Sidecar(encode_sidecar(runs, header, sections)), std::move(runs.damage)};
}

// Any frame may spill a root that a caller keeps in a register, though that caller is in another
// module. So a module with safepoints tracks every register that can hold one.
RegisterSet registers_for_roots(const Arch& arch, const StackMap& map) {
  RegisterSet registers;
  std::vector<bool> seen(map.root_sets.size());
  for (const MapRecord& record : map.records) {
    if (record.is_statepoint) registers |= arch.callee_saved;
    if (record.keeps_c_registers() || seen[record.roots]) continue;
    seen[record.roots] = true;
    for (const MapRoot& root : map.root_sets[record.roots]) {
      for (const MapValue& value : {root.base, root.derived}) {
        if (value.kind == MapValue::Kind::in_register)
          registers.insert(arch.from_dwarf(value.dwarf).value_or(kSp));
      }
    }
  }
  return (registers & arch.general()) - RegisterSet::of(kSp);
}

RegisterSet registers_asked_for(const Arch& arch, const CompileOptions& options) {
  return options.all_registers ? arch.callee_saved & arch.general() : arch.frame_pointers();
}

}  // namespace

RegisterSet tracked_in(const Program& program, const CompileOptions& options) try {
  return registers_asked_for(program.arch(), options) |
         registers_for_roots(program.arch(), read_stack_map(program));
} catch (const Error&) {
  return registers_asked_for(program.arch(), options);
}

Sidecar compile_opcode(const Program& program, RegisterSet tracked, const Lowered& opcode) {
  uwt_header header{};
  describe_in(header, program, tracked);
  Runs runs;
  const uint32_t none = runs.opcodes.intern(Lowered{}.words());
  const std::array<uint32_t, 3> run{0b11, runs.opcodes.intern(opcode.words()), none};
  runs.chunks = {{{0, runs.runs.intern(run)}}};
  runs.uses = {1};
  return Sidecar(encode_sidecar(runs, header, {}));
}

std::vector<uint8_t> identity_of(const Program& program) {
  if (const Bytes id = program.build_id(); !id.empty()) return {id.begin(), id.end()};
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash,
                           XXH3_128bits(program.file().bytes.data(), program.file().bytes.size()));
  return {std::begin(hash.digest), std::end(hash.digest)};
}

uint64_t recipe_for(const Program& program, const CompileOptions& options) {
  std::vector<uint64_t> facts{compiler_revision(), program.arch().elf_machine,
                              options.all_registers, options.repair};
  for (const auto& source : program.sources()) {
    facts.push_back(hash_bytes(source->contents(), std::to_underlying(source->kind())));
    facts.push_back(source->entries().empty() ? 0 : source->entries().front().range.begin);
  }
  for (const Segment& section : program.stack_map_sections())
    facts.push_back(hash_bytes(section.bytes));
  if (options.repair) {
    // Repair reads the code, and any symbol may lead it to more.
    facts.push_back(hash_bytes(program.file().bytes));
    facts.push_back(program.symbols().size());
  }
  return hash_bytes(bytes_of(facts), hash_bytes(bytes_of(UNSPOOL_VERSION)));
}

Compiled compile_sources(const Program& program, std::span<const RowSource* const> sources,
                         RegisterSet tracked, uwt_header header) {
  return compile_with(program, sources, tracked, header, {}, kEveryAddress);
}

Compiled compile(const Program& program, const CompileOptions& options) {
  const Arch& arch = program.arch();
  std::vector<const RowSource*> sources(program.sources().begin(), program.sources().end());
  uwt_header header{};
  const bool is_whole = options.scope == kEveryAddress;
  if (is_whole) header.recipe = recipe_for(program, options);
  const Repairs repairs = options.repair ? repair(program) : Repairs();
  if (repairs.functions > 0) {
    header.functions = EntryMap(sources).entry_count() + repairs.new_functions;
    header.repaired_functions = repairs.functions;
    sources.insert(sources.begin(), repairs.rows.get());
  }
  RegisterSet tracked = registers_asked_for(arch, options);
  SafepointSections safepoints;
  std::optional<Damage> damage;
  try {
    const StackMap map = read_stack_map(program);
    tracked |= registers_for_roots(arch, map);
    if (is_whole) safepoints = encode_safepoints(arch, map);
  } catch (const Error& error) {
    header.flags |= UWT_STACK_MAP_DAMAGED;
    damage = {0, fmt::format("{}; the table has no safepoints", error.what())};
  }
  Sections sections;
  std::ranges::copy(safepoints, sections.begin());
  Compiled compiled = compile_with(program, sources, tracked, header, sections, options.scope);
  if (damage) compiled.damage.insert(compiled.damage.begin(), *damage);
  return compiled;
}

}  // namespace unspool
