// Rows from Go's table of functions. For each instruction it gives one number, the depth: how far
// SP is below its value on entry. The rest of a row follows from how Go lays out every frame.
#include "formats/unwind/gopclntab.h"

#include <elf.h>

#include "arch/go_frames.h"
#include "formats/unwind/row_limit.h"

namespace unspool {
namespace {

constexpr uint32_t kMagicGo118 = 0xfffffff0;
constexpr uint32_t kMagicGo120 = 0xfffffff1;
constexpr uint32_t kGoBuildIdNote = 4;
constexpr uint8_t kTopFrameFlag = 1, kWritesSpFlag = 2;

// Word indices into the table's header, after its first 8 bytes, and into runtime.moduledata.
constexpr unsigned kFunctionCountWord = 0, kNamesWord = 3, kUnitsWord = 4, kFilesWord = 5,
                   kPcTablesWord = 6, kFunctionsWord = 7;
constexpr unsigned kModuleNamesWord = 1, kModuleTextWord = 22;

// Byte offsets into runtime._func.
constexpr unsigned kNameField = 4, kSpTableField = 16, kFileTableField = 20, kLineTableField = 24;
constexpr unsigned kUnitField = 32, kFlagsFieldGo118 = 37, kFlagsFieldGo120 = 41;

struct Table {
  Address address;
  Bytes bytes;
  unsigned word_size;

  uint32_t magic() const { return ByteReader(bytes).u32(); }
  unsigned pc_quantum() const { return bytes[6]; }
  uint64_t word(unsigned index) const {
    return ByteReader(bytes, 8 + index * word_size).sized(word_size);
  }
};

bool looks_like_header(const Table& table) {
  const Bytes bytes = table.bytes;
  return bytes.size() > 8 + (kFunctionsWord + 1) * table.word_size &&
         (table.magic() == kMagicGo118 || table.magic() == kMagicGo120) && bytes[4] == 0 &&
         bytes[5] == 0 && std::has_single_bit(bytes[6]) && bytes[6] <= 4 &&
         bytes[7] == table.word_size && table.word(kFunctionsWord) < bytes.size();
}

// The module data points at the table and at its names, and says where Go's code starts. The
// table's own copy of that address is not filled in by every release or linker.
std::optional<Address> find_text_start(const ElfFile& elf, const Table& table) {
  const auto text_if_module = [&](Address place) -> std::optional<Address> {
    const auto names = elf.pointer_at(place + kModuleNamesWord * table.word_size);
    if (names != table.address + table.word(kNamesWord)) return std::nullopt;
    return elf.pointer_at(place + kModuleTextWord * table.word_size);
  };
  for (const Relocation& relocation : elf.relocations()) {
    if (relocation.target != table.address) continue;
    if (const auto text = text_if_module(relocation.place)) return text;
  }
  for (const Segment& segment : elf.loaded_segments()) {
    if ((segment.flags & PF_W) == 0) continue;
    for (ByteReader reader(segment.bytes, std::min(-segment.range.begin % 8, segment.range.size()));
         reader.remaining() >= table.word_size;) {
      const Address place = segment.range.begin + reader.offset();
      if (reader.sized(table.word_size) != table.address) continue;
      if (const auto text = text_if_module(place)) return text;
    }
  }
  return std::nullopt;
}

class Gopclntab final : public RowSource {
 public:
  Gopclntab(const ElfFile& elf, const Table& table, Address text)
      : RowSource(Source::gopclntab),
        elf_(elf),
        arch_(elf.arch()),
        frames_(go_frames_of(arch_)),
        table_(table) {
    contents_ = table.bytes;
    const uint64_t functions = table.word(kFunctionsWord);
    ByteReader index(table.bytes, functions);
    for (uint64_t i = table.word(kFunctionCountWord); i > 0; --i) {
      const Address begin = text + index.u32();
      const uint64_t offset = functions + index.u32();
      const Range room{begin, text + ByteReader(index).u32()};
      const Segment* code = find_containing(elf.code(), begin);
      if (code == nullptr || (!functions_.empty() && begin < functions_.back().range.end)) continue;
      Entry entry{room.clipped_to(code->range), offset};
      // The index counts the padding after a function; its stack-pointer table does not.
      Address end = begin;
      for_each_value(entry, kSpTableField,
                     [&](Range range, int64_t /*depth*/) { end = range.end; });
      entry.range.end = end;
      if (entry.range.empty()) continue;
      functions_.push_back(entry);
      // The depths of assembly that switches stacks are wrong, from a point that no table gives.
      if (!has_flag(entry, kWritesSpFlag) || is_outermost(entry)) entries_.push_back(entry);
    }
  }

