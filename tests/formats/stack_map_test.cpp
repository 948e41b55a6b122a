#include <fmt/ranges.h>

#include <regex>

#include "base/text.h"
#include "tests/support/stack_maps.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;
using Words = std::vector<std::string>;

std::vector<std::smatch> matches(const std::string& text, const char* pattern) {
  const std::regex regex(pattern);
  return {std::sregex_iterator(text.begin(), text.end(), regex), std::sregex_iterator()};
}

// One word for each 8 bytes of a root, and for each other location.
Words words_of(const Arch& arch, const std::string& location, bool is_root) {
  if (const auto pooled = matches(location, R"(Index #\d+ \((\d+))"); !pooled.empty())
    return {std::to_string(static_cast<int64_t>(std::stoull(pooled[0][1])))};
  if (const auto small = matches(location, R"(Constant (\d+))"); !small.empty())
    return {std::to_string(static_cast<int32_t>(std::stoull(small[0][1])))};
  const std::smatch parts = matches(location, R"(R#(\d+)(?: \+ (-?\d+))?\]?, size: (\d+))").at(0);
  const std::map<int, std::string> first_float{{17, "xmm0"}, {64, "d0"}, {42, "fa0"}};
  const int number = std::stoi(parts[1]);
  const bool is_float = location.starts_with("Register") && !arch.from_dwarf(number);
  const std::string name(is_float ? first_float.at(number)
                                  : arch.name_of(*arch.from_dwarf(number)));
  if (!parts[2].matched) return {name};
  if (location.starts_with("Direct")) return {fmt::format("{}{:+}", name, std::stoi(parts[2]))};
  Words words;
  for (int lane = 0; lane < (is_root ? std::stoi(parts[3]) : 1); lane += 8)
    words.push_back(fmt::format("[{}{:+}]", name, std::stoi(parts[2]) + lane));
  return words;
}

// The values, then "base/derived" for each root. In the corpus, ids from 20 are plain records.
Words values_of(const Arch& arch, const std::string& record, uint64_t id) {
  Words locations;
  for (const std::smatch& match : matches(record, R"(#\d+: (.*))")) locations.push_back(match[1]);
  const size_t first = id < 20 ? 3 : 0;
  const size_t end =
      id < 20 ? 3 + std::stoi(words_of(arch, locations[2], false)[0]) : locations.size();
  Words words;
  for (size_t i = first; i < end; ++i) words.push_back(words_of(arch, locations[i], false)[0]);
  for (size_t i = end; i < locations.size(); ++i) {
    const Words bases = words_of(arch, locations[i], true);
    const Words derived =
        locations[i].starts_with("Direct") ? bases : words_of(arch, locations[++i], true);
    for (size_t lane = 0; lane < bases.size(); ++lane)
      words.push_back(bases[lane] + "/" + derived[lane]);
  }
  return words;
}

// A line for each record of each object, as LLVM's tools read them, with its function's name for
// its address.
Words records_by_llvm(const Arch& arch) {
  Words lines;
  for (const std::string object : {"list.o", "main.o", "shapes.o"}) {
    const std::string dump = must_run("llvm-readobj --stackmap " + object);
    const std::string relocations = must_run("llvm-objdump -r -j .rela.llvm_stackmaps " + object);
    const auto names = matches(relocations, R"(R_\w+ +(\w+))");
    const auto functions = matches(dump, R"(stack size: (\d+), callsite record count: (\d+))");
    const auto records =
        matches(dump, R"(Record ID: (\d+), instruction offset: (\d+)\n.*\n((?: +#.*\n)*))");
    auto record = records.begin();
    for (size_t i = 0; i < functions.size(); ++i) {
      for (int left = std::stoi(functions[i][2]); left > 0; --left, ++record) {
        const uint64_t id = std::stoull((*record)[1]);
        lines.push_back(fmt::format("{}+{} {:#x} {} {}", names.at(i).str(1), record->str(2), id,
                                    static_cast<int64_t>(std::stoull(functions[i][1])),
                                    fmt::join(values_of(arch, (*record)[3], id), " ")));
      }
    }
  }
  return lines;
}

std::string word_of(const llvm::json::Value& value) {
  return value.getAsString() ? value.getAsString()->str()
                             : std::to_string(value.getAsInteger().value());
}

Words records_by_unspool(const std::string& input) {
  const std::string symbols = must_run("llvm-nm --defined-only cases");
  std::map<Address, std::string> functions;
  for (const std::smatch& match : matches(symbols, R"((\w+) [tT] ([a-z_]+)\n)"))
    functions[*parse_hex(match.str(1))] = match[2];
  Words lines;
  for (const auto& record : unspool_json("safepoints " + input)) {
    Words words;
    for (const auto& value :
         *record.getArray(text_at(record, "kind") == "statepoint" ? "deopt" : "locations"))
      words.push_back(word_of(value));
    for (const auto& root : objects_at(record, "roots"))
      words.push_back(word_of(*root.get("base")) + "/" + word_of(*root.get("derived")));
    const Address start = address_at(record, "function_start");
    lines.push_back(fmt::format("{}+{} {} {} {}", functions.at(start),
                                address_at(record, "address") - start, text_at(record, "id"),
                                record.getInteger("frame_size").value_or(-1),
                                fmt::join(words, " ")));
  }
  return lines;
}

