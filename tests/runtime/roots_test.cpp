#include <sys/mman.h>

#include <random>

#include "compiler/safepoint_table.h"
#include "runtime/unspool.h"
#include "tests/support/stack_maps.h"

namespace unspool::test {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;

class Collector : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, Collector, each_stack_map_target(), target_name);

TEST_P(Collector, MovesEveryObjectAtEveryAllocationAndGetsTheRightAnswer) {
  const Target& target = GetParam();
  must_run(fmt::format(R"(set -e; mkdir include; cp /usr/include/xxhash.h include
    {0}gcc -O1 -funwind-tables -Iinclude -I{1} -I{1}/runtime -c {1}/runtime/*.c {1}/corpus/gc/collector.c
    opt -passes=rewrite-statepoints-for-gc {1}/corpus/gc/mutator.ll -o mutator.bc
    unspool compile {2}libc.so.6 --repair -o frame.uwt
    unspool compile {2}libc.so.6 --repair --registers all -o all.uwt)",
                       target.gnu, source_path(""), target.libraries));
  const auto build = [&](const std::string& flags) {
    must_run(fmt::format(
        "{} {} mutator.bc -o mutator.o && {}gcc -pie *.o -Wl,-z,notext -o gc && unspool compile gc",
        llc(target), flags, target.gnu));
    const auto records = object_at(unspool_json("check gc").at(0), "safepoints");
    EXPECT_EQ(number_at(records, "wrong") + number_at(records, "unproven"), 0);
  };
  const auto run_with = [&](const std::string& libc_table) {
    const std::string qemu =
        fmt::format("{0} -L {1}.. -E LD_LIBRARY_PATH={1}", target.qemu, target.libraries);
    const Ran ran =
        run(fmt::format("{} ./gc gc.uwt {}", target.name == "x86_64" ? "" : qemu, libc_table));
    return ran.out + ran.err;
  };
  const int weight = (1 << 8) - 7 - 2;
  const int squares = 50 * 51 * 101 / 6;
  const auto is_right = testing::ContainsRegex(
      fmt::format("^answer {} after [0-9]{{3}} collections, with [1-9][0-9]+ derived and 50 alloca",
                  weight + squares));

  build("");
  EXPECT_THAT(run_with("frame.uwt"), is_right);

  build(kRegisterRoots);
  EXPECT_THAT(must_run("unspool safepoints gc"),
              testing::ContainsRegex("[rxs][a-z0-9]+ from [rxs]"));
  EXPECT_THAT(run_with("all.uwt"), is_right);
  // This table does not say where qsort spills the registers that hold roots.
  EXPECT_EQ(run_with("frame.uwt"), "register-unknown\n");
}

struct Stopped {
  unspool_end end;
  std::vector<unspool_root> roots{};
};

// Of the one frame of a thread that stands at `pc`.
Stopped visit_roots(const unspool_table* table, Address pc) {
  constexpr uint64_t kSp = 0x8000;
  const unspool_module module{0, ~uint64_t{0}, 0, table};
  const auto read = [](void*, uint64_t, void* buffer, size_t size) {
    return std::memset(buffer, 1, size) != nullptr;
  };
  const unspool_space space{&module, 1, read, nullptr};
  unspool_registers registers{pc, UINT32_MAX, {}};
  std::ranges::fill(registers.values, kSp);
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the end is set next.
  Stopped stopped{};
  stopped.end = unspool_visit_roots(
      &space, &registers, kSp,
      [](void* context, const unspool_root* root) {
        static_cast<Stopped*>(context)->roots.push_back(*root);
      },
      &stopped);
  return stopped;
}

using Table = std::unique_ptr<unspool_table, void (*)(unspool_table*)>;

Table compile_and_open(const std::string& path) {
  must_run("unspool compile -o table.uwt " + path);
  return {unspool_open(scratch("table.uwt").c_str(), nullptr), unspool_close};
}

Address first_safepoint() { return address_at(unspool_json("safepoints cases").at(0), "address"); }

TEST(Roots, ADerivedPointerComesBeforeItsBase) {
  const Table table = compile_and_open(link_stack_map_corpus(target("x86_64")));
  const Address pc = first_safepoint();
  unspool_root_rule rule;
  size_t count = 0;
  EXPECT_EQ(unspool_lookup_safepoint(table.get(), pc - 1, &rule, 1, &count), UNSPOOL_NONE);
  ASSERT_EQ(unspool_lookup_safepoint(table.get(), pc, &rule, 1, &count), UNSPOOL_RULE);
  EXPECT_EQ(count, 1);
  EXPECT_THAT(rule,
              FieldsAre(FieldsAre(UNSPOOL_MEMORY, 7, 16, 0), FieldsAre(UNSPOOL_MEMORY, 7, 8, 0)));

  const Stopped stopped = visit_roots(table.get(), pc);
  EXPECT_EQ(stopped.end, UNSPOOL_ROOT);
  const auto at = [](uint64_t address) { return FieldsAre(address, 0); };
  EXPECT_THAT(stopped.roots, testing::ElementsAre(FieldsAre(at(0x8008), at(0x8010), pc, 8, false),
                                                  FieldsAre(at(0x8010), at(0x8010), pc, 8, false)));
}

TEST(Roots, ARegisterThatNoFrameHasSpilledIsNamed) {
  const Table table = compile_and_open(link_stack_map_corpus(target("x86_64"), kRegisterRoots));
  const Stopped stopped = visit_roots(table.get(), first_safepoint());
  ASSERT_FALSE(stopped.roots.empty());
  const Arch& arch = target("x86_64").arch();
  EXPECT_EQ(stopped.roots[0].slot.address, 0);
  EXPECT_EQ(arch.name_of(*arch.from_dwarf(stopped.roots[0].slot.reg)),
            text_at(objects_at(unspool_json("safepoints cases").at(0), "roots").at(0), "derived"));
}

TEST(Roots, AWalkThroughADamagedStackMapFails) {
  const std::string path = link_stack_map_corpus(target("x86_64"));
  add_to_fields(path, {find_record(path, 3).blob}, 1);
  EXPECT_EQ(visit_roots(compile_and_open("changed").get(), first_safepoint()).end,
            UNSPOOL_UNSUPPORTED_RULE);
}

// Nothing after the sidecar can be read, for as far as any index reaches.
TEST(Roots, HostileSectionsWithARightChecksumAreRefusedOrHarmless) {
  link_stack_map_corpus(target("x86_64"));
  must_run("unspool compile cases");
  const Sidecar sound(map_file(scratch("cases.uwt")));
  const StackMap map = decode_safepoints(sound);
  constexpr size_t kRoom = 1 << 16;
  constexpr size_t kGuard = size_t{1} << 35;
  auto* room = static_cast<uint8_t*>(
      mmap(nullptr, kRoom + kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_EQ(mprotect(room, kRoom, PROT_READ | PROT_WRITE), 0);
  const size_t size = sound.bytes().size();
  uint8_t* bytes = room + kRoom - llvm::alignTo(size, 8);

  std::mt19937 random(1);
  const size_t directory = sizeof(uwt_header) + UWT_SAFEPOINTS * sizeof(uwt_section);
  const size_t first = uwt_get_section(&sound.header(), UWT_SAFEPOINTS).offset;
  unsigned refused = 0;
  unsigned accepted = 0;
  for (unsigned round = 0; round < 5000; ++round) {
    std::ranges::copy(sound.bytes(), bytes);
    bytes[round % 4 == 0 ? directory + random() % 64 : first + random() % (size - first)] =
        random();
    reinterpret_cast<uwt_header*>(bytes)->checksum = uwt_checksum(bytes, size);
    const Table table(unspool_open_memory(bytes, size, nullptr), unspool_close);
    ++(table ? accepted : refused);
    if (!table) continue;
    for (const MapRecord& record : map.records) visit_roots(table.get(), record.address);
    try {
      decode_safepoints(Sidecar(File{"", {bytes, size}, nullptr}));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("damaged sidecar"));
    }
  }
  munmap(room, kRoom + kGuard);
  EXPECT_GT(std::min(refused, accepted), 1000);
}

}  // namespace
}  // namespace unspool::test