  void read_rows(const Entry& entry, RowSink sink) const override {
    const Address start = entry.range.begin;
    if (auto trampoline = arch_.signal_trampoline_row(start, elf_.bytes_at(start))) {
      trampoline->row.source = Source::gopclntab;
      return sink(entry.range, trampoline->row);
    }
    const Row first = first_row_of(entry);
    RowLimit limit;
    int64_t frame_size = 0;
    for_each_value(entry, kSpTableField, [&](Range range, int64_t depth) {
      limit.count_row();
      Row row = first;
      // A function with a frame changes the frame pointer at an instruction that no table gives,
      // and may set it back only after the frame is gone.
      if (depth != 0 || frame_size != 0) row.set(kFp, Location::undefined());
      if (depth == 0) return describe_frameless(range, row, sink);
      row.cfa = Location::value(kSp, first.cfa.offset + depth);
      // Go saves the link register at the bottom of a frame. Assembly may then move SP further.
      if (frame_size == 0) frame_size = depth;
      if (arch_.link_register && !row.outermost()) row.ra = Location::memory(kCfa, -frame_size);
      sink(range, row);
    });
  }

  bool follows_c_abi() const override { return false; }

  // Also those that have no rows.
  const std::vector<Entry>& functions() const { return functions_; }

  // Empty if the table is damaged.
  std::string_view name_of(const Entry& entry) const try {
    return string_at(kNamesWord, field_of(entry, kNameField));
  } catch (const Error&) {
    return "";
  }

  GoInstruction describe(const Entry& entry, Address address) const {
    const auto value = [&](unsigned field) {
      int64_t found = -1;
      for_each_value(entry, field, [&](Range range, int64_t each) {
        if (range.contains(address)) found = each;
      });
      return found;
    };
    GoInstruction instruction{
        name_of(entry), has_flag(entry, kWritesSpFlag), value(kSpTableField), {}, 0};
    const int64_t file = value(kFileTableField);
    const int64_t line = value(kLineTableField);
    if (file < 0 || line <= 0) return instruction;
    // A file's number counts from the first of its compile unit.
    const uint64_t index = field_of(entry, kUnitField) + file;
    ByteReader files(table_.bytes, table_.word(kUnitsWord) + index * sizeof(uint32_t));
    instruction.file = string_at(kFilesWord, files.u32());
    instruction.line = line;
    return instruction;
  }

 private:
  uint32_t field_of(const Entry& entry, unsigned field) const {
    return ByteReader(table_.bytes, entry.offset + field).u32();
  }

  std::string_view string_at(unsigned list_word, uint32_t offset) const {
    constexpr size_t kLongestName = 1 << 12;
    ByteReader list(table_.bytes, table_.word(list_word) + offset);
    const std::string_view text = as_text(list.bytes(std::min(list.remaining(), kLongestName)));
    return text.substr(0, text.find('\0'));
  }

  bool has_flag(const Entry& entry, uint8_t flag) const {
    const unsigned field = table_.magic() == kMagicGo118 ? kFlagsFieldGo118 : kFlagsFieldGo120;
    return (ByteReader(table_.bytes, entry.offset + field).u8() & flag) != 0;
  }

  // The signal handler has the flag, though it returns to the kernel's frame.
  bool is_outermost(const Entry& entry) const {
    if (entry.range.begin == elf_.entry() && elf_.is_program()) return true;
    return has_flag(entry, kTopFrameFlag) && !name_of(entry).starts_with("runtime.sigtramp");
  }

  // The functions that Go's signal handler makes an interrupted instruction seem to have called.
  bool is_injected(const Entry& entry) const {
    const std::string_view name = name_of(entry);
    return name == "runtime.sigpanic" || name == "runtime.asyncPreempt";
  }

  Row first_row_of(const Entry& entry) const {
    Row row = arch_.entry_row();
    row.source = Source::gopclntab;
    for (const Register reg : arch_.callee_saved) {
      if (reg != kFp || !frames_.has_frame_pointer) row.set(reg, Location::undefined());
    }
    if (is_outermost(entry)) row.ra = Location::undefined();
    if (arch_.link_register && is_injected(entry)) {
      row.signal_frame = true;
      row.set(kSp, Location::value(kCfa, frames_.injected_bytes));
      row.set(*arch_.link_register, Location::memory(kCfa, 0));
    }
    return row;
  }

