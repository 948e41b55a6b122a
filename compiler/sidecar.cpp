#include "compiler/sidecar.h"

#include "compiler/opcode.h"

namespace unspool {
namespace {

// An id's low bits are in its entry's tail, and the rest in its key.
constexpr unsigned kTailBits = 8;

File own(std::vector<uint8_t> bytes) {
  const auto owner = std::make_shared<const std::vector<uint8_t>>(std::move(bytes));
  return {{}, *owner, owner};
}

// Joins changes of opcode into rows.
class RowJoiner {
 public:
  RowJoiner(Range window, FunctionRef<void(Range, uint32_t)> visit)
      : window_(window), visit_(visit) {}

  void change(Address address, uint32_t opcode) {
    if (opcode == opcode_) return;
    const Range row = Range{begin_, address}.clipped_to(window_);
    if (opcode_ != 0 && !row.empty()) visit_(row, opcode_);
    begin_ = address;
    opcode_ = opcode;
  }

 private:
  Range window_;
  FunctionRef<void(Range, uint32_t)> visit_;
  Address begin_ = 0;
  uint32_t opcode_ = 0;
};

}  // namespace

bool has_sidecar_magic(Bytes bytes) { return as_text(bytes).starts_with(UWT_MAGIC); }

Sidecar::Sidecar(File file) : file_(std::move(file)) {
  if (const char* fault = uwt_open(&table_, file_.bytes.data(), file_.bytes.size()))
    fail("{}", fault);
  arch_ = find_arch(header().machine, header().word_size);
  if (arch_ == nullptr || header().register_count != arch_->general_count) {
    fail("the sidecar is for an unknown architecture (ELF machine {})", header().machine);
  }
}

Sidecar::Sidecar(std::vector<uint8_t> bytes) : Sidecar(own(std::move(bytes))) {}

Bytes Sidecar::section(uwt_section_kind kind) const {
  const uwt_section where = uwt_get_section(&header(), kind);
  return file_.bytes.subspan(where.offset, where.size);
}

uint32_t Sidecar::lookup(Address address) const {
  return uwt_lookup(&table_, address) - opcodes().data();
}

Row Sidecar::row_of(uint32_t opcode) const { return raise(table_, opcodes()[opcode]); }

void Sidecar::for_each_row(Range range, FunctionRef<void(Range, uint32_t)> visit) const {
  const uwt_view& view = table_.view;
  const auto pages = array<uint32_t>(UWT_PAGES);
  const auto keys = array<uint16_t>(UWT_KEYS);
  const auto tails = array<uint8_t>(UWT_TAILS);
  const auto patterns = array<uint64_t>(UWT_PATTERNS);
  const auto chains = array<uint16_t>(UWT_CHAINS);
  const unsigned page_bits = view.page_bits;
  const unsigned code_shift = header().code_shift;

  RowJoiner rows(range, visit);
  const auto visit_entry = [&](Address page, uint32_t entry) {
    const Address address = page + (keys[entry] >> view.id_bits << code_shift);
    const uint32_t id = (keys[entry] & view.id_mask) << kTailBits | tails[entry];
    if (id < view.opcode_count) return rows.change(address, id);
    for (unsigned position = 0; position <= UWT_PATTERN_REACH; ++position) {
      const uint32_t link = uwt_pattern_link(patterns[id - view.opcode_count], position);
      rows.change(address + (position << code_shift), chains[link]);
    }
  };
  const auto spans = array<uwt_span>(UWT_SPANS);
  const auto end_of = [&](const uwt_span& span) {
    return span.start + uwt_span_size(&table_, &span);
  };
  for (const uwt_span& span :
       std::span(std::ranges::upper_bound(spans, range.begin, {}, end_of), spans.end())) {
    if (span.start >= range.end) break;
    const Range part = range.clipped_to({span.start, end_of(span)});
    if (part.empty()) continue;
    const uint64_t first = (part.begin - span.start) >> page_bits;
    rows.change(span.start + (first << page_bits), lookup(span.start + (first << page_bits)));
    for (uint64_t page = first; page <= (part.end - 1 - span.start) >> page_bits; ++page) {
      const uint32_t* bounds = &pages[span.first_page + page];
      for (uint32_t entry = bounds[0] + 1; entry <= bounds[1]; ++entry) {
        visit_entry(span.start + (page << page_bits), entry);
      }
    }
    rows.change(part.end, 0);
  }
}

}  // namespace unspool
