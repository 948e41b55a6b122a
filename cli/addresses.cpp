#include "cli/addresses.h"

#include <llvm/Support/FileSystem.h>
#include <unistd.h>

#include "base/progress.h"
#include "base/text.h"
#include "cli/output.h"

namespace unspool::cli {
namespace {

void for_each_line_of_stdin(FunctionRef<void(std::string_view)> visit,
                            FunctionRef<void()> before_waiting) {
  constexpr size_t kLongestLine = 1 << 20;
  std::vector<char> buffer(kLongestLine);
  std::string_view rest;
  bool after_cr = false;
  for (bool is_start = true;; is_start = false) {
    before_waiting();
    if (rest.size() == buffer.size()) fail("standard input: a line is longer than 1 MiB");
    const size_t kept = std::ranges::copy(rest, buffer.begin()).out - buffer.begin();
    auto hidden = hide_progress_for(STDIN_FILENO);
    auto count = llvm::sys::fs::readNativeFile(llvm::sys::fs::getStdinHandle(),
                                               llvm::MutableArrayRef(buffer).drop_front(kept));
    hidden = {};
    if (!count) fail("standard input: {}", toString(count.takeError()));
    rest = {buffer.data(), kept + *count};
    if (is_start) in_context("standard input", [&] { refuse_utf16(rest); });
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

Exit for_each_address(const std::vector<std::string>& arguments, AddressParser parser,
                      FunctionRef<void(Address)> visit, FunctionRef<void()> before_waiting) {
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
    for (const std::string& warning : parser.take_warnings()) {
      before_waiting();
      print_warning(warning);
    }
    if (address) visit(*address);
  };
  if (arguments.empty()) for_each_line_of_stdin(visit_text, before_waiting);
  for (const std::string& argument : arguments) visit_text(argument);
  before_waiting();
  return exit;
}

}  // namespace unspool::cli
