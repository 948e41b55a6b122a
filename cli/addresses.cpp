#include "cli/addresses.h"

#include <llvm/Support/FileSystem.h>

#include "base/text.h"
#include "cli/output.h"

namespace unspool::cli {
namespace {

void for_each_line_of_stdin(FunctionRef<void(std::string_view)> visit,
                            FunctionRef<void()> before_waiting) {
  constexpr size_t kLongestLine = 1 << 20;
  std::vector<char> buffer(kLongestLine);
  std::string_view rest;
  for (bool after_cr = false;;) {
    before_waiting();
    if (rest.size() == buffer.size()) fail("standard input: a line is longer than 1 MiB");
    const size_t kept = std::ranges::copy(rest, buffer.begin()).out - buffer.begin();
    auto count = llvm::sys::fs::readNativeFile(llvm::sys::fs::getStdinHandle(),
                                               llvm::MutableArrayRef(buffer).drop_front(kept));
    if (!count) fail("standard input: {}", toString(count.takeError()));
    rest = {buffer.data(), kept + *count};
    if (*count == 0) return visit(rest);
    // A read may end between the two bytes of a CRLF.
    const bool ends_in_cr = rest.ends_with('\r');
    if (std::exchange(after_cr, ends_in_cr) && rest.starts_with('\n')) rest.remove_prefix(1);
    std::string_view lines = rest.substr(0, rest.find_last_of("\r\n") + 1);
    rest.remove_prefix(lines.size());
    while (!lines.empty()) visit(take_line(lines));
  }
}

}  // namespace

Address AddressParser::parse(std::string_view text) {
  if (const std::optional<Address> address = parse_hex(text)) return *address;
  if (!symbols_) {
    fail("\"{}\" is not a hexadecimal address, and a sidecar has no symbols", text);
  }
  const size_t plus = text.rfind('+');
  const auto offset =
      plus == std::string_view::npos ? std::nullopt : parse_hex(trimmed(text.substr(plus + 1)));
  const std::string name(offset ? trimmed(text.substr(0, plus)) : text);
  if (!known_symbols_.contains(name)) {
    const std::vector<Symbol> symbols = symbols_->find(name);
    if (symbols.empty()) fail("\"{}\" is neither a hexadecimal address nor a symbol", text);
    const auto global = std::ranges::find(symbols, true, &Symbol::global);
    if (symbols.size() > 1 && global == symbols.end()) {
      fail("\"{}\" names {} local symbols, such as {:#x} and {:#x}; give an address", name,
           symbols.size(), symbols[0].range.begin, symbols[1].range.begin);
    }
    known_symbols_[name] = (global == symbols.end() ? symbols[0] : *global).range.begin;
  }
  return known_symbols_[name] + offset.value_or(0);
}

Exit for_each_address(const std::vector<std::string>& arguments, const Binary* binary,
                      FunctionRef<void(Address)> visit, FunctionRef<void()> before_waiting) {
  AddressParser parser(binary);
  Exit exit = Exit::ok;
  size_t line_number = 0;
  const auto visit_text = [&](std::string_view text) {
    ++line_number;
    text = trimmed(text);
    if (text.empty() && arguments.empty()) return;
    std::optional<Address> address;
    try {
      address = parser.parse(text);
    } catch (const Error& error) {
      before_waiting();
      print_error(arguments.empty()
                      ? fmt::format("standard input, line {}: {}", line_number, error.what())
                      : error.what());
      exit = Exit::bad_input;
    }
    if (address) visit(*address);
  };
  if (arguments.empty()) for_each_line_of_stdin(visit_text, before_waiting);
  for (const std::string& argument : arguments) visit_text(argument);
  before_waiting();
  return exit;
}

}  // namespace unspool::cli
