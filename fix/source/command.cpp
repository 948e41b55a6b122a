#include "fix/source/command.h"

#include <fcntl.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/StringSaver.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "base/file.h"
#include "base/text.h"

namespace unspool {
namespace {

namespace fs = std::filesystem;
using llvm::StringRef;

// Returns the exit status. Its output and errors go to `log`.
int run_program(std::vector<std::string> words, const std::string& directory,
                const std::string& log) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, directory.c_str());
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot run {}: {}", words[0], std::generic_category().message(error));
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail_with_errno();
  }
  return status;
}

std::string first_complaints(std::string_view log) {
  constexpr size_t kMostLines = 4;
  std::vector<std::string_view> lines;
  while (!log.empty() && lines.size() < kMostLines) {
    const std::string_view line = trimmed(take_line(log));
    if (!line.empty() && !line.ends_with("Assembler messages:")) lines.push_back(line);
  }
  return llvm::join(lines.begin(), lines.end(), "; ");
}

std::vector<std::string> words_of(const llvm::json::Object& record) {
  std::vector<std::string> words;
  if (const llvm::json::Array* arguments = record.getArray("arguments")) {
    for (const llvm::json::Value& word : *arguments)
      words.emplace_back(word.getAsString().value_or(""));
    return words;
  }
  llvm::BumpPtrAllocator memory;
  llvm::StringSaver saver(memory);
  llvm::SmallVector<const char*> tokens;
  llvm::cl::TokenizeGNUCommandLine(record.getString("command").value_or(""), saver, tokens);
  return {tokens.begin(), tokens.end()};
}

// LLVM's parser recurses as deep as its input goes.
void require_shallow(std::string_view json) {
  constexpr int64_t kMostLevels = 64;
  int64_t depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '"') {
      is_in_string = !is_in_string;
    } else if (is_in_string) {
      if (json[i] == '\\') ++i;
    } else if (json[i] == '[' || json[i] == '{') {
      if (++depth > kMostLevels) fail("it nests more than {} deep", kMostLevels);
    } else if (json[i] == ']' || json[i] == '}') {
      --depth;
    }
  }
}

}  // namespace

std::string canonical_path(const std::string& path) {
  std::error_code error;
  const fs::path canonical = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : canonical.string();
}

AssembleCommand::AssembleCommand(const std::vector<std::string>& words, std::string directory,
                                 const std::string& source)
    : directory_(std::move(directory)),
      language_(llvm::StringSwitch<std::string>(fs::path(source).extension().string())
                    .Case(".s", "assembler")
                    .Cases(".S", ".sx", "assembler-with-cpp")
                    .Default("")) {
  const std::string source_name = canonical_path(source);
  for (size_t i = 0; i < words.size(); ++i) {
    const StringRef word = words[i];
    const std::string next = i + 1 < words.size() ? words[i + 1] : "";
    const bool takes_file =
        word == "-o" || word == "-MF" || word == "-MT" || word == "-MQ" || word == "-MJ";
    if (word.starts_with("-x")) language_ = word == "-x" ? next : word.substr(2).str();
    if (takes_file || word == "-x") ++i;
    const bool is_dropped =
        takes_file || word == "-c" || word == "--" || word.starts_with("-x") ||
        word.starts_with("-M") || word.starts_with("-Wp,-M") || word.starts_with("-save-temps") ||
        word == "-gsplit-dwarf" ||
        (!word.starts_with("-") && canonical_path(fs::path(directory_) / words[i]) == source_name);
    if (is_dropped) continue;
    note_search_path(words[i], next);
    words_.push_back(words[i]);
  }
  if (words_.empty() || words_[0].starts_with('-')) words_.insert(words_.begin(), "cc");
  if (const std::string tool = fs::path(words_[0]).filename();
      tool == "as" || tool.ends_with("-as"))
    fail("name the gcc or clang that runs {}, and give it the options with -Wa", tool);
  if (!language_.empty()) words_.insert(words_.end(), {"-x", language_});
}

void AssembleCommand::note_search_path(const std::string& word, const std::string& next) {
  const auto note = [&](StringRef option, std::vector<std::string>& directories) {
    if (word.starts_with(option))
      directories.push_back(fs::path(directory_) /
                            (word == option ? next : word.substr(option.size())));
  };
  note("-iquote", quote_directories_);
  note("-I", directories_);
  note("-isystem", directories_);
  note("-Wa,-I,", assembler_directories_);
  note("-Wa,-I", assembler_directories_);
}

std::optional<std::string> AssembleCommand::find_include(std::string_view name,
                                                         const std::string& includer,
                                                         bool is_for_preprocessor) const {
  if (name.size() <= 2) return std::nullopt;
  std::vector<std::string> search;
  if (!is_for_preprocessor) {
    search.push_back(directory_);
  } else if (name.starts_with('"')) {
    search.push_back(fs::absolute(includer).parent_path());
    search.insert(search.end(), quote_directories_.begin(), quote_directories_.end());
  }
  search.insert(search.end(), directories_.begin(), directories_.end());
  if (!is_for_preprocessor)
    search.insert(search.end(), assembler_directories_.begin(), assembler_directories_.end());
  for (const fs::path directory : search) {
    std::error_code ignored;
    fs::path path = fs::absolute(directory / name.substr(1, name.size() - 2));
    if (fs::is_regular_file(path, ignored)) return path;
  }
  return std::nullopt;
}

void AssembleCommand::run(const std::vector<std::string>& options, const std::string& input,
                          const std::string& output) const {
  std::vector<std::string> words = words_;
  words.insert(words.end(), options.begin(), options.end());
  words.insert(words.end(), {fs::absolute(input), "-o", output});
  const std::string log = output + ".log";
  if (run_program(std::move(words), directory_, log) == 0) return;
  fail("{} failed: {}", words_[0], first_complaints(as_text(map_file(log).bytes)));
}

CompileDatabase::CompileDatabase(const std::string& build_directory)
    : path_(build_directory.ends_with(".json")
                ? fs::path(build_directory)
                : fs::path(build_directory) / "compile_commands.json") {
  in_context(path_, [&] {
    const File file = map_file(path_);
    require_shallow(as_text(file.bytes));
    llvm::Expected<llvm::json::Value> json = llvm::json::parse(as_text(file.bytes));
    if (!json) fail("{}", toString(json.takeError()));
    if (json->getAsArray() == nullptr) fail("it is not a list of commands");
    for (const llvm::json::Value& value : *json->getAsArray()) {
      const llvm::json::Object* record = value.getAsObject();
      if (record == nullptr) fail("it is not a list of commands");
      const fs::path directory =
          fs::absolute(path_).parent_path() / record->getString("directory").value_or("").str();
      const fs::path source = directory / record->getString("file").value_or("").str();
      by_source_.emplace(canonical_path(source), Record{words_of(*record), directory});
    }
  });
}

std::vector<AssembleCommand> CompileDatabase::commands_for(const std::string& source) const {
  std::vector<AssembleCommand> commands;
  for (auto [each, end] = by_source_.equal_range(canonical_path(source)); each != end; ++each) {
    AssembleCommand command(each->second.words, each->second.directory, source);
    if (std::ranges::count(commands, command) == 0) commands.push_back(std::move(command));
  }
  if (commands.empty()) fail("{} has no command for it", path_);
  return commands;
}

}  // namespace unspool
