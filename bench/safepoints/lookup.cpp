// Times a lookup of each safepoint, in random order, beside a std::map of the same root sets. Takes
// a sidecar, and reads the addresses from standard input.
#include <algorithm>
#include <cinttypes>
#include <map>
#include <random>
#include <vector>

#include "bench/timing.h"
#include "runtime/unspool.h"

namespace {

constexpr size_t kMaxRoots = 64;

const unspool_table* table;
std::map<uint64_t, std::vector<unspool_root_rule>> map;
std::vector<uint64_t> addresses;
unspool_root_rule roots[kMaxRoots];
volatile size_t roots_found;

template <size_t kCapacity>
size_t with_unspool() {
  for (const uint64_t address : addresses) {
    size_t count;
    unspool_lookup_safepoint(table, address, roots, kCapacity, &count);
    roots_found = count;
  }
  return addresses.size();
}

template <size_t kCapacity>
size_t with_map() {
  for (const uint64_t address : addresses) {
    const std::vector<unspool_root_rule>& found = map.find(address)->second;
    std::copy_n(found.begin(), std::min(found.size(), kCapacity), roots);
    roots_found = found.size();
  }
  return addresses.size();
}

}  // namespace

int main(int argc, char** argv) {
  table = argc == 2 ? unspool_open(argv[1], nullptr) : nullptr;
  if (table == nullptr) return 2;
  for (uint64_t address; scanf("%" SCNx64, &address) == 1; addresses.push_back(address)) {
    size_t count;
    if (unspool_lookup_safepoint(table, address, roots, kMaxRoots, &count) != UNSPOOL_RULE)
      return 2;
    map[address].assign(roots, roots + std::min(count, kMaxRoots));
  }
  std::shuffle(addresses.begin(), addresses.end(), std::mt19937());
  const contender contenders[]{with_unspool<0>, with_map<0>, with_unspool<kMaxRoots>,
                               with_map<kMaxRoots>};
  print_medians(contenders, std::size(contenders), 1);
}
