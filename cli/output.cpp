#include "cli/output.h"

#include <unistd.h>

#include <cstdio>

#include "base/output_file.h"
#include "base/progress.h"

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
  print_aside(fmt::format("unspool: {}: {}\n",
                          coloured(level, colour, is_colour_terminal(STDERR_FILENO)),
                          printable(message)));
}

}  // namespace

void print(std::string_view text) {
  if (text.empty()) return;
  if (standard_output_is_taken()) return print_aside(text);
  const auto hidden = hide_progress_for(STDOUT_FILENO);
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) fail_to_print();
}

void flush_output() {
  const auto hidden = hide_progress_for(STDOUT_FILENO);
  if (std::fflush(stdout) != 0) fail_to_print();
}

void print_aside(std::string_view text) {
  const auto hidden = hide_progress_for(STDERR_FILENO);
  std::fflush(stdout);
  std::fwrite(text.data(), 1, text.size(), stderr);
}

void print_error(std::string_view message) { print_message("error", Colour::red, message); }
void print_warning(std::string_view message) { print_message("warning", Colour::magenta, message); }

bool wants_colour() {
  return is_colour_terminal(standard_output_is_taken() ? STDERR_FILENO : STDOUT_FILENO);
}

}  // namespace unspool::cli
