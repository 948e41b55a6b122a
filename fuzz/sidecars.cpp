// Sidecars with a right checksum, through the C library, the host runtime and the eBPF unwinder.
#include "compiler/compile.h"
#include "compiler/safepoint_table.h"
#include "fuzz/elf_builder.h"
#include "fuzz/target.h"
#include "report/tables/breakpad.h"
#include "runtime/unspool.h"
#include "verifier/frame_cost.h"

namespace unspool::fuzz {
namespace {

constexpr size_t kMostRowsToWalk = 32;

File with_right_checksum(Bytes input) {
  auto header = ByteReader(input).read<uwt_header>();
  std::string bytes(as_text(input));
  header.size = bytes.size();
  header.checksum = uwt_checksum(bytes.data(), bytes.size());
  return file_in_memory(bytes.replace(0, sizeof header, raw(header)));
}

// Every word of memory is the address of some row, so that walks go on.
bool read_row_address(void* context, uint64_t address, void* buffer, size_t size) {
  const auto& rows = *static_cast<const std::vector<Address>*>(context);
  for (size_t i = 0; i < size; ++i) {
    const Address word = rows[(address + i) / 8 % rows.size()];
    static_cast<uint8_t*>(buffer)[i] = word >> (i % 8 * 8);
  }
  return address % 251 != 0;
}

void use_c_library(const unspool_table* table, std::vector<Address> rows) {
  size_t size = 0;
  const uint8_t* id = unspool_build_id(table, &size);
  keep(std::vector(id, id + size));
  const unspool_module module{0, kEveryAddress.end, 0, table};
  const unspool_space space{&module, 1, read_row_address, &rows};
  for (const Address address : rows) {
    unspool_rule rule;
    keep(unspool_lookup(table, address - 1, &rule));
    unspool_registers registers{.pc = address, .known = ~0U, .values = {}};
    std::ranges::fill(registers.values, 0x7000);
    std::array<uint64_t, 8> pcs{};
    unspool_end end;
    keep(unspool_walk(&space, &registers, pcs.data(), pcs.size(), &end));
    keep(unspool_end_name(end));
    std::array<unspool_root_rule, 2> roots{};
    keep(unspool_lookup_safepoint(table, address, roots.data(), roots.size(), &size));
    // This walk takes no capacity, and made-up memory never ends.
    if (end == UNSPOOL_DEPTH_LIMIT) continue;
    keep(unspool_visit_roots(
        &space, &registers, 0x7100, [](void*, const unspool_root* root) { keep(*root); }, nullptr));
  }
}

// What the C++ side refuses, the C library may still open.
std::vector<Address> span_edges(const File& file) {
  std::vector<Address> edges{0, kEveryAddress.end};
  uwt_table table;
  require(uwt_open(&table, file.bytes.data(), file.bytes.size()) == nullptr, "both opens agree");
  for (const uwt_span& span : std::span(table.spans, table.span_count) | std::views::take(4)) {
    const uint64_t size = uwt_span_size(&table, &span);
    for (const uint64_t offset : {uint64_t{0}, size / 3, size / 2, size})
      edges.push_back(span.start + offset);
  }
  return edges;
}

std::vector<Address> safepoints_of(const Sidecar& sidecar) try {
  std::vector<Address> addresses;
  const StackMap map = decode_safepoints(sidecar);
  for (const MapRecord& record : map.records | std::views::take(kMostRowsToWalk))
    addresses.push_back(record.address);
  return addresses;
} catch (const Error&) {
  return {};
}

void run_sidecar(Bytes input) {
  const File file = with_right_checksum(input);
  const std::unique_ptr<unspool_table, decltype(&unspool_close)> table(
      unspool_open_memory(file.bytes.data(), file.bytes.size(), nullptr), unspool_close);
  if (table) use_c_library(table.get(), span_edges(file));

  const Sidecar sidecar(file);
  std::vector<Address> rows;
  sidecar.for_each_row(kEveryAddress, [&](Range range, uint32_t opcode) {
    keep(describe_row(sidecar.arch(), sidecar.row_of(opcode), sidecar.tracked()));
    if (rows.size() < kMostRowsToWalk) rows.push_back(range.begin);
  });
  for (const Address address : safepoints_of(sidecar)) rows.push_back(address);
  use_c_library(table.get(), rows);
  if ((sidecar.header().flags & UWT_ID_IS_CONTENT_HASH) == 0)
    require_harmless(export_breakpad(sidecar, nullptr, "input").text);
  // The eBPF interpreter is slow, so it gets only a share of the small tables.
  if (rows.size() < kMostRowsToWalk && sidecar.header().checksum % 256 == 0)
    keep(measure_frame_costs(sidecar));
}

Seeds sidecar_seeds(const File& sample) {
  constexpr size_t kLargestSeed = 4 << 10;
  Seeds seeds;
  for (const bool thorough : {false, true}) {
    const Sidecar sidecar = compile(Binary(sample), {thorough, thorough}).sidecar;
    if (sidecar.bytes().size() <= kLargestSeed) seeds.emplace_back(as_text(sidecar.bytes()));
  }
  return seeds;
}

}  // namespace

std::vector<Target> sidecar_targets() { return {{"sidecar", run_sidecar, sidecar_seeds}}; }

}  // namespace unspool::fuzz
