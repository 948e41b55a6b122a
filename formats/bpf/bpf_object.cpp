#include "formats/bpf/bpf_object.h"

#include <llvm/DebugInfo/BTF/BTFParser.h>
#include <llvm/Object/ObjectFile.h>

#include "formats/bpf/btf.h"
#include "formats/bpf/imports.h"
#include "formats/bpf/libbpf.h"
#include "formats/elf/elf_file.h"
#include "formats/elf/elf_llvm.h"

namespace unspool {
namespace {

using Layout = llvm::object::ELF64LE;
using namespace llvm::ELF;

constexpr size_t kMaxInstructions = 1'000'000;

// A place in the object's code.
using Place = std::pair<uint32_t /*section*/, uint64_t /*byte offset*/>;

class Linker {
 public:
  Linker(Bytes bytes, const bpf_object* library, const btf* kernel_types, BpfObject& object)
      : elf_(parse_elf<Layout>(bytes)),
        sections_(value_or_fail(elf_.sections())),
        types_(bpf_object__btf(library)),
        kernel_types_(kernel_types),
        object_(object) {
    const auto* table =
        llvm::find_if(sections_, [](auto& each) { return each.sh_type == SHT_SYMTAB; });
    if (table == sections_.end()) fail("it has no symbol table");
    symbols_ = value_or_fail(elf_.symbols(table));
    strings_ = value_or_fail(elf_.getStringTableForSymtab(*table));
    for (const Layout::Sym& symbol : symbols_) {
      if (symbol.getType() == STT_FUNC) functions_[{symbol.st_shndx, symbol.st_value}] = &symbol;
    }
    for (const Layout::Shdr& section : sections_) {
      if (section.sh_type != SHT_REL) continue;
      for (const Layout::Rel& entry : value_or_fail(elf_.rels(section))) {
        relocations_[{section.sh_info, entry.r_offset}] = entry.getSymbol(false);
      }
    }
    container_ = value_or_fail(llvm::object::ObjectFile::createELFObjectFile({as_text(bytes), ""}));
    if (llvm::BTFParser::hasBTFSections(*container_)) {
      consumeError(notes_.parse(*container_, {.LoadLines = true, .LoadRelocs = true}));
    }
  }

  BpfProgram link(const bpf_program* source) {
    program_ = {bpf_program__name(source), bpf_program__type(source), {}, {}, {}, {}};
    starts_.clear();
    const auto own = std::ranges::find_if(
        functions_, [&](auto& each) { return name_of(*each.second) == program_.name; });
    if (own == functions_.end()) fail("program {} has no symbol", program_.name);
    append(own->first);
    program_.functions[0].global = false;
    return std::move(program_);
  }

 private:
  std::string name_of(const Layout::Sym& symbol) const {
    return value_or_fail(symbol.getName(strings_)).str();
  }

  const Layout::Shdr& section_at(uint32_t index) const {
    if (index >= sections_.size()) fail("a symbol is in section {}, which does not exist", index);
    return sections_[index];
  }

  Bytes contents_of(uint32_t section) const {
    return bytes_of(value_or_fail(elf_.getSectionContents(section_at(section))));
  }

  // Returns where the function starts. Like libbpf, puts each callee after all that came before it.
  uint32_t append(Place place) {
    constexpr size_t kMaxFunctions = 256;
    if (const auto known = starts_.find(place); known != starts_.end()) return known->second;
    const auto found = functions_.find(place);
    if (found == functions_.end()) fail("a call goes to no function");
    const Layout::Sym& symbol = *found->second;
    const uint32_t start = starts_[place] = program_.instructions.size();
    for (ByteReader code(slice(contents_of(place.first), place.second, symbol.st_size));
         !code.done();) {
      note_source({place.second + code.offset(), place.first});
      program_.instructions.push_back(code.read<bpf_insn>());
    }
    const uint32_t end = program_.instructions.size();
    if (start == end || end > kMaxInstructions || starts_.size() > kMaxFunctions) {
      fail("program {} is empty, or passes the kernel's limits on size", program_.name);
    }
    program_.functions.push_back({name_of(symbol), start, end, false, {}});
    describe_function(types_, symbol.getVisibility() == STV_HIDDEN, program_.functions.back());
    for (uint32_t i = start; i < end; ++i) {
      if (is_wide(program_.instructions[i]) && i + 1 == end) fail("an instruction is cut short");
      relocate(i, {place.first, place.second + (i - start) * sizeof(bpf_insn)});
    }
    return start;
  }