class StackMaps : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(All, StackMaps, each_stack_map_target(), target_name);

TEST_P(StackMaps, EveryRecordAgreesWithLlvmHoweverItWasLinked) {
  const Target& target = GetParam();
  for (const std::string flags : {"", kRegisterRoots}) {
    compile_stack_map_corpus(target, flags);
    const Words expected = records_by_llvm(target.arch());
    ASSERT_EQ(expected.size(), 13);
    for (const std::string& link :
         Words{"ld.lld -pie", "ld.lld -shared", "ld.lld -shared --pack-dyn-relocs=relr",
               "ld.lld -static", target.gnu + "ld -pie",
               target.gnu + "ld -shared -z pack-relative-relocs", target.gnu + "ld -static"}) {
      SCOPED_TRACE(link + " " + flags);
      must_run(link + " -z notext list.o main.o shapes.o -o cases && unspool compile cases");
      EXPECT_THAT(records_by_unspool("cases"), testing::ElementsAreArray(expected));
      EXPECT_THAT(records_by_unspool("cases.uwt"), testing::ElementsAreArray(expected));
    }
  }
}

TEST(StackMap, AnAddressSelectsExactlyItsRecords) {
  link_stack_map_corpus(target("aarch64"));
  const auto all = unspool_json("safepoints cases");
  const Address address = address_at(all.at(1), "address");
  const auto found = unspool_json(
      fmt::format("safepoints cases {:x} {:x} {:x}", address - 1, address, address + 4));
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(text_at(found[0], "function"), "copy_cell");

  Words kinds;
  for (const auto& record : unspool_json("safepoints cases " + text_at(all.at(9), "address")))
    kinds.push_back(text_at(record, "kind"));
  EXPECT_THAT(kinds, testing::ElementsAre("stackmap", "stackmap", "patchpoint"));
}

TEST(StackMap, AnInlineFunctionInTwoObjectsIsListedOnce) {
  must_run(fmt::format(R"(sed 's/^define/define weak_odr/' {} | {} -o list.o
    cp list.o again.o && ld.lld -shared -z notext list.o again.o -o twice.so)",
                       source_path("corpus/stackmaps/list.ll"), llc(target("x86_64"))));
  EXPECT_EQ(unspool_json("safepoints twice.so").size(), 2);
}

TEST(StackMap, DamageIsNamedAndCostsNoRows) {
  const std::string path = link_stack_map_corpus(target("x86_64"));
  const std::string rows = must_run("unspool dump cases --registers all");
  const RecordFields record = find_record(path, 3);
  for (const auto& [offset, amount, cause] :
       {std::tuple(record.blob, 1, "it has version 4"),
        {record.blob + 4, 1 << 30, "cut short"},
        {record.blob + 12, -1, "its functions have more than its 1 records"},
        {record.type_of(0), 9, "unknown type 13"},
        {record.offset_of(4), 1, "constant 1 of a pool of 1"},
        {record.instruction_offset, 1 << 20, "past the file's code"}}) {
    add_to_fields(path, {offset}, amount);
    const Ran listed = run("unspool safepoints changed");
    EXPECT_EQ(listed.exit, 2);
    EXPECT_THAT(listed.err,
                testing::AllOf(HasSubstr("changed: damaged stack map"), HasSubstr(cause)));
    const Ran compiled =
        run("unspool compile changed --registers all >&2 && unspool dump changed.uwt");
    EXPECT_THAT(compiled.err, HasSubstr("the table has no safepoints"));
    EXPECT_EQ(compiled.out, rows);
    EXPECT_THAT(run("unspool safepoints changed.uwt").err, HasSubstr("damaged stack map"));
  }
}

TEST(StackMap, TheTableIsAtMostAQuarterOfTheSection) {
  must_run(
      fmt::format(R"(awk -v calls=1000 -f {} | opt -passes=rewrite-statepoints-for-gc | {} -o many.o
    ld.lld -shared -z notext many.o -o many.so)",
                  source_path("bench/safepoints/program.awk"), llc(target("x86_64"))));
  const auto compiled = unspool_json("compile many.so").at(0);
  EXPECT_EQ(number_at(compiled, "safepoints"), 1000);
  EXPECT_LE(number_at(compiled, "safepoint_bytes") * 4,
            ElfFile(map_file(scratch("many.so"))).find_section(".llvm_stackmaps")->bytes.size());
  EXPECT_EQ(
      must_run("unspool safepoints many.so.uwt --format json"),
      must_run(
          R"(unspool safepoints many.so --format json | sed 's/"function":"[^"]*"/"function":null/')"));
}

}  // namespace
}  // namespace unspool::test
