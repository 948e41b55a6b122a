// How a source is assembled.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace unspool {

// A compiler driver and its options, without the source, -c and -o.
class AssembleCommand {
 public:
  // Options that would write files, such as -MD, are dropped. So is `source`, if it is among them.
  AssembleCommand(const std::vector<std::string>& words, std::string directory,
                  const std::string& source);

  // Whether the source goes through the C preprocessor, and whether it is assembly at all.
  bool preprocesses() const { return language_ == "assembler-with-cpp"; }
  bool is_for_assembly() const { return language_.starts_with("assembler"); }

  // Where the tools would find a name that `includer` includes, which has its quotes or brackets.
  std::optional<std::string> find_include(std::string_view name, const std::string& includer,
                                          bool is_for_preprocessor) const;

  // Throws, with what the compiler said, unless it succeeds. `options` go after the user's.
  void run(const std::vector<std::string>& options, const std::string& input,
           const std::string& output) const;

  bool operator==(const AssembleCommand&) const = default;

 private:
  void note_search_path(const std::string& word, const std::string& next);

  std::vector<std::string> words_;
  std::string directory_;
  std::string language_;
  std::vector<std::string> quote_directories_;
  std::vector<std::string> directories_;
  std::vector<std::string> assembler_directories_;
};

// A build's compile_commands.json.
class CompileDatabase {
 public:
  explicit CompileDatabase(const std::string& build_directory);

  // A build may assemble a source in several ways. Throws if it has none.
  std::vector<AssembleCommand> commands_for(const std::string& source) const;

 private:
  struct Record {
    std::vector<std::string> words;
    std::string directory;
  };
  std::string path_;
  std::multimap<std::string, Record> by_source_;
};

// The one name of a file, however it was reached.
std::string canonical_path(const std::string& path);

}  // namespace unspool
