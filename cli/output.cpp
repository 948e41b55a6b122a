#include "cli/output.h"

#include <llvm/Support/NativeFormatting.h>
#include <unistd.h>

#include <cstdio>

#include "base/text.h"

namespace unspool::cli {
namespace {

[[noreturn]] void fail_to_print() {
  fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

void print_message(std::string_view level, std::string_view message) {
  show_progress("");
  std::fflush(stdout);
  std::fputs(fmt::format("unspool: {}: {}\n", level, printable(message)).c_str(), stderr);
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) fail_to_print();
}

void flush_output() {
  if (std::fflush(stdout) != 0) fail_to_print();
}

void print_error(std::string_view message) { print_message("error", message); }
void print_warning(std::string_view message) { print_message("warning", message); }

void show_progress(std::string_view status) {
  static const bool on_terminal = isatty(STDERR_FILENO) != 0;
  static bool showing = false;
  if (!on_terminal || (!showing && status.empty())) return;
  showing = !status.empty();
  std::fputs(fmt::format("\r\x1b[K{}", status).c_str(), stderr);
}

std::string json_line(FunctionRef<void(Json&)> write_fields) {
  std::string line;
  llvm::raw_string_ostream stream(line);
  Json json(stream);
  json.object([&] { write_fields(json); });
  return line + '\n';
}

llvm::json::Value json_text(std::string_view text) {
  return llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text);
}

std::string hex(Address address) { return fmt::format("{:#x}", address); }

std::string counted(uint64_t count, std::string_view noun) {
  std::string digits;
  llvm::raw_string_ostream stream(digits);
  llvm::write_integer(stream, count, 0, llvm::IntegerStyle::Number);
  return fmt::format("{} {}{}", digits, noun, count == 1 ? "" : "s");
}

}  // namespace unspool::cli
