// The man page and shell completion, both from the commands' own descriptions.
#include <fmt/ranges.h>

#include "cli/command.h"
#include "cli/output.h"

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
      page += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}.\n",
                          roff(replaced(option.names, ',', ", ")), roff(value), roff(option.help));
    }
    page += fmt::format(".PP\nExample:\n.EX\n{}\n.EE\n", roff(command.example));
  }
  return page +
         ".SH EXIT STATUS\n0 if every gate holds, 1 if one failed, and 2 for bad usage or bad "
         "input.\n"
         ".SH ENVIRONMENT\n.TP\n.B NO_COLOR\nTurns colour off.\n";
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
