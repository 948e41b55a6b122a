#include "runtime/safepoints.h"

UWT_INLINE uint8_t read_byte(struct uwt_bytes* bytes) {
  if (bytes->next != bytes->end) return *bytes->next++;
  bytes->failed = true;
  return 0;
}

UWT_INLINE uint64_t read_leb(struct uwt_bytes* bytes, bool is_signed) {
  uint64_t value = 0;
  for (unsigned bits = 7; bits <= 70; bits += 7) {
    const uint8_t byte = read_byte(bytes);
    value |= (uint64_t)(byte & 0x7f) << (bits - 7);
    if (byte < 0x80) return is_signed && byte >= 0x40 && bits < 64 ? value | ~0ULL << bits : value;
  }
  bytes->failed = true;
  return 0;
}

uint64_t uwt_read_unsigned(struct uwt_bytes* bytes) { return read_leb(bytes, false); }
int64_t uwt_read_signed(struct uwt_bytes* bytes) { return (int64_t)read_leb(bytes, true); }

struct uwt_value uwt_read_value(struct uwt_bytes* bytes, uint16_t dwarf_sp) {
  const uint8_t tag = read_byte(bytes);
  struct uwt_value value = {tag, (tag & UWT_KIND_MASK) == UWT_CONSTANT ? 0 : dwarf_sp, 8, 0};
  if (tag & UWT_HAS_REGISTER) value.dwarf = read_leb(bytes, false);
  if (tag & UWT_HAS_SIZE) value.size = read_leb(bytes, false);
  value.number = (int64_t)(read_leb(bytes, true) << (tag & UWT_IN_WORDS ? 3 : 0));
  return value;
}

uint32_t uwt_find_root_set(const struct uwt_table* table, uint64_t address) {
  const struct uwt_safepoints* index = &table->safepoints;
  const unsigned page_shift = index->header.page_shift;
  const struct uwt_span* span = uwt_find_span(index->spans, index->span_count, page_shift, address);
  if (!span) return table->header->flags & UWT_STACK_MAP_DAMAGED ? UWT_UNKNOWN_SET : UWT_NO_SET;
  const uint64_t offset = address - span->start;
  const uint32_t* page = index->pages + span->first_page + (offset >> page_shift);
  const uint16_t key = offset & ((1U << page_shift) - 1);
  if (page[0] == page[1]) return UWT_NO_SET;

  // The first record with this key, found without a branch that depends on it.
  uint32_t record = page[0];
  for (uint32_t count = page[1] - record; count > 1; count -= count / 2)
    record += index->keys[record + count / 2 - 1] < key ? count / 2 : 0;
  if (index->keys[record] != key) return UWT_NO_SET;
  const uint32_t set = uwt_set_of(index, record);
  for (++record; record < page[1] && index->keys[record] == key; ++record) {
    const uint32_t other = uwt_set_of(index, record);
    if (other != set) return other == UWT_NO_SET ? set : UWT_UNKNOWN_SET;
  }
  return set;
}

struct uwt_root_set uwt_root_set_at(const struct uwt_table* table, uint32_t set) {
  const struct uwt_safepoints* index = &table->safepoints;
  struct uwt_bytes bytes = {index->roots + index->root_starts[set - 1],
                            index->roots + index->root_starts[set], false};
  const uint64_t count = read_leb(&bytes, false);
  return (struct uwt_root_set){bytes, count, table->header->dwarf_numbers[UWT_SP]};
}

bool uwt_next_root(struct uwt_root_set* roots, struct uwt_root* root) {
  if (roots->count == 0 || roots->bytes.failed) return false;
  --roots->count;
  root->base = uwt_read_value(&roots->bytes, roots->dwarf_sp);
  root->derived = root->base.tag & UWT_HAS_DERIVED ? uwt_read_value(&roots->bytes, roots->dwarf_sp)
                                                   : root->base;
  return true;
}
