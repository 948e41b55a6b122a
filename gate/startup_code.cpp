// Start-up code has to be found in stripped files too, so it is known by how it is reached:
//
//   - the entry point, and the .init and .fini sections;
//   - crtbegin.o's constructor and destructor, a pair of small neighbours that .init_array and
//     .fini_array point to;
//   - the small helpers that those call.
//
// A mistake here would let the user's own code off the gate. So whatever is large is left out, and
// so is whatever has a symbol other than those that start-up files use.
#include "gate/startup_code.h"

#include <elf.h>

#include <set>

#include "emulator/decode/decoder.h"

namespace unspool {
namespace {

constexpr uint64_t kLargestHelper = 192;
// Besides tiny thunks, the entry point calls the C library, or main.
constexpr uint64_t kLargestThunk = 16;

// From libgcc, compiler-rt, glibc and musl.
constexpr std::array kStartupNames{"frame_dummy",
                                   "__do_global_dtors_aux",
                                   "register_tm_clones",
                                   "deregister_tm_clones",
                                   "__do_init",
                                   "__do_fini",
                                   "call_weak_fn",
                                   "load_gp",
                                   "_init",
                                   "_fini",
                                   "_start",
                                   "_start_c",
                                   "__wrap_main",
                                   "_dl_relocate_static_pie"};

bool is_startup_name(std::string_view name) {
  return std::ranges::count(kStartupNames, name) > 0 || name.starts_with("__x86.get_pc_thunk.");
}

class StartupSearch {
 public:
  StartupSearch(const Binary& binary, std::span<const CheckedFunction> functions)
      : binary_(binary), functions_(functions), decoder_(binary) {}

  std::vector<Range> run() {
    if (const std::optional<Address> entry = binary_.entry_point()) {
      const CodeAddress start = past_nop(binary_.arch().code_address(*entry));
      if (may_be_helper(start)) add(start, kLargestThunk);
      if (const CheckedFunction* function = function_at(start.address))
        add_jump_to_main({function->range.end, start.mode});
    }
    for (const Address pointer : binary_.initialisers()) {
      if (const CodeAddress start = binary_.arch().code_address(pointer); may_be_helper(start))
        add(start, kLargestHelper);
    }
    for (const char* name : {".init", ".fini"}) {
      if (const Section* section = binary_.elf().find_section(name)) {
        add({section->range.begin}, kLargestHelper);
        found_.insert(section->range);
      }
    }
    add_crtbegin();
    for (const Symbol& symbol : binary_.symbols()) {
      const CheckedFunction* function =
          is_startup_name(symbol.name) ? function_at(symbol.range.begin) : nullptr;
      if (function != nullptr && function->range.size() <= kLargestHelper)
        found_.insert(function->range);
    }
    return {found_.begin(), found_.end()};
  }

 private:
  const CheckedFunction* function_at(Address address) const {
    const auto after = std::ranges::upper_bound(
        functions_, address, {}, [](const CheckedFunction& each) { return each.range.begin; });
    return after != functions_.begin() && after[-1].range.contains(address) ? &after[-1] : nullptr;
  }

  bool may_be_helper(CodeAddress start, uint64_t largest = kLargestHelper) const {
    const CheckedFunction* function = function_at(start.address);
    const Symbol* symbol = binary_.function_at(start.address);
    return function != nullptr && function->range.size() <= largest &&
           (symbol == nullptr || is_startup_name(symbol->name));
  }

  // Where nothing names it, a function is taken to start after a leading nop.
  CodeAddress past_nop(CodeAddress start) {
    const Located first = Cursor(decoder_, binary_, start).next();
    return first->is_nop && function_at(start.address) == nullptr ? first.next() : start;
  }

  void add(CodeAddress start, uint64_t largest_callee) {
    start = past_nop(start);
    const CheckedFunction* function = function_at(start.address);
    if (function == nullptr || !found_.insert(function->range).second) return;
    std::vector<CodeAddress> callees;
    const Address end = std::min(function->range.end, start.address + kLargestHelper);
    for (Cursor cursor(decoder_, binary_, start); cursor.position().address < end;) {
      const Located located = cursor.next();
      if (located->flow == Flow::undecodable) break;
      if ((located->flow == Flow::call || located->flow == Flow::jump) && located->is_direct())
        callees.push_back(located.destination());
    }
    for (const CodeAddress callee : callees) {
      // In a static program they call the C library too, which has rows and lies far off.
      const CheckedFunction* called = function_at(callee.address);
      const bool is_near =
          callee.address < start.address && start.address - callee.address <= 2 * kLargestHelper;
      if (may_be_helper(callee, largest_callee) && (is_near || called->verdict == Verdict::no_cfi))
        add(callee, std::min(largest_callee, kLargestHelper));
    }
  }

  // In a program that is not position-independent, glibc has one just after the entry point.
  void add_jump_to_main(CodeAddress start) {
    const Located jump = Cursor(decoder_, binary_, start).next();
    const Range range{start.address, jump.end()};
    if (jump->flow == Flow::jump && may_be_helper(start) &&
        function_at(start.address)->range == range)
      found_.insert(range);
  }

  std::vector<CodeAddress> helpers_in(int64_t address_tag, int64_t size_tag,
                                      const char* name) const {
    // Only those with a priority come before crtbegin.o's.
    constexpr uint64_t kMostToConsider = 256;
    const ElfFile& elf = binary_.elf();
    const Address address = elf.dynamic_value(address_tag).value_or(0);
    const Section* section = elf.find_section(name);
    const Range array = section != nullptr
                            ? section->range
                            : Range{address, address + elf.dynamic_value(size_tag).value_or(0)};
    std::vector<CodeAddress> helpers;
    const unsigned word = binary_.arch().word_size;
    for (uint64_t i = 0; i < std::min(array.size() / word, kMostToConsider); ++i) {
      const std::optional<Address> pointer = binary_.pointer_at(array.begin + i * word);
      if (pointer && may_be_helper(binary_.arch().code_address(*pointer)))
        helpers.push_back(binary_.arch().code_address(*pointer));
    }
    return helpers;
  }

  void add_crtbegin() {
    const auto destructors = helpers_in(DT_FINI_ARRAY, DT_FINI_ARRAYSZ, ".fini_array");
    for (const CodeAddress constructor :
         helpers_in(DT_INIT_ARRAY, DT_INIT_ARRAYSZ, ".init_array")) {
      for (const CodeAddress destructor : destructors) {
        const auto [low, high] = std::minmax(constructor.address, destructor.address);
        if (high - low > kLargestHelper) continue;
        add(constructor, kLargestHelper);
        add(destructor, kLargestHelper);
        return;
      }
    }
  }

  const Binary& binary_;
  std::span<const CheckedFunction> functions_;
  Decoder decoder_;
  std::set<Range> found_;
};

}  // namespace

std::vector<Range> find_startup_code(const Binary& binary,
                                     std::span<const CheckedFunction> functions) {
  return StartupSearch(binary, functions).run();
}

}  // namespace unspool
