#include "walker/tables/code_reader.h"

#include "emulator/decode/decoder.h"

namespace unspool {
namespace {

// Follows the arithmetic with which a stub finds its slot in the import table.
class SlotFinder {
 public:
  explicit SlotFinder(const Program& program) : word_bits_(program.arch().word_size * 8) {
    if (const auto base = program.arch().find_register(program.arch().plt_base_name))
      values_[*base] = program.import_table();
    values_[kNoRegister] = 0;
  }

  void run(const Located& located) {
    using Op = Effect::Op;
    for (const Effect& effect : located->effects) {
      const int64_t constant = effect.constant + (effect.is_displaced ? located.displacement : 0);
      const std::optional<uint64_t> a = values_[effect.a];
      const std::optional<uint64_t> b = values_[effect.b];
      std::optional<uint64_t> result;
      if (effect.op == Op::address)
        result = (located.address >> effect.amount << effect.amount) + constant;
      if (effect.op == Op::add && a && b) result = *a + (*b << effect.amount) + constant;
      if (effect.op == Op::load && a) slot = low_bits(*a + constant, word_bits_);
      if (effect.to != kNoRegister) values_[effect.to] = result;
    }
  }

  Address slot = 0;  // of the latest load

 private:
  unsigned word_bits_;
  std::array<std::optional<uint64_t>, kNoRegister + 1> values_{};
};

}  // namespace

CodeReader::CodeReader(const Program& program)
    : program_(program), stub_sections_(program.stub_sections()) {}

CodeReader::~CodeReader() = default;

Decoder& CodeReader::decoder() {
  if (!decoder_) decoder_ = std::make_unique<Decoder>(program_);
  return *decoder_;
}

void CodeReader::rest() { decoder_.reset(); }

CodeReader::Glance CodeReader::instruction_at(Address address) {
  using Kind = Glance::Kind;
  const Located located = Cursor(decoder(), program_, {address}).next();
  switch (located->flow) {
    case Flow::next: return {Kind::runs_on, located.size};
    case Flow::call: return {Kind::call, located.size};
    case Flow::ret: return {Kind::ret, located.size};
    default: return {Kind::other, located.size};
  }
}

// A stub ends at its jump through a slot. Where binding is lazy, code that ends in a direct jump to
// the resolver may follow, and belongs to the same stub.
void CodeReader::read_stubs(Range section) {
  stubs_->push_back({section.begin, nullptr});
  Cursor cursor(decoder(), program_, {section.begin});
  SlotFinder finder(program_);
  for (Address start = section.begin; cursor.position().address < section.end;) {
    const Located located = cursor.next();
    if (located.size == 0) break;
    if (located.address == start && (located->is_nop || located->flow >= Flow::trap) &&
        program_.arch().padding_length(program_.code_at(start)) > 0) {
      start = located.end();
      continue;
    }
    finder.run(located);
    if (located->flow == Flow::next) continue;
    if (!located->is_direct()) stubs_->push_back({start, program_.relocation_at(finder.slot)});
    start = located.end();
    finder = SlotFinder(program_);
  }
}

std::optional<CodeReader::Stub> CodeReader::stub_at(Address address) {
  if (std::ranges::none_of(stub_sections_, [&](Range each) { return each.contains(address); }))
    return std::nullopt;
  if (!stubs_) {
    stubs_.emplace();
    for (const Range section : stub_sections_) read_stubs(section);
    std::ranges::stable_sort(*stubs_, {}, &Stub::start);
  }
  const Stub& stub = std::ranges::upper_bound(*stubs_, address, {}, &Stub::start)[-1];
  return stub.import != nullptr ? std::optional(stub) : std::nullopt;
}

}  // namespace unspool
