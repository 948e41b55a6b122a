// The readers of formats/unwind are compiled into this library as they are, against the headers in
// stand_ins/. They hold nothing that needs destroying, so where they would throw, they jump.
#include "self/rules.h"

#include <csetjmp>

#include "formats/unwind/cfi_parser.h"
#include "formats/unwind/exidx_program.h"

namespace unspool {
namespace {

// A signal handler that walks may interrupt a walk, and puts this back before it returns.
[[gnu::tls_model("initial-exec")]] constinit thread_local jmp_buf* way_out = nullptr;

// NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): to throw would allocate
[[noreturn]] void stop_reading() { _longjmp(*way_out, 1); }

}  // namespace

void throw_error(fmt::string_view /*format*/, fmt::format_args /*args*/) { stop_reading(); }

namespace self {
namespace {

constexpr ElfFile kLoaded;
constexpr size_t kItemSize = 8;  // in either kind of index

// Addresses here are the process's.
class TableReader {
 public:
  TableReader(const Module& module, uintptr_t address, RegisterSet tracked, Lowered& rule)
      : image_(module.build->image),
        bias_(module.bias),
        address_(address),
        tracked_(tracked),
        rule_(rule) {}

  [[gnu::noinline]] void read() {
    jmp_buf here;
    jmp_buf* const outer = std::exchange(way_out, &here);
    rule_ = Lowered::unsupported(Unsupported::corrupt_entry, Source::eh_frame);
    if (_setjmp(here) == 0) {  // NOLINT(modernize-avoid-setjmp-longjmp)
      kThisArch.throws_by_exidx ? read_exidx() : read_eh_frame();
      rule_.opcode = {};
    }
    way_out = outer;
  }

 private:
  [[noreturn]] void take(const Row& row) {
    lower(kThisArch, tracked_, row, rule_);
    stop_reading();
  }

  // Up to `size` bytes: fewer at the end of a segment.
  Bytes bytes_at(uintptr_t address, uint64_t size, Window& window) const {
    const uintptr_t linked = address - bias_;
    for (const Range segment : image_.readable) {
      if (!segment.contains(linked)) continue;
      const size_t held = std::min(size, segment.end - linked);
      return image_.fixed_bias ? Bytes(pointer_to<uint8_t>(address), held)
                               : window.at(address, held);
    }
    return {};
  }

  uint32_t word_at(uintptr_t address) {
    return ByteReader(bytes_at(address, sizeof(uint32_t), window_)).u32();
  }

  // The last item whose function starts at or below the address.
  std::optional<uintptr_t> search(uintptr_t items, size_t count, auto function_of) {
    const auto indices = std::views::iota(size_t{0}, count);
    const auto after = std::ranges::upper_bound(
        indices, address_, {},
        [&](size_t index) -> uintptr_t { return function_of(items + index * kItemSize); });
    if (after == indices.begin()) return std::nullopt;
    return items + after[-1] * kItemSize;
  }

  CfiParser parser_at(uintptr_t record, Window& window) const {
    ByteReader head(bytes_at(record, sizeof(uint32_t) + sizeof(uint64_t), window));
    uint64_t length = head.u32();
    if (length == llvm::dwarf::DW_LENGTH_DWARF64) length = head.u64();
    return {{kLoaded, record}, Source::eh_frame, bytes_at(record, head.offset() + length, window)};
  }

  [[gnu::noinline]] void read_eh_frame() {
    constexpr size_t kLongestHead = 24;
    const uintptr_t index = bias_ + image_.index.begin;
    ByteReader head(bytes_at(index, kLongestHead, window_));
    const size_t count = read_cfi_index_head(kLoaded, index, head).count;
    const auto target_of = [&](uintptr_t field) -> uintptr_t {
      return index + static_cast<int32_t>(word_at(field));
    };
    const auto item = search(index + head.offset(), count, target_of);
    if (!item) return;

    const uintptr_t place = target_of(*item + sizeof(uint32_t));
    const CfiParser parser = parser_at(place, window_);
    const CfiParser::Record record = parser.read_record(0);
    if (!record.cie) fail("the index leads to a CIE");
    const CfiParser cie_parser = parser_at(place + *record.cie, cie_window_);
    const Cie cie = cie_parser.read_cie(cie_parser.read_record(0).body);
    const CfiParser::Fde fde = parser.read_fde(record, cie);
    if (!fde.range.contains(address_)) return;
    parser.read_rows(fde, [&](Range range, const Row& row) {
      if (range.contains(address_)) take(row);
    });
  }

  [[gnu::noinline]] void read_exidx() {
    constexpr size_t kLongestProgram = 40;
    const auto entry = search(bias_ + image_.index.begin, image_.index.size() / kItemSize,
                              [&](uintptr_t item) { return prel31(item, word_at(item)) & ~1U; });
    const uint32_t link = entry ? word_at(*entry + sizeof(uint32_t)) : kCantUnwind;
    if (link == kCantUnwind) return;
    const Address start = exidx_program_address(*entry, link);
    const Bytes program = bytes_at(start, kLongestProgram, window_);
    if (const auto row = read_exidx_program(start, program).run(kThisArch)) take(*row);
  }

  const Image& image_;
  uintptr_t bias_;
  uintptr_t address_;
  RegisterSet tracked_;
  Lowered& rule_;
  Window window_;
  Window cie_window_;
};

void read_sidecar(const uwt_table& table, Address address, Lowered& rule) {
  const uwt_opcode* opcode = uwt_lookup(&table, address);
  rule.opcode = *opcode;
  if (rule.has_moves()) rule.opcode.moves = uwt_moves_of(&table, opcode, rule.moves.data());
}

void read_tables(const Module& module, uintptr_t address, RegisterSet tracked, Lowered& rule) {
  const uwt_table* sidecar = module.build->sidecar;
  if (sidecar != nullptr) {
    read_sidecar(*sidecar, address - module.bias, rule);
    const auto source = static_cast<Source>(rule.opcode.flags & UWT_SOURCE_MASK);
    const bool is_lacking = !(tracked - RegisterSet(sidecar->header->tracked)).empty();
    // A row that came from the module's own table has more registers there.
    const bool is_own = source == (kThisArch.throws_by_exidx ? Source::exidx : Source::eh_frame);
    if (rule.opcode.command != UWT_NONE && !(is_lacking && is_own)) return;
  }
  if (!module.build->image.index.empty()) TableReader(module, address, tracked, rule).read();
}

[[gnu::noinline]] void read_trampoline(uintptr_t pc, bool after_call, Lowered& rule) {
  Window window;
  for (const SignalTrampoline& trampoline : kThisArch.signal_trampolines) {
    const size_t reach = after_call ? 1 : trampoline.holds_for;
    for (size_t passed = 0; passed < reach; passed += kThisArch.instruction_alignment) {
      if (!std::ranges::equal(window.at(pc - passed, trampoline.code.size()), trampoline.code))
        continue;
      rule = Lowered::from_words(trampoline.rule);
      return;
    }
  }
}

}  // namespace

void find_rule(const Module& module, uintptr_t pc, bool after_call, RegisterSet tracked,
               Lowered& rule) {
  rule.opcode = {};
  if (module.build != nullptr) read_tables(module, pc - after_call, tracked, rule);
  // Some kernels' trampolines have a row that does not say where the registers are.
  const uint8_t command = rule.opcode.command;
  const bool is_doubtful = command == UWT_NONE || command == UWT_UNSUPPORTED ||
                           (kThisArch.link_register && command == UWT_SIGNAL);
  if (is_doubtful) read_trampoline(pc, after_call, rule);
}

}  // namespace self
}  // namespace unspool
