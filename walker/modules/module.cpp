#include "walker/modules/module.h"

#include <filesystem>

#include "base/text.h"
#include "base/system.h"

namespace unspool {

namespace {

std::optional<Address> entry_start(const Binary& binary, Address address) {
  for (const RowSource* source : binary.sources()) {
    if (const Entry* entry = find_containing(source->entries(), address)) return entry->range.begin;
  }
  return std::nullopt;
}

// Assembly often gives no size. Such a symbol is taken to reach the next one, if that is near.
const Symbol* unsized_function_at(const Binary& binary, Address address, Address lowest) {
  constexpr uint64_t kReach = 1024;
  const std::vector<Symbol>& all = binary.symbols();
  auto next =
      std::ranges::upper_bound(all, address, {}, [](auto& each) { return each.range.begin; });
  const Segment* section = find_containing(binary.elf().code(), address);
  if (section == nullptr) return nullptr;
  const Address limit =
      std::max({lowest, section->range.begin, address - std::min(address, kReach)});
  for (const Symbol& symbol : std::ranges::subrange(all.begin(), next) | std::views::reverse) {
    if (symbol.range.begin < limit) break;
    if (symbol.kind == Symbol::Kind::mapping) continue;
    const Symbol* best = binary.function_at(symbol.range.begin);
    return best != nullptr && best->range.empty() ? best : nullptr;
  }
  return nullptr;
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

const SignalTrampoline* find_trampoline(const Arch& arch, Bytes code) {
  const auto found = std::ranges::find_if(arch.signal_trampolines, [&](const auto& trampoline) {
    return as_text(code).starts_with(trampoline.code);
  });
  return found == arch.signal_trampolines.end() ? nullptr : &*found;
}

Frame Site::frame(uint64_t pc, const Rule& rule) const {
  Frame frame{pc, &place};
  if (module->is_anonymous()) frame.kind = FrameKind::compiled;
  if (rule.exists() && rule.opcode->command == UWT_SIGNAL) frame.kind = FrameKind::signal;
  if (rule.is_repaired()) frame.method = Method::repaired;
  return frame;
}

Module::Module(std::string path, Finder finder, const TablePolicy& policy, const DebugSearch& debug)
    : path_(std::move(path)), finder_(std::move(finder)), policy_(&policy), debug_(&debug) {}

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
    auto opened = std::make_unique<Binary>(elf_->file(), *debug_);
    opened->symbols();
    binary_ = std::move(opened);
  } catch (const Error& error) {
    problem_ = error.what();
  }
  return binary_.get();
}

LazyTable* Module::table(const Arch& arch) {
  if (binary(arch) == nullptr) return nullptr;
  if (!table_) table_ = std::make_unique<LazyTable>(*binary_, *policy_);
  return table_.get();
}

Site& Module::site(const Arch& arch, uint64_t offset, bool after_call) {
  // DenseMap keeps the two highest keys for itself.
  Site*& known = site_index_[low_bits(offset, 62) * 2 + (after_call ? 1 : 0)];
  if (known != nullptr) return *known;
  Site& site = sites_.emplace_back(Site{{.module = path_}, this, offset - after_call});
  known = &site;
  if (is_anonymous()) name_from_perf_map(site);
  const auto address =
      binary(arch) == nullptr ? std::nullopt : address_of_offset(*elf_, offset - after_call);
  if (!address) return site;

  site.place.address = *address + after_call;
  site.code = elf_->bytes_at(*site.place.address);
  // No call precedes a signal trampoline, and not every one has a row for the byte before it.
  site.trampoline = find_trampoline(arch, site.code);
  site.row_address = site.trampoline != nullptr ? *site.place.address : *address;
  site.end_without_rule = ends_thread(arch, site.code) ? UWT_ROOT : UWT_NO_RULE;
  name_from_symbols(site);
  return site;
}

void Module::name_from_symbols(Site& site) {
  site.place.function_start = site.entry = entry_start(*binary_, site.row_address);
  site.symbol = binary_->function_at(site.row_address);
  if (site.symbol == nullptr)
    site.symbol =
        unsized_function_at(*binary_, site.row_address, site.place.function_start.value_or(0));
  if (site.symbol == nullptr) return;
  const auto [name, is_new] = demangled_.try_emplace(site.symbol);
  if (is_new) name->second = demangled(site.symbol->name.substr(0, site.symbol->name.find('@')));
  site.place.function = name->second;
  site.place.function_start = site.symbol->range.begin;
}

void Module::name_from_perf_map(Site& site) {
  std::error_code ignored;
  const std::string path = std::exchange(names_path_, {});
  try {
    if (std::filesystem::exists(path, ignored)) perf_map_.emplace(copy_of(map_file(path)));
  } catch (const Error& error) {
    problem_ = fmt::format("{}: {}", path, error.what());
  }
  if (const auto* function = perf_map_ ? perf_map_->find(site.row_address) : nullptr)
    site.place.function = function->name;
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
  std::erase(all, "");
  return all;
}

void Module::save() const {
  if (table_) table_->save();
}

}  // namespace unspool
