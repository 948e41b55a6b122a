// The man page and shell completion, both from the commands' own descriptions.
#include <fmt/ranges.h>

#include "cli/command.h"
#include "cli/output.h"
#include "report/check/advice.h"

namespace unspool::cli {
namespace {

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options = command.options;
  options.push_back({"--format", static_cast<std::string*>(nullptr), "How to print results", "",
                     command.formats});
  options.push_back({"-j,--jobs", static_cast<std::string*>(nullptr),
                     "Threads to use; the default is every core", "N"});
  return options;
}

std::string replaced(std::string_view text, char letter, std::string_view by) {
  std::string result;
  for (const char& each : text) result += each == letter ? by : std::string_view(&each, 1);
  return result;
}

std::string man_page(const std::vector<Command>& commands) {
  const auto roff = [](std::string_view text) {
    return replaced(replaced(text, '\\', "\\e"), '-', "\\-");
  };
  std::string page = ".TH UNSPOOL 1 \"\" \"unspool " UNSPOOL_VERSION
                     "\"\n"
                     ".SH NAME\nunspool \\- compile, check and budget unwind tables\n"
                     ".SH SYNOPSIS\n.B unspool\n.I COMMAND\n[\\fIOPTION\\fR...]\n.SH COMMANDS\n";
  for (const Command& command : commands) {
    page += fmt::format(".SS {}\n{}.\n", command.name, roff(command.summary));
    for (const Option& option : options_of(command)) {
      const std::string value = option.choices.empty()
                                    ? option.value_name
                                    : fmt::to_string(fmt::join(option.choices, "|"));
      page += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n\\&{}.\n",
                          roff(replaced(option.names, ',', ", ")), roff(value), roff(option.help));
    }
    page += fmt::format(".PP\nExample:\n.EX\n{}\n.EE\n", roff(command.example));
  }
  page +=
      ".SH VERDICTS\nAn unwind row says where the caller's state is, for a range of "
      "instructions.\n\\fBcheck\\fR gives each function one of these.\n";
  for (const VerdictMeaning& each : verdict_meanings()) {
    page += fmt::format(".TP\n.B {}\n{}\n", roff(name_of(each.verdict)),
                        roff(replaced(fmt::format("{} {}", each.full, each.remedy), '`', "")));
  }
  return page + R"(.SH EXIT STATUS
.TP
.B 0
Done, and every gate holds.
.TP
.B 1
A gate failed: a row is wrong, a verdict that \fB\-\-fail\-on\fR names was found, a file has no
rows, a budget is passed, or a function lost its rules.
.TP
.B 2
Bad usage, an input that could not be read, or a selection that matches nothing.
A bad input does not stop the rest, and the highest code wins.
.SH ENVIRONMENT
.TP
.B NO_COLOR
Turns colour off.
.SH SEE ALSO
The manual, in \fIshare/doc/unspool\fR.
)";
}

std::string bash_completion(const std::vector<Command>& commands) {
  std::string names;
  std::string values;
  std::string options;
  for (const Command& command : commands) {
    names += command.name + ' ';
    std::string flags = "--help";
    for (const Option& option : options_of(command)) {
      if (!option.names.starts_with('-')) continue;
      flags += ' ' + replaced(option.names, ',', " ");
      if (option.choices.empty()) continue;
      values += fmt::format("    {}:{}) words='{}' ;;\n", command.name, option.names,
                            fmt::join(option.choices, " "));
    }
    options += fmt::format("    {}:*) [[ $2 == -* ]] && words='{}' ;;\n", command.name, flags);
  }
  return fmt::format(R"(# shellcheck shell=bash
_unspool() {{
  local words=
  case ${{COMP_WORDS[1]}}:$3 in
{}{}  esac
  ((COMP_CWORD == 1)) && words='{}--help --version'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -o default -F _unspool unspool
)",
                     values, options, names);
}

}  // namespace

Command manual_command(const std::vector<Command>& commands) {
  const auto kind = std::make_shared<std::string>();
  return {
      .name = "manual",
      .summary = "Print the man page, or completion for bash",
      .example = "source <(unspool manual bash)",
      .formats = {"text"},
      .options = {{"KIND", kind.get(), "Which to print", "", {"man", "bash"}, true}},
      .run =
          [kind, &commands](const std::string& /*format*/) {
            print(*kind == "man" ? man_page(commands) : bash_completion(commands));
            return Exit::ok;
          },
  };
}

}  // namespace unspool::cli