  void note_source(llvm::object::SectionedAddress address) {
    std::string line = program_.lines.empty() ? "" : program_.lines.back();
    if (const auto* info = notes_.findLineInfo(address); info != nullptr && info->getLine() != 0) {
      const llvm::StringRef path = notes_.findString(info->FileNameOff);
      line = fmt::format("{}:{}", path.substr(path.rfind('/') + 1).str(), info->getLine());
    }
    program_.lines.push_back(line);
    if (const auto* question = notes_.findFieldReloc(address)) {
      program_.imports[program_.instructions.size()] = import_answer(
          types_, kernel_types_,
          {question->RelocKind, question->TypeID, notes_.findString(question->OffsetNameOff)});
    }
  }

  void relocate(uint32_t index, Place place) {
    const bpf_insn insn = program_.instructions[index];
    const auto relocation = relocations_.find(place);
    if (relocation == relocations_.end()) {
      if (calls_function(insn))
        refer_to_function(index, {place.first, place.second + (insn.imm + 1LL) * 8});
      return;
    }
    if (relocation->second >= symbols_.size()) fail("a relocation names no symbol");
    const Layout::Sym& symbol = symbols_[relocation->second];
    if (symbol.isUndefined()) {
      refer_to_kernel(index, symbol);
    } else if (calls_function(insn)) {
      refer_to_function(index, {symbol.st_shndx, symbol.st_value + (insn.imm + 1LL) * 8});
    } else if (!is_wide(insn)) {
      fail("a relocation applies to an instruction that takes none");
    } else if ((section_at(symbol.st_shndx).sh_flags & SHF_EXECINSTR) != 0) {
      refer_to_function(index, {symbol.st_shndx, symbol.st_value + insn.imm});
      program_.instructions[index].src_reg = BPF_PSEUDO_FUNC;
    } else {
      refer_to_data(&program_.instructions[index], symbol);
    }
  }

  void refer_to_kernel(uint32_t index, const Layout::Sym& symbol) {
    bpf_insn& insn = program_.instructions[index];
    if (calls_function(insn)) {
      insn.src_reg = BPF_PSEUDO_KFUNC_CALL;
      program_.imports[index] = import_function(types_, name_of(symbol));
    } else {
      program_.imports[index] =
          import_symbol(types_, kernel_types_, name_of(symbol), symbol.getBinding() == STB_WEAK);
    }
  }

  void refer_to_function(uint32_t index, Place callee) {
    const uint32_t start = append(callee);
    program_.instructions[index].imm = static_cast<int32_t>(start - index - 1);
  }

  void refer_to_data(bpf_insn* insn, const Layout::Sym& symbol) {
    const Layout::Shdr& section = section_at(symbol.st_shndx);
    const std::string name = value_or_fail(elf_.getSectionName(section)).str();
    if (name == ".maps") {
      insn->src_reg = BPF_PSEUDO_MAP_IDX;
      insn->imm = static_cast<int32_t>(object_.map_index(name_of(symbol)));
      return;
    }
    if (std::ranges::count(object_.maps, name, &BpfMap::name) == 0) {
      const Bytes value = section.sh_type == SHT_NOBITS ? Bytes() : contents_of(symbol.st_shndx);
      object_.maps.push_back({name,
                              BPF_MAP_TYPE_ARRAY,
                              4,
                              static_cast<uint32_t>(section.sh_size),
                              1,
                              {value.begin(), value.end()},
                              name.starts_with(".rodata")});
    }
    insn[0].src_reg = BPF_PSEUDO_MAP_IDX_VALUE;
    insn[1].imm = static_cast<int32_t>(symbol.st_value + insn[0].imm);
    insn[0].imm = static_cast<int32_t>(object_.map_index(name));
  }

  llvm::object::ELFFile<Layout> elf_;
  std::unique_ptr<llvm::object::ObjectFile> container_;  // the same, as `notes_` wants it
  llvm::ArrayRef<Layout::Shdr> sections_;
  llvm::ArrayRef<Layout::Sym> symbols_;
  llvm::StringRef strings_;
  std::map<Place, const Layout::Sym*> functions_;
  std::map<Place, uint32_t> relocations_;
  llvm::BTFParser notes_;
  const btf* types_;
  const btf* kernel_types_;
  BpfObject& object_;

