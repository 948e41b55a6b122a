#include "cli/address_parser.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>

#include <filesystem>

#include "base/text.h"
#include "formats/object/linked_objects.h"

namespace unspool::cli {
namespace {

// A line that some tool prints. Each number is that of a group in the pattern, or zero for none.
struct PastedForm {
  const char* pattern;
  unsigned module;
  unsigned symbol;  // with its offset
  unsigned address;
};

// A process's own addresses mean nothing in a file that was loaded elsewhere, so forms with a
// module or a symbol come first.
constexpr std::array kPastedForms{
    // Android: #00 pc 0004a1b2  /system/lib/libc.so (abort+164)
    PastedForm{R"(#[0-9]+ +pc +([0-9a-f]+) +([^ ]+))", 2, 0, 1},
    // glibc's backtrace_symbols: ./a.out(+0x1139)[0x55d0c1139], or ./a.out(main+0x1d) [0x401139]
    PastedForm{R"(([^ (]+)\(\+(0x[0-9a-f]+)\))", 1, 0, 2},
    PastedForm{R"(([^ (]+)\(([^ ()]+\+0x[0-9a-f]+)?\) ?\[(0x[0-9a-f]+)\])", 1, 2, 3},
    // Sanitizers: #0 0x55d0c1139 in main (/bin/a.out+0x1139). systemd: main (a.out + 0x1139)
    PastedForm{R"( \(([^ ()]+) ?\+ ?(0x[0-9a-f]+)\)( \(BuildId: [0-9a-f]+\))?$)", 1, 0, 2},
    PastedForm{R"(^([^ ()<]*(/[^ ()/]+|\.so[.0-9]*)) ?\+ ?(0x[0-9a-f]+)$)", 1, 0, 3},
    // gdb and objdump: => 0x401136 <main+16>:, 0000000000401126 <main>:, or <main+0x10>
    // An operand may have a symbol too, so the first form stops at the first ">".
    PastedForm{R"(^(=> *)?((0x)?[0-9a-f]+) *<([^+<>][^<>]*)>:)", 0, 4, 2},
    PastedForm{R"(^(=> *)?((0x)?[0-9a-f]+)? *<([^+].*)>(:.*)?$)", 0, 4, 2},
    // gdb's `info symbol`: main + 16 in section .text
    PastedForm{R"(^(.+) in section [^ ]+( of (.+))?$)", 3, 1, 0},
    // Linux: do_exit+0x10/0x40
    PastedForm{R"(([^ :]+\+0x[0-9a-f]+)/0x[0-9a-f]+)", 0, 1, 0},
    // perf script: 7f3a1139 main+0x1d (/bin/a.out)
    PastedForm{R"(^([0-9a-f]+) (.+\+0x[0-9a-f]+) \((.+)\)$)", 3, 2, 1},
    // An address with something round it: #1  0x401139 in main (), *0x401139, [<00401139>]
    PastedForm{R"(^(=>|#[0-9]+|[[<*"'`(]*) *(0x[0-9a-f]+|[0-9a-f]{8,})([]>,;:"'`) 	].*)?$)", 0,
               0, 2},
    // objdump: 1139:	55	push %rbp
    PastedForm{R"(^([0-9a-f]+)(:([ 	].*)?|,)$)", 0, 0, 1},
};

const std::vector<llvm::Regex>& pasted_patterns() {
  static const std::vector<llvm::Regex> patterns = [] {
    std::vector<llvm::Regex> all;
    for (const PastedForm& form : kPastedForms)
      all.emplace_back(form.pattern, llvm::Regex::IgnoreCase);
    return all;
  }();
  return patterns;
}

// Decimal, as gdb prints it, unless it has "0x" or a letter.
std::optional<uint64_t> parse_offset(std::string_view text) {
  uint64_t decimal = 0;
  return llvm::to_integer(text, decimal, 10) ? decimal : parse_hex(text);
}

bool is_list_of_numbers(std::string_view text) {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(text, words, " \t,;");
  return words.size() > 1 && std::ranges::all_of(words, [](llvm::StringRef word) {
           return parse_hex(word).has_value();
         });
}

// "libc" for /lib/libc.so.6, libc.so.6.uwt and libc-2.31.so.
std::string stem_of(std::string_view path) {
  const std::string name = std::filesystem::path(path).filename();
  const llvm::StringRef stem = llvm::StringRef(name).split('.').first;
  return (name.contains(".so") ? stem.rtrim("-0123456789") : stem).str();
}

}  // namespace

AddressParser::AddressParser(std::string path, const Binary* binary)
    : module_(std::move(path)), binary_(binary) {
  if (binary != nullptr) symbols_.emplace(*binary);
}

Address AddressParser::parse(std::string_view text) {
  if (const std::optional<Address> number = parse_hex(text))
    return llvm::isDigit(text[0]) ? noting_if_outside(*number) : parse_word(text, *number);
  if (const std::optional<Address> address = parse_symbol_and_offset(text)) return *address;
  if (is_list_of_numbers(text)) fail("\"{}\" is several addresses; give each on its own", text);
  if (const std::optional<Address> address = parse_pasted(text)) return *address;
  if (!symbols_) fail("\"{}\" is not a hexadecimal address, and a sidecar has no symbols", text);
  fail("\"{}\" is neither a hexadecimal address nor a symbol", text);
}

// Such as "add", which is a name and a number.
Address AddressParser::parse_word(std::string_view text, Address as_number) {
  if (const std::optional<Address> symbol = find_symbol(text)) {
    if (!binary_->elf().bytes_at(as_number).empty() && !std::exchange(has_met_word_, true)) {
      warnings_.push_back(fmt::format("\"{}\" was read as a symbol; for the address, write {:#x}",
                                      text, as_number));
    }
    return *symbol;
  }
  if (std::ranges::all_of(text, llvm::isAlpha) && !std::exchange(has_met_word_, true)) {
    warnings_.push_back(
        fmt::format("\"{}\" is no symbol here, so it was read as {:#x}", text, as_number));
  }
  return noting_if_outside(as_number);
}

std::optional<Address> AddressParser::parse_pasted(std::string_view text) {
  constexpr size_t kLongestPastedLine = 4096;  // matching takes quadratic time
  if (text.size() > kLongestPastedLine) return std::nullopt;
  for (size_t i = 0; i < kPastedForms.size(); ++i) {
    llvm::SmallVector<llvm::StringRef> groups;
    if (!pasted_patterns()[i].match(text, &groups)) continue;
    const auto group = [&](unsigned number) { return number == 0 ? "" : groups[number]; };
    const PastedForm& form = kPastedForms[i];
    if (!group(form.module).empty()) require_this_module(group(form.module));
    const std::optional<Address> address = parse_hex(group(form.address));
    try {
      if (const auto named = parse_symbol_and_offset(group(form.symbol))) {
        // A file is loaded at a whole number of pages.
        constexpr uint64_t kSmallestPage = 4096;
        if (address && (*address - *named) % kSmallestPage != 0) {
          warnings_.push_back(
              fmt::format("{:#x} cannot be {} in this file; is it from another build?", *address,
                          group(form.symbol).str()));
        }
        return named;
      }
    } catch (const Error&) {
      if (!address) throw;  // or else it tells which of several symbols is meant
    }
    if (address) return noting_if_outside(*address);
  }
  return std::nullopt;
}

std::optional<Address> AddressParser::parse_symbol_and_offset(std::string_view text) {
  const size_t plus = text.rfind('+');
  const std::optional<uint64_t> offset =
      plus == std::string_view::npos ? std::nullopt : parse_offset(trimmed(text.substr(plus + 1)));
  const std::string_view name = offset ? trimmed(text.substr(0, plus)) : text;
  std::optional<Address> start = find_symbol(name);
  // objdump gives a version even to a symbol that has none.
  if (!start && name.contains("@@")) start = find_symbol(name.substr(0, name.find("@@")));
  if (!start) return std::nullopt;
  const uint64_t distance = offset ? *offset : 0;
  if (binary_->objects() != nullptr && distance > binary_->bytes_at(*start).size())
    fail("\"{}\" is past the end of its section", text);
  if (*start + distance < *start) fail("the offset in \"{}\" is too large", text);
  return *start + distance;
}

std::optional<Address> AddressParser::find_symbol(std::string_view name) {
  if (!symbols_ || name.empty()) return std::nullopt;
  if (const auto known = known_symbols_.find(std::string(name)); known != known_symbols_.end())
    return known->second;
  const std::vector<Symbol> symbols = symbols_->find(name);
  if (symbols.empty()) return find_section(name);
  const auto global = std::ranges::find(symbols, true, &Symbol::global);
  if (symbols.size() > 1 && global == symbols.end()) {
    fail("\"{}\" names {} local symbols, such as {:#x} and {:#x}; give an address", name,
         symbols.size(), symbols[0].range.begin, symbols[1].range.begin);
  }
  const Symbol& meant = global == symbols.end() ? symbols[0] : *global;
  return known_symbols_[std::string(name)] = meant.range.begin;
}

// In an object file, ".text.f", or in an archive "f.o:.text".
std::optional<Address> AddressParser::find_section(std::string_view name) const {
  if (binary_->objects() == nullptr) return std::nullopt;
  const size_t colon = name.find(':');
  const std::vector<Range> sections =
      colon == std::string_view::npos
          ? binary_->objects()->code_sections("", name)
          : binary_->objects()->code_sections(name.substr(0, colon), name.substr(colon + 1));
  if (sections.size() > 1)
    fail("\"{}\" names {} sections; give MEMBER:SECTION, or a symbol", name, sections.size());
  return sections.empty() ? std::nullopt : std::optional(sections[0].begin);
}

// A bare number is an offset into an object's only section of code, or else into its .text.
Address AddressParser::from_offset(Address offset) const {
  std::vector<Range> sections = binary_->objects()->code_sections();
  if (sections.size() > 1) sections = binary_->objects()->code_sections("", ".text");
  if (sections.size() != 1)
    fail("{:#x} could be in any section; give SECTION+OFFSET or SYMBOL+OFFSET", offset);
  if (offset > sections[0].size()) fail("{:#x} is past the end of its section", offset);
  return sections[0].begin + offset;
}

void AddressParser::require_this_module(std::string_view module) const {
  if (stem_of(module) == stem_of(module_)) return;
  fail("that address is in {}, not in {}; if they are one file, give the address alone", module,
       module_);
}

Address AddressParser::noting_if_outside(Address address) {
  if (binary_ != nullptr && binary_->objects() != nullptr) return from_offset(address);
  if (binary_ == nullptr || has_met_outside_address_) return address;
  const auto& segments = binary_->elf().loaded_segments();
  if (segments.empty() || address <= segments.back().range.end) return address;
  has_met_outside_address_ = true;
  warnings_.push_back(
      fmt::format("{:#x} is past the end of {}; if it is from a running process, subtract the "
                  "address that the file was loaded at",
                  address, module_));
  return address;
}

}  // namespace unspool::cli
