#include <llvm/ADT/StringRef.h>
#include <llvm/Support/ErrorHandling.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "cli/command.h"
#include "cli/heap.h"
#include "cli/output.h"

namespace unspool::cli {
namespace {

constexpr unsigned kMaxThreads = 1024;

// An unset variable in a script must not turn a gate off, or choose a default. The parser would
// take "" for no value, and the next argument for the value of `--baseline=`.
void refuse_empty_values(std::span<const char* const> arguments) {
  std::string_view previous;
  for (const std::string_view argument : arguments) {
    if (argument == "--") return;
    const size_t equals = argument.starts_with("--") ? argument.find('=') : std::string_view::npos;
    const bool is_joined = equals != std::string_view::npos;
    const std::string_view name = is_joined ? argument.substr(0, equals) : previous;
    const std::string_view value = is_joined ? argument.substr(equals + 1) : argument;
    if (name.starts_with('-') && value.find_first_not_of(" \t,") == std::string_view::npos)
      fail("{} was given an empty value", name);
    previous = is_joined ? "" : argument;
  }
}

// So that an output which is one of them is refused before any work.
void note_inputs(const CLI::App& command) {
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_positional()) std::ranges::for_each(option->results(), note_input);
  }
}

// A limit of "nan" would never be passed.
std::string refuse_unless_plain_number(const std::string& text) {
  const bool is_plain = text.find_first_not_of("0123456789.") == std::string::npos;
  return is_plain ? "" : fmt::format(R"("{}" is not a number such as 95 or 99.5)", text);
}

std::string refuse_unless_whole_number(const std::string& text) {
  uint64_t ignored = 0;
  return llvm::StringRef(text).getAsInteger(0, ignored)
             ? fmt::format(R"("{}" is not a whole number of 0 or more)", text)
             : "";
}

std::string refuse_unless_directory(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ? "" : path + ": no such directory";
}

// "; did you mean ...?", if one of `known` is a slip of the hand away from `typed`.
std::string suggestion_for(llvm::StringRef typed, const std::vector<std::string>& known) {
  constexpr unsigned kMostSlips = 2;
  const auto distance = [&](llvm::StringRef name) {
    return name.starts_with(typed) ? 1 : name.edit_distance_insensitive(typed);
  };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (nearest == known.end() || distance(*nearest) > kMostSlips) return "";
  return fmt::format("; did you mean `{}`?", *nearest);
}

