#include "cli/output.h"

#include <unistd.h>

#include <cstdio>

#include "base/output_file.h"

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
  if (standard_output_is_taken()) {
    std::fwrite(text.data(), 1, text.size(), stderr);
    return;
  }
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

bool wants_colour() {
  const char* no_colour = std::getenv("NO_COLOR");
  return isatty(standard_output_is_taken() ? STDERR_FILENO : STDOUT_FILENO) != 0 &&
         (no_colour == nullptr || *no_colour == '\0');
}

}  // namespace unspool::cli
