// A command, described as data. Only main.cpp sees the option parser, which is slow to compile.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace unspool::cli {

enum class Exit : uint8_t { ok, gate_failed, bad_input };

struct Option {
  std::string names;  // "-o,--output", a positional's name, or "--" for all that follows that
  std::variant<bool*, std::string*, std::vector<std::string>*, std::optional<uint64_t>*,
               std::optional<double>*>
      target;
  std::string help;
  std::string value_name{};
  std::vector<std::string> choices{};  // a list of them is separated by commas
  bool required = false;
  bool is_directory = false;  // which has to be there
};

struct Command {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<std::string> formats{"text", "json"};
  std::vector<Option> options;
  std::function<Exit(const std::string& format)> run;
};

Command arch_command();
Command budget_command();
Command check_command();
Command compile_command();
Command diff_command();
Command dump_command();
Command export_command();
Command fix_command();
Command lookup_command();
Command patch_command();
Command record_command();
Command safepoints_command();
Command symbolize_command();
Command unwind_command();

// Describes `commands`, which outlive it, as a man page or for the shell.
Command manual_command(const std::vector<Command>& commands);

}  // namespace unspool::cli