  // The call that grows the stack is made here, with the return address in another register.
  void describe_frameless(Range range, const Row& row, RowSink sink) const {
    const size_t size = frames_.copies_link.size();
    const std::string_view code = as_text(elf_.bytes_at(range.begin)).substr(0, range.size());
    const size_t copy = size == 0 ? std::string_view::npos : code.rfind(frames_.copies_link);
    if (copy == std::string_view::npos || copy % size != 0 || code.size() - copy < 2 * size ||
        row.outermost())
      return sink(range, row);

    const Range call{range.begin + copy + size, range.begin + copy + 2 * size};
    Row calling = row;
    calling.ra = Location::value(arch_.find_register(frames_.holder).value());
    sink({range.begin, call.begin}, row);
    sink(call, calling);
    if (call.end < range.end) sink({call.end, range.end}, row);
  }

  // A table is pairs of varints: a zigzag change of the value, and how long the value lasts.
  // A value below zero ends it. For a depth, the return address has then left the stack.
  void for_each_value(const Entry& entry, unsigned field,
                      FunctionRef<void(Range, int64_t)> visit) const {
    const uint32_t offset = field_of(entry, field);
    if (offset == 0) return;
    ByteReader reader(table_.bytes, table_.word(kPcTablesWord) + offset);
    int64_t value = -1;
    for (Address pc = entry.range.begin; pc < entry.range.end;) {
      const uint32_t change = reader.uleb();
      if (change == 0 && pc != entry.range.begin) return;
      value += static_cast<int32_t>((change >> 1) ^ -(change & 1));
      const uint64_t length = low_bits(reader.uleb(), 32) * table_.pc_quantum();
      if (length == 0 || value < 0) return;
      const Address begin = std::exchange(pc, pc + std::min(length, entry.range.end - pc));
      visit({begin, pc}, value);
    }
  }

  const ElfFile& elf_;
  const Arch& arch_;
  GoFrames frames_;
  Table table_;
  std::vector<Entry> functions_;
};

std::unique_ptr<RowSource> read_table_at(const ElfFile& elf, Address address, Bytes bytes) {
  const Table table{address, bytes, elf.arch().word_size};
  if (!looks_like_header(table)) return nullptr;
  const std::optional<Address> text = find_text_start(elf, table);
  if (!text) return nullptr;
  return in_context("corrupt .gopclntab",
                    [&] { return std::make_unique<Gopclntab>(elf, table, *text); });
}

}  // namespace

std::vector<Symbol> go_function_symbols(const RowSource& table) {
  std::vector<Symbol> symbols;
  const auto& go = dynamic_cast<const Gopclntab&>(table);
  for (const Entry& entry : go.functions()) {
    const std::string_view name = go.name_of(entry);
    if (!name.empty()) symbols.push_back({entry.range, name, Symbol::Kind::function, true});
  }
  return symbols;
}

std::optional<GoInstruction> find_go_instruction(std::span<const RowSource* const> sources,
                                                 Address address) try {
  for (const RowSource* source : sources) {
    const auto* table = dynamic_cast<const Gopclntab*>(source);
    const Entry* entry = table == nullptr ? nullptr : find_containing(table->functions(), address);
    if (entry != nullptr) return table->describe(*entry, address);
  }
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

Range go_text(const RowSource& source) {
  if (source.entries().empty()) return {};
  return {source.entries().front().range.begin, source.entries().back().range.end};
}

std::unique_ptr<RowSource> read_gopclntab(const ElfFile& elf) {
  for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab"}) {
    if (const Section* section = elf.find_section(name)) {
      return read_table_at(elf, section->range.begin, section->bytes);
    }
  }
  if (elf.note("Go", kGoBuildIdNote).empty() && elf.find_section(".go.buildinfo") == nullptr) {
    return nullptr;
  }
  // An external linker merges the table into other data, where only its header shows.
  using namespace std::string_view_literals;
  constexpr auto kHeaderAfterFirstByte = "\xff\xff\xff\0\0"sv;
  unsigned tries_left = 16;
  for (const Segment& segment : elf.loaded_segments()) {
    const std::string_view text = as_text(segment.bytes);
    for (size_t at = 0;
         (at = text.find(kHeaderAfterFirstByte, at + 1)) != std::string_view::npos;) {
      const Table table{segment.range.begin + at - 1, segment.bytes.subspan(at - 1),
                        elf.arch().word_size};
      if (!looks_like_header(table)) continue;
      if (auto source = read_table_at(elf, table.address, table.bytes)) return source;
      if (--tries_left == 0) return nullptr;
    }
  }
  return nullptr;
}

}  // namespace unspool