// The parser's own words for a mistyped name are "A subcommand is required".
void refuse_unknown_name(const CLI::App& app) {
  const bool has_command = !app.get_subcommands().empty();
  std::vector<std::string> known;
  if (has_command) {
    for (const CLI::Option* option : app.get_subcommands()[0]->get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
  } else {
    for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  }
  for (const std::string& typed : app.remaining(/*recurse=*/true)) {
    if (typed == "--" || has_command != typed.starts_with('-')) continue;
    const std::string name = typed.substr(0, typed.find('='));
    const std::string suggestion = suggestion_for(name, known);
    fail("there is no {} `{}`{}", has_command ? "option" : "command", name,
         suggestion.empty() ? "; see --help" : suggestion);
  }
}

// The parser would take them for more positionals. Returns how many arguments are left for it.
size_t take_passed_on(const Command& command, std::span<const char* const> arguments) {
  const auto option = std::ranges::find(command.options, "--", &Option::names);
  const auto dashes = std::ranges::find(arguments, std::string_view("--"));
  if (option == command.options.end() || dashes == arguments.end()) return arguments.size();
  std::get<std::vector<std::string>*>(option->target)->assign(dashes + 1, arguments.end());
  return dashes - arguments.begin();
}

void add_option(CLI::App& app, const Option& option) {
  if (option.names == "--") return;
  CLI::Option* added = std::visit(
      [&]<class T>(T* target) {
        if constexpr (std::is_same_v<T, bool>) {
          return app.add_flag(option.names, *target, option.help);
        } else {
          CLI::Option* value = app.add_option(option.names, *target, option.help);
          if (std::is_same_v<T, std::optional<uint64_t>>) value->check(refuse_unless_whole_number);
          if (std::is_same_v<T, std::optional<double>>) value->check(refuse_unless_plain_number);
          if (std::is_same_v<T, std::vector<std::string>> && value->nonpositional()) {
            value->allow_extra_args(false);
            if (!option.choices.empty()) value->delimiter(',');
          }
          return value->type_name(option.value_name);
        }
      },
      option.target);
  if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
  if (option.is_directory) added->check(refuse_unless_directory);
  added->required(option.required);
}

// `unspool help check` is `unspool check --help`.
std::vector<const char*> arguments_of(int argc, char** argv) {
  std::vector<const char*> arguments(argv, argv + argc);
  if (argc > 1 && arguments[1] == std::string_view("help")) {
    arguments.erase(arguments.begin() + 1);
    arguments.push_back("--help");
  }
  return arguments;
}

Exit run(const std::vector<const char*>& arguments) {
  std::vector commands{compile_command(),   lookup_command(),     dump_command(),
                       check_command(),     fix_command(),        budget_command(),
                       diff_command(),      export_command(),     unwind_command(),
                       record_command(),    safepoints_command(), patch_command(),
                       symbolize_command(), arch_command()};
  commands.push_back(manual_command(commands));
  std::string format = "text";
  unsigned threads = 0;

  CLI::App app("Compiles, checks and budgets unwind tables.", "unspool");
  app.set_version_flag("--version", "unspool " UNSPOOL_VERSION);
  app.footer("`unspool help COMMAND` describes one.");
  app.require_subcommand(1);
  app.fallthrough();
  app.add_option("-j,--jobs", threads, "Threads to use; the default is every core")
      ->check(CLI::Range(1U, kMaxThreads).description(""))
      ->type_name("N");
  app.add_option("--format", format, "text, or json with one object a line")->type_name("FORMAT");
  // To set up every command's parser takes as long as to compile a small file.
  const auto named = arguments.size() > 1
                         ? std::ranges::find(commands, arguments[1], &Command::name)
                         : commands.end();
  for (const Command& command :
       named == commands.end() ? std::span(commands) : std::span(named, 1)) {
    CLI::App& parser = *app.add_subcommand(command.name, command.summary);
    for (const Option& option : command.options) add_option(parser, option);
    add_option(parser, {"--format", &format, "How to print results; the default is the first",
                        "FORMAT", command.formats});
    parser.footer("Also -j N, the number of threads.\n\nExample:\n  " + command.example);
  }
  if (arguments.size() <= 1) {
    std::fputs(app.help().c_str(), stderr);
    return Exit::bad_input;
  }
  refuse_empty_values(arguments);
  const size_t count =
      named == commands.end() ? arguments.size() : take_passed_on(*named, arguments);
  try {
    app.parse(static_cast<int>(count), arguments.data());
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0 || app.get_subcommands().empty()) refuse_unknown_name(app);
    if (error.get_exit_code() != 0) fail("{}; see --help", error.what());
    app.exit(error);
    return Exit::ok;
  }

  const Command& command =
      *std::ranges::find(commands, app.get_subcommands()[0]->get_name(), &Command::name);
  if (std::ranges::count(command.formats, format) == 0) {
    fail("{} has no format \"{}\"", command.name, format);
  }
  note_inputs(*app.get_subcommands()[0]);
  set_thread_count(threads);
  // The program that `record` runs has the terminal.
  std::optional<ProgressDisplay> progress;
  if (command.name != "record") progress.emplace("unspool " + command.name);
  const Exit exit = command.run(format);
  flush_output();
  return exit;
}

}  // namespace
}  // namespace unspool::cli

int main(int argc, char** argv) try {
  unspool::cli::prepare_heap();
  // LLVM's containers would abort, without a word of which file was too large.
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
  return static_cast<int>(unspool::cli::run(unspool::cli::arguments_of(argc, argv)));
} catch (const std::bad_alloc&) {
  unspool::cli::print_error("out of memory");
  return static_cast<int>(unspool::cli::Exit::bad_input);
} catch (const std::exception& error) {
  unspool::cli::print_error(error.what());
  return static_cast<int>(unspool::cli::Exit::bad_input);
}
