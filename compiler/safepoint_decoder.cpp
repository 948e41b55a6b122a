// Opening a sidecar has checked its index and its root sets, but not the details.
#include "compiler/safepoint_table.h"
#include "runtime/safepoints.h"

namespace unspool {
namespace {

MapValue value_of(const uwt_value& value) {
  return {static_cast<MapValue::Kind>(value.tag & UWT_KIND_MASK), value.dwarf, value.size,
          value.number};
}

void require(bool is_sound) {
  if (!is_sound) fail("damaged sidecar: bad safepoint records");
}

// The compiler writes no list twice, so each keeps its id.
void read_root_sets(const Sidecar& sidecar, StackMap& map) {
  std::vector<MapRoot> roots;
  for (uint32_t set = 1; set < sidecar.array<uint32_t>(UWT_ROOT_STARTS).size(); ++set) {
    roots.clear();
    uwt_root root;
    for (uwt_root_set rest = uwt_root_set_at(&sidecar.table(), set); uwt_next_root(&rest, &root);)
      roots.push_back({value_of(root.base), value_of(root.derived)});
    require(map.root_sets.intern(roots) == set - 1);
  }
}

void read_lists(uwt_bytes& bytes, uint16_t dwarf_sp, StackMap& map) {
  std::vector<MapValue> values;
  const uint64_t list_count = uwt_read_unsigned(&bytes);
  for (uint64_t list = 0; list < list_count; ++list) {
    values.clear();
    for (uint64_t count = uwt_read_unsigned(&bytes); count > 0 && !bytes.failed; --count)
      values.push_back(value_of(uwt_read_value(&bytes, dwarf_sp)));
    require(!bytes.failed && map.lists.intern(values) == list);
  }
}

void for_each_address(const Sidecar& sidecar, FunctionRef<void(Address, uint32_t record)> visit) {
  const uwt_safepoints& index = sidecar.table().safepoints;
  for (const uwt_span& span : std::span(index.spans, index.span_count)) {
    for (uint64_t page = 0; page < span.page_count; ++page) {
      const uint32_t* bounds = &index.pages[span.first_page + page];
      for (uint32_t record = bounds[0]; record < bounds[1]; ++record)
        visit(span.start + (page << index.header.page_shift) + index.keys[record], record);
    }
  }
}

}  // namespace

StackMap decode_safepoints(const Sidecar& sidecar) {
  if ((sidecar.header().flags & UWT_STACK_MAP_DAMAGED) != 0)
    fail("damaged stack map: it could not be read when this sidecar was made");
  StackMap map;
  if (safepoint_count(sidecar) == 0) return map;
  const Bytes section = sidecar.section(UWT_RECORD_DETAILS);
  uwt_bytes bytes{section.data(), section.data() + section.size(), false};
  read_root_sets(sidecar, map);
  read_lists(bytes, sidecar.header().dwarf_numbers[UWT_SP], map);
  const uint32_t no_roots = map.root_sets.intern({});

  RecordDetails details{};
  map.records.reserve(safepoint_count(sidecar));
  for_each_address(sidecar, [&](Address address, uint32_t record) {
    const uint64_t mask = uwt_read_unsigned(&bytes);
    for (size_t field = 0; field < details.size(); ++field) {
      if ((mask >> field & 1) != 0) details[field] += uwt_read_signed(&bytes);
    }
    const auto [function, id, frame_size, values, live_outs, convention] = details;
    require(!bytes.failed && function <= address && std::max(values, live_outs) < map.lists.size());
    const uint32_t set = uwt_set_of(&sidecar.table().safepoints, record);
    map.records.emplace_back(address, function, id, frame_size, set == 0 ? no_roots : set - 1,
                             values, live_outs, convention, set != 0);
  });
  return map;
}

size_t safepoint_count(const Sidecar& sidecar) {
  return sidecar.array<uint16_t>(UWT_SAFEPOINT_KEYS).size();
}

size_t safepoint_bytes(const Sidecar& sidecar) {
  size_t size = 0;
  for (unsigned kind = UWT_SAFEPOINTS; kind < UWT_SECTION_KINDS; ++kind)
    size += sidecar.section(static_cast<uwt_section_kind>(kind)).size();
  return size;
}

}  // namespace unspool
