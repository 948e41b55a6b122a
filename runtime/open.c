// Opening a sidecar. A right checksum does not show that a table is sane, so every index that a
// lookup or a step would follow is checked here, once.
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/safepoints.h"

struct array {
  const void* items;
  uint32_t count;
};

static const uint8_t item_sizes[UWT_SECTION_KINDS] = {
    [UWT_BUILD_ID] = 1,
    [UWT_SPANS] = sizeof(struct uwt_span),
    [UWT_PAGES] = sizeof(uint32_t),
    [UWT_KEYS] = sizeof(uint16_t),
    [UWT_TAILS] = 1,
    [UWT_PATTERNS] = sizeof(uint64_t),
    [UWT_CHAINS] = sizeof(uint16_t),
    [UWT_OPCODES] = sizeof(struct uwt_opcode),
    [UWT_MOVES] = sizeof(struct uwt_move),
    [UWT_SAFEPOINTS] = sizeof(struct uwt_safepoint_header),
    [UWT_SAFEPOINT_SPANS] = sizeof(struct uwt_span),
    [UWT_SAFEPOINT_PAGES] = sizeof(uint32_t),
    [UWT_SAFEPOINT_KEYS] = sizeof(uint16_t),
    [UWT_SAFEPOINT_SETS] = 1,
    [UWT_ROOT_STARTS] = sizeof(uint32_t),
    [UWT_ROOTS] = 1,
    [UWT_RECORD_DETAILS] = 1,
};

static struct array array_of(const struct uwt_header* header, enum uwt_section_kind kind) {
  const struct uwt_section section = uwt_get_section(header, kind);
  return (struct array){(const uint8_t*)header + section.offset, section.size / item_sizes[kind]};
}

uint64_t uwt_checksum(const void* bytes, size_t size) {
  const size_t skipped = offsetof(struct uwt_header, checksum) + sizeof(uint64_t);
  return XXH3_64bits((const uint8_t*)bytes + skipped, size - skipped);
}

static bool header_is_sound(const struct uwt_header* header) {
  if (header->section_count * sizeof(struct uwt_section) > header->size - sizeof *header) {
    return false;
  }
  for (unsigned kind = 0; kind < UWT_SECTION_KINDS; ++kind) {
    const struct uwt_section section = uwt_get_section(header, kind);
    if (section.offset % UWT_SECTION_ALIGNMENT != 0 || section.size % item_sizes[kind] != 0 ||
        (uint64_t)section.offset + section.size > header->size) {
      return false;
    }
  }
  return (header->word_size == 4 || header->word_size == 8) && header->code_shift <= 2 &&
         header->page_shift >= UWT_MIN_PAGE_SHIFT && header->page_shift <= UWT_MAX_PAGE_SHIFT &&
         header->register_count <= UWT_REGISTERS &&
         (uint64_t)header->tracked >> header->register_count == 0;
}

static bool spans_are_sound(struct array spans, unsigned page_bits, struct array pages) {
  uint64_t lowest = 0;
  uint64_t next_page = 0;
  for (uint32_t i = 0; i < spans.count; ++i) {
    const struct uwt_span* span = (const struct uwt_span*)spans.items + i;
    if (span->start < lowest || span->first_page != next_page) return false;
    lowest = span->start + ((uint64_t)span->page_count << page_bits);
    next_page += span->page_count;
    if (lowest < span->start) return false;
  }
  return next_page + 1 == pages.count;
}

static bool pages_are_sound(const struct uwt_table* table) {
  const struct array pages = array_of(table->header, UWT_PAGES);
  const struct array keys = array_of(table->header, UWT_KEYS);
  const uint32_t* before = pages.items;
  const uint16_t* key = keys.items;
  const uint16_t id_mask = table->view.id_mask;
  if (before[0] != 0 || before[pages.count - 1] + UINT64_C(1) != keys.count) return false;
  // Positions rise within a page. Counting is quicker than a loop for each page: the only places
  // where they do not rise have to be the starts of pages.
  uint32_t falls = 0;
  for (size_t i = 1; i < keys.count; ++i) falls += (key[i - 1] | id_mask) >= key[i];
  for (uint32_t page = 0; page + 1 < pages.count; ++page) {
    const uint32_t last = before[page];
    if (last > before[page + 1] || before[page + 1] >= keys.count) return false;
    if (last < before[page + 1]) falls -= (key[last] | id_mask) >= key[last + 1];
  }
  return falls == 0;
}

