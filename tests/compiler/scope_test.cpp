#include "compiler/on_demand.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

class Scope : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Scope, each_target(), target_name);

// The edges of functions are where the padding and the gaps are.
TEST_P(Scope, ATableOfOneAddressAgreesWithTheWholeTable) {
  const Binary libc(map_file(GetParam().libraries + "libc.so.6"));
  const Sidecar whole = compile(libc, {}).sidecar;
  const std::vector<Entry>& entries = libc.sources().back()->entries();
  std::vector<Address> addresses{0, entries.back().range.end, ~Address{0}};
  for (size_t i = 0; i < entries.size(); i += 16) {
    const Range range = entries[i].range;
    addresses.insert(addresses.end(), {range.begin - 1, range.begin, range.end - 1, range.end});
  }
  for (const Address address : addresses) {
    const Sidecar part = compile(libc, {.scope = {address, address + 1}}).sidecar;
    ASSERT_EQ(part.row_of(part.lookup(address)), whole.row_of(whole.lookup(address))) << address;
  }
}

TEST_P(Scope, OpcodesOnDemandAreThoseOfTheWholeTable) {
  const Binary libc(map_file(GetParam().libraries + "libc.so.6"));
  for (const bool all_registers : {false, true}) {
    const Sidecar whole = compile(libc, {all_registers}).sidecar;
    OpcodesOnDemand on_demand(libc, {all_registers});
    std::vector<Address> addresses{0, ~Address{0}};
    whole.for_each_row(kEveryAddress, [&](Range row, uint32_t /*opcode*/) {
      addresses.insert(addresses.end(), {row.begin - 1, row.begin, row.end - 1, row.end});
    });
    for (const Address address : addresses) {
      const Sidecar& one = on_demand.table_for(address);
      ASSERT_EQ(one.row_of(one.opcodes().size() - 1), whole.row_of(whole.lookup(address)))
          << address;
    }
  }
}

}  // namespace
}  // namespace unspool::test