  BpfProgram program_{};
  std::map<Place, uint32_t> starts_;
};

// Some loaders accept a program that is a static function, but libbpf does not.
std::vector<uint8_t> with_global_programs(Bytes bytes) {
  std::vector<uint8_t> copy(bytes.begin(), bytes.end());
  const auto elf = parse_elf<Layout>(copy);
  for (const Layout::Shdr& table : value_or_fail(elf.sections())) {
    if (table.sh_type != SHT_SYMTAB) continue;
    for (const Layout::Sym& symbol : value_or_fail(elf.symbols(&table))) {
      if (symbol.getType() != STT_FUNC || symbol.getBinding() != STB_LOCAL) continue;
      const Layout::Shdr* section = value_or_fail(elf.getSection(symbol.st_shndx));
      if (value_or_fail(elf.getSectionName(*section)) == ".text") continue;
      const_cast<Layout::Sym&>(symbol).setBinding(STB_GLOBAL);
    }
  }
  return copy;
}

// What libbpf takes on trust.
void validate(Bytes bytes) {
  const auto elf = parse_elf<Layout>(bytes);
  read_btf_section(bytes);
  for (const Layout::Shdr& section : value_or_fail(elf.sections())) {
    if (section.sh_type != SHT_SYMTAB) continue;
    for (const Layout::Sym& symbol : value_or_fail(elf.symbols(&section))) {
      if (symbol.getType() == STT_FUNC && symbol.st_size > bytes.size())
        fail("damaged ELF file: a function is larger than the file");
    }
  }
}

BpfMap describe_map(const bpf_map* map) {
  return {bpf_map__name(map), bpf_map__type(map), bpf_map__key_size(map), bpf_map__value_size(map),
          bpf_map__max_entries(map)};
}

}  // namespace

const BpfFunction& BpfProgram::function_at(uint32_t index) const {
  return std::ranges::upper_bound(functions, index, {}, &BpfFunction::start)[-1];
}

const BpfImport* BpfProgram::import_at(uint32_t index) const {
  const auto found = imports.find(index);
  return found == imports.end() ? nullptr : &found->second;
}

uint32_t BpfObject::map_index(std::string_view name) const {
  const auto found = std::ranges::find(maps, name, &BpfMap::name);
  if (found == maps.end()) fail("no map is named {}", name);
  return found - maps.begin();
}

const BpfProgram& BpfObject::program(std::string_view name) const {
  const auto found = std::ranges::find(programs, name, &BpfProgram::name);
  if (found == programs.end()) fail("no program is named {}", name);
  return *found;
}

BpfObject read_bpf_object(const File& file, const btf* kernel_types) {
  if (!has_elf_magic(file.bytes) || parse_elf<Layout>(file.bytes).getHeader().e_machine != EM_BPF) {
    fail("not an eBPF object; build one with clang --target=bpf -O2 -g -c");
  }
  validate(file.bytes);
  const auto copy = std::make_shared<std::vector<uint8_t>>(with_global_programs(file.bytes));
  BpfObject object{{file.path, *copy, copy}, {}, {}};
  const LibbpfObject library = open_with_libbpf(object.file.bytes);
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, library.get()) {
    if (bpf_map__is_internal(map)) continue;
    object.maps.push_back(describe_map(map));
    const uint32_t type = object.maps.back().type;
    if (type != BPF_MAP_TYPE_ARRAY_OF_MAPS && type != BPF_MAP_TYPE_HASH_OF_MAPS) continue;
    // The loader may supply the template. Only the stack slot that a key starts in then counts.
    const bpf_map* inner = bpf_map__inner_map(map);
    object.maps.back().inner = object.maps.size();
    object.maps.push_back(inner != nullptr ? describe_map(inner)
                                           : BpfMap{"", BPF_MAP_TYPE_UNSPEC, 1, 1, 1});
  }
  Linker linker(file.bytes, library.get(), kernel_types, object);
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, library.get())
      object.programs.push_back(linker.link(program));
  if (object.programs.empty()) fail("the object has no program");
  return object;
}

}  // namespace unspool