static bool ids_are_sound(const struct uwt_table* table) {
  const struct array keys = array_of(table->header, UWT_KEYS);
  const struct array tails = array_of(table->header, UWT_TAILS);
  const struct array patterns = array_of(table->header, UWT_PATTERNS);
  const struct array chains = array_of(table->header, UWT_CHAINS);
  const uint32_t opcode_count = table->view.opcode_count;
  if (tails.count != keys.count) return false;

  const uint16_t id_mask = table->view.id_mask;
  const uint32_t id_count = opcode_count + patterns.count;
  const uint16_t last_id = id_count < UWT_MAX_IDS ? id_count - 1 : UWT_MAX_IDS - 1;
  uint16_t strays = 0;
  for (size_t i = 0; i < keys.count; ++i) {
    const uint16_t id =
        (((const uint16_t*)keys.items)[i] & id_mask) << 8 | ((const uint8_t*)tails.items)[i];
    strays |= id > last_id;
  }
  bool sound = opcode_count > 0 && strays == 0;
  for (uint32_t i = 0; i < patterns.count; ++i) {
    const uint64_t pattern = ((const uint64_t*)patterns.items)[i];
    if (uwt_pattern_link(pattern, 0) + UWT_PATTERN_ROWS <= chains.count) continue;
    for (unsigned position = 0; position <= UWT_PATTERN_REACH; ++position)
      sound &= uwt_pattern_link(pattern, position) < chains.count;
  }
  for (uint32_t i = 0; i < chains.count; ++i) {
    sound &= ((const uint16_t*)chains.items)[i] < opcode_count;
  }
  return sound;
}

static bool is_operand(const struct uwt_header* header, unsigned index) {
  return index < header->register_count || index == UWT_CFA || index == UWT_PC;
}

static bool opcode_is_sound(const struct uwt_header* header, const struct uwt_opcode* op) {
  if (op->command > UWT_UNSUPPORTED) return false;
  if (op->command == UWT_NONE || op->command >= UWT_END) return true;
  if (op->base >= header->register_count || (op->kept & 1U << UWT_SP) == 0) return false;
  if (op->command == UWT_FROM_LINK && op->slots.ra >= header->register_count) return false;
  if (op->command <= UWT_FROM_LINK) return op->offset >= 0;
  return uwt_move_count(op) <= UWT_MAX_MOVES &&
         uwt_first_move(op) + uwt_move_count(op) <= array_of(header, UWT_MOVES).count;
}

static bool opcodes_are_sound(const struct uwt_header* header) {
  const struct array opcodes = array_of(header, UWT_OPCODES);
  const struct array moves = array_of(header, UWT_MOVES);
  const struct uwt_opcode* op = opcodes.items;
  const struct uwt_move* move = moves.items;
  bool sound = opcodes.count > 0 && op[0].command == UWT_NONE;
  for (uint32_t i = 0; i < opcodes.count; ++i) sound &= opcode_is_sound(header, &op[i]);
  for (uint32_t i = 0; i < moves.count; ++i) {
    sound &=
        is_operand(header, move[i].target) && is_operand(header, move[i].base) &&
        (move[i].index < header->register_count || move[i].index == UWT_VG) &&
        (move[i].load <= UWT_LOAD || (move[i].load == UWT_LOAD_DISTANCE && move[i].index == 0));
  }
  return sound;
}

static bool safepoint_pages_are_sound(const struct uwt_table* table) {
  const struct uwt_safepoints* index = &table->safepoints;
  const struct array pages = array_of(table->header, UWT_SAFEPOINT_PAGES);
  const uint32_t key_count = array_of(table->header, UWT_SAFEPOINT_KEYS).count;
  const unsigned page_shift = index->header.page_shift;
  if (page_shift > 16 ||
      !spans_are_sound(array_of(table->header, UWT_SAFEPOINT_SPANS), page_shift, pages) ||
      index->pages[0] != 0 || index->pages[pages.count - 1] != key_count) {
    return false;
  }
  bool sound = true;
  for (const uint32_t* page = index->pages; page + 1 < index->pages + pages.count; ++page) {
    if (page[0] > page[1] || page[1] > key_count) return false;
    uint32_t last = 0;
    for (uint32_t i = page[0]; i < page[1]; last = index->keys[i++])
      sound &= last <= index->keys[i];
    sound &= last >> page_shift == 0;
  }
  return sound;
}

