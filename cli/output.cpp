#include "cli/output.h"

#include <unistd.h>

#include <cstdio>

#include "base/output_file.h"

namespace unspool::cli {
namespace {

[[noreturn]] void fail_to_print() {
  fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

bool is_colour_terminal(int descriptor) {
  const auto setting = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value == nullptr ? "" : value);
  };
  return isatty(descriptor) != 0 && setting("NO_COLOR").empty() && setting("TERM") != "dumb";
}

void print_message(std::string_view level, Colour colour, std::string_view message) {
  show_progress("");
  std::fflush(stdout);
  std::fputs(
      fmt::format("unspool: {}: {}\n", coloured(level, colour, is_colour_terminal(STDERR_FILENO)),
                  printable(message))
          .c_str(),
      stderr);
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

void print_error(std::string_view message) { print_message("error", Colour::red, message); }
void print_warning(std::string_view message) { print_message("warning", Colour::magenta, message); }

void show_progress(std::string_view status) {
  static const bool on_terminal = isatty(STDERR_FILENO) != 0;
  static bool showing = false;
  if (!on_terminal || (!showing && status.empty())) return;
  showing = !status.empty();
  std::fputs(fmt::format("\r\x1b[K{}", status).c_str(), stderr);
}

bool wants_colour() {
  return is_colour_terminal(standard_output_is_taken() ? STDERR_FILENO : STDOUT_FILENO);
}

}  // namespace unspool::cli
