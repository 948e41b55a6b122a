#include "walker/modules/module.h"

namespace unspool {

namespace {

std::optional<Address> entry_start(const Binary& binary, Address address) {
  for (const RowSource* source : binary.sources()) {
    if (const Entry* entry = find_containing(source->entries(), address)) return entry->range.begin;
  }
  return std::nullopt;
}

std::optional<Address> address_of_offset(const ElfFile& elf, uint64_t offset) {
  for (const Segment& segment : elf.loaded_segments()) {
    const uint64_t within = offset - file_offset_of(elf, segment);
    if (within < segment.bytes.size()) return segment.range.begin + within;
  }
  return std::nullopt;
}

// Whether the code at a return address ends its thread.
bool ends_thread(const Arch& arch, Bytes code) {
  return std::ranges::any_of(
      arch.thread_exits, [&](std::string_view exit) { return as_text(code).starts_with(exit); });
}

}  // namespace

Frame Site::frame(uint64_t pc, const Rule& rule) {
  if (!has_source) module->add_source(*this);
  Frame frame{pc, &place};
  if (module->is_anonymous()) frame.kind = FrameKind::compiled;
  if (rule.exists() && rule.opcode->command == UWT_SIGNAL) frame.kind = FrameKind::signal;
  if (rule.is_repaired()) frame.method = Method::repaired;
  return frame;
}

bool Site::follows_call(const Arch& arch, std::optional<Mode> mode) {
  if (!place.address || trampoline != nullptr) return true;
  if (!mode)
    return std::ranges::any_of(arch.modes(), [&](Mode each) { return follows_call(arch, each); });
  std::optional<bool>& known = is_after_call[std::to_underlying(*mode)];
  if (!known) {
    known = (mode == Mode::standard && callee(arch) != 0) ||
            module->table(arch)->follows_call(Arch::pointer_to({*place.address, *mode}));
  }
  return *known;
}

Address Site::callee(const Arch& arch) {
  if (!called)
    called = place.address ? module->table(arch)->function_called_before(*place.address) : 0;
  return *called;
}

bool Site::is_in_entry_function(const Arch& arch) const {
  const std::optional<Address> start = entry ? module->binary(arch)->entry_point() : std::nullopt;
  return start && arch.code_address(*start).address == entry;
}

Module::Module(std::string path, Finder finder, const ModuleOptions& options)
    : path_(std::move(path)), finder_(std::move(finder)), options_(&options) {}

const ElfFile* Module::elf(const Arch& arch) {
  if (!elf_ && finder_ && std::ranges::count(tried_, &arch) == 0) {
    tried_.push_back(&arch);
    try {
      const FoundFile found = finder_(arch);
      elf_ = std::make_unique<ElfFile>(found.file);
      doubt_ = found.doubt;
      problem_.clear();
    } catch (const Error& error) {
      if (problem_.empty()) problem_ = error.what();
    }
  }
  return problem_.empty() && elf_ && &elf_->arch() == &arch ? elf_.get() : nullptr;
}

const Binary* Module::binary(const Arch& arch) {
  if (elf(arch) == nullptr) return nullptr;
  try {
    if (binary_) return binary_.get();
    auto opened =
        std::make_unique<Binary>(elf_->file(), options_->debug, Accept::linked, &lost_sources_);
    opened->symbols();
    binary_ = std::move(opened);
    symbolizer_ = std::make_unique<Symbolizer>(*binary_, options_->debug, options_->detail);
  } catch (const Error& error) {
    problem_ = error.what();
  }
  return binary_.get();
}

LazyTable* Module::table(const Arch& arch) {
  if (binary(arch) == nullptr) return nullptr;
  if (!table_) table_ = std::make_unique<LazyTable>(*binary_, options_->tables);
  return table_.get();
}

Site& Module::site(const Arch& arch, uint64_t offset, bool after_call, uint64_t time) {
  // DenseMap keeps the two highest keys for itself.
  constexpr unsigned kKeyBits = 62;
  Site*& known = site_index_[low_bits(offset, kKeyBits) * 2 + (after_call ? 1 : 0)];
  if (known != nullptr && (!jit_names_ || known->lifetime.contains(time))) return *known;
  Site& site = sites_.emplace_back(Site{{.module = path_}, this, offset, offset - after_call});
  known = &site;
  if (jit_names_) {
    const JitNames::Name name = jit_names_->find(site.row_address, time);
    site.place.function = name.text;
    site.lifetime = name.lifetime;
  } else if (binary(arch) != nullptr) {
    if (const auto address = address_of_offset(*elf_, offset - after_call))
      describe(site, *address + after_call, after_call);
  }
  return site;
}

void Module::describe(Site& site, Address address, bool after_call) {
  const Arch& arch = binary_->arch();
  const Bytes code = elf_->bytes_at(address);
  site.place.address = address;
  site.place.build_id = elf_->build_id();
  // No call precedes a signal trampoline, and not every one has a row for the byte before it.
  site.trampoline = arch.find_trampoline(code);
  site.row_address = after_call && site.trampoline == nullptr ? address - 1 : address;
  site.end_without_rule = ends_thread(arch, code) ? UWT_ROOT : UWT_NO_RULE;
  site.entry = entry_start(*binary_, site.row_address);
  if (const auto go = find_go_instruction(binary_->sources(), site.row_address))
    site.go = std::make_unique<GoInstruction>(*go);
  name(site);
}

void Module::name(Site& site) {
  Place& place = site.place;
  place.function_start = site.entry;
  if (const auto stub = table(binary_->arch())->code().stub_at(site.row_address)) {
    place.function = symbolizer_->name_of_stub(*stub->import);
    place.function_start = stub->start;
    return;
  }
  site.symbol = symbolizer_->symbol_at(site.row_address, site.entry);
  if (site.symbol != nullptr) {
    place.function = symbolizer_->name_of(*site.symbol);
    place.function_start = site.symbol->range.begin;
  }
}

void Module::add_source(Site& site) {
  site.has_source = true;
  if (site.place.address) symbolizer_->add_source(site.row_address, site.go.get(), site.place);
}

std::optional<Address> Module::find_symbol(const Arch& arch, std::string_view name) {
  if (const auto known = found_symbols_.find(name); known != found_symbols_.end())
    return known->second;
  std::optional<Address>& address = found_symbols_[std::string(name)];
  if (elf(arch) == nullptr) return address;
  // Searching the names is far quicker than reading the symbols, and rules out nearly every file.
  const auto mentions = [&](std::string_view table) {
    const Section* names = elf_->find_section(table);
    return names != nullptr &&
           memmem(names->bytes.data(), names->bytes.size(), name.data(), name.size()) != nullptr;
  };
  if ((!mentions(".dynstr") && !mentions(".strtab")) || binary(arch) == nullptr) return address;
  const std::vector<Symbol> found = binary_->find_symbols(name);
  if (!found.empty()) address = found[0].range.begin;
  return address;
}

uint64_t Module::undescribed_size(Address address) const {
  const Segment* code = binary_ ? find_containing(elf_->code(), address) : nullptr;
  if (code == nullptr) return 0;
  Range gap = code->range;
  for (const RowSource* source : binary_->sources()) {
    const auto next = first_ending_after(source->entries(), address);
    if (next != source->entries().end()) gap.end = std::min(gap.end, next->range.begin);
    if (next != source->entries().begin()) gap.begin = std::max(gap.begin, next[-1].range.end);
  }
  return gap.contains(address) ? gap.size() : 0;
}

std::vector<std::string> Module::problems() const {
  if (sites_.empty()) return {};
  std::vector<std::string> all{doubt_, table_ ? table_->problem() : problem_};
  if (jit_names_) all.push_back(jit_names_->problem());
  for (const std::string& loss : lost_sources_)
    all.push_back(loss + "; its stacks do without that table");
  std::erase(all, "");
  return all;
}

void Module::rest_if_idle() {
  if (table_) table_->rest_if_idle();
}

void Module::save() const {
  if (table_) table_->save();
}

}  // namespace unspool