static bool root_sets_are_sound(const struct uwt_table* table) {
  const struct uwt_safepoints* index = &table->safepoints;
  const uint32_t key_count = array_of(table->header, UWT_SAFEPOINT_KEYS).count;
  const uint32_t start_count = array_of(table->header, UWT_ROOT_STARTS).count;
  const uint32_t size = array_of(table->header, UWT_ROOTS).count;
  const uint64_t set_size = index->header.set_size;
  if ((set_size != 2 && set_size != 4) ||
      array_of(table->header, UWT_SAFEPOINT_SETS).count != key_count * set_size) {
    return false;
  }
  for (uint32_t i = 0; i < key_count; ++i) {
    if (uwt_set_of(index, i) >= start_count) return false;
  }
  for (uint32_t set = 1; set < start_count; ++set) {
    if (index->root_starts[set - 1] > index->root_starts[set] || index->root_starts[set] > size)
      return false;
    struct uwt_root root;
    struct uwt_root_set roots = uwt_root_set_at(table, set);
    while (uwt_next_root(&roots, &root)) {
    }
    if (roots.bytes.failed || roots.bytes.next != roots.bytes.end) return false;
  }
  return true;
}

static bool open_safepoints(struct uwt_table* table) {
  const struct uwt_header* header = table->header;
  const struct array own_header = array_of(header, UWT_SAFEPOINTS);
  if (own_header.count == 0) return array_of(header, UWT_SAFEPOINT_KEYS).count == 0;
  table->safepoints = (struct uwt_safepoints){
      .spans = array_of(header, UWT_SAFEPOINT_SPANS).items,
      .pages = array_of(header, UWT_SAFEPOINT_PAGES).items,
      .keys = array_of(header, UWT_SAFEPOINT_KEYS).items,
      .sets = array_of(header, UWT_SAFEPOINT_SETS).items,
      .root_starts = array_of(header, UWT_ROOT_STARTS).items,
      .roots = array_of(header, UWT_ROOTS).items,
      .span_count = array_of(header, UWT_SAFEPOINT_SPANS).count,
      .header = *(const struct uwt_safepoint_header*)own_header.items,
  };
  return safepoint_pages_are_sound(table) && root_sets_are_sound(table);
}

static struct uwt_view view_of(const struct uwt_header* header) {
  const uint32_t opcode_count = array_of(header, UWT_OPCODES).count;
  const unsigned id_bits = 16 - header->page_shift;
  return (struct uwt_view){
      .pages = uwt_get_section(header, UWT_PAGES).offset,
      .keys = uwt_get_section(header, UWT_KEYS).offset,
      .tails = uwt_get_section(header, UWT_TAILS).offset,
      .patterns = uwt_get_section(header, UWT_PATTERNS).offset - opcode_count * 8,
      .chains = uwt_get_section(header, UWT_CHAINS).offset,
      .opcodes = uwt_get_section(header, UWT_OPCODES).offset,
      .moves = uwt_get_section(header, UWT_MOVES).offset,
      .opcode_count = opcode_count,
      .page_bits = header->page_shift + header->code_shift,
      .id_bits = id_bits,
      .key_shift = id_bits - header->code_shift,
      .id_mask = (1U << id_bits) - 1,
  };
}

const char* uwt_open(struct uwt_table* table, const void* bytes, size_t size) {
  const struct uwt_header* header = bytes;
  if ((uintptr_t)bytes % UWT_SECTION_ALIGNMENT != 0) return "the buffer is not aligned to 8 bytes";
  if (size < sizeof header->magic || memcmp(bytes, UWT_MAGIC, sizeof header->magic) != 0) {
    return "not a sidecar";
  }
  if (size < sizeof *header) return "damaged sidecar: it is cut short";
  if (header->version < UWT_FIRST_VERSION || header->version > UWT_VERSION)
    return "the sidecar is damaged, or has a newer format version";
  if (size < header->size) return "damaged sidecar: it is cut short";
  if (size > header->size) return "damaged sidecar: it is longer than its header says";
  if (uwt_checksum(bytes, size) != header->checksum) return "damaged sidecar: wrong checksum";
  if (!header_is_sound(header)) return "damaged sidecar: bad header";

  const struct array spans = array_of(header, UWT_SPANS);
  *table = (struct uwt_table){header, spans.items, spans.count, view_of(header), {0}};
  if (!spans_are_sound(spans, table->view.page_bits, array_of(header, UWT_PAGES)) ||
      !pages_are_sound(table))
    return "damaged sidecar: bad page index";
  if (!ids_are_sound(table)) return "damaged sidecar: an id is out of range";
  if (!opcodes_are_sound(header)) return "damaged sidecar: bad opcode";
  if (!open_safepoints(table)) return "damaged sidecar: bad safepoint table";
  return NULL;
}
