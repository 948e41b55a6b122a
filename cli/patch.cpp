#include "patcher/patch.h"

#include <filesystem>
#include <set>

#include "base/output_file.h"
#include "cli/inputs.h"
#include "report/tables/patched.h"

namespace unspool::cli {
namespace {

struct Options {
  std::vector<std::string> inputs;
  std::string output;
  bool in_place = false;
  bool sframe = false;
  TableOptions table;
};

// A copy of a program is one too, and that of a private file is private.
unsigned mode_of_copy(const std::string& path) {
  using std::filesystem::perms;
  std::error_code ignored;
  const perms mode = std::filesystem::status(path, ignored).permissions();
  return std::to_underlying((mode & perms::all) | perms::owner_write);
}

// The paths that were named, with every link resolved. In a copy of a system, an absolute link
// leads out of them, to the files of the system that we run on.
class NamedPaths {
 public:
  explicit NamedPaths(const std::vector<std::string>& inputs) {
    std::error_code ignored;
    for (const std::string& input : inputs)
      paths_.insert(std::filesystem::canonical(input, ignored));
  }

  bool contain(const std::string& file) const {
    std::error_code ignored;
    std::filesystem::path prefix;
    for (const std::filesystem::path& part : std::filesystem::canonical(file, ignored)) {
      prefix /= part;
      if (paths_.contains(prefix)) return true;
    }
    return false;
  }

 private:
  std::set<std::filesystem::path> paths_;
};

Outcome patch_one(const Options& options, const File& file, const std::string& format) {
  std::optional<OutputFile> output;
  if (!options.in_place) output.emplace(options.output, Output::binary, mode_of_copy(file.path));
  const Patched patched =
      patch(open_binary(file, options.table.debug, Accept::objects), options.sframe);
  if (options.in_place && patched.contents) output.emplace(file.path, Output::in_place);
  if (output) {
    output->write(patched.contents ? Bytes(*patched.contents) : file.bytes);
    output->commit();
  }
  const std::string& path = options.in_place ? file.path : options.output;
  return {format == "json" ? as_json(file, path, patched) : as_text(file, path, patched),
          patched.warnings};
}

Exit run(const Options& options, const std::string& format) {
  if (options.output.empty() != options.in_place) fail("give either -o or --in-place");
  std::error_code ignored;
  if (!options.in_place &&
      (options.inputs.size() > 1 || std::filesystem::is_directory(options.inputs[0], ignored))) {
    fail("-o names one output; for several inputs or a directory, use --in-place");
  }
  const NamedPaths named(options.inputs);
  const auto work = [&](const File& file) {
    if (options.in_place && !named.contain(file.path))
      throw NotABinary("is a link that leads out of the directory; name it to patch it");
    return patch_one(options, file, format);
  };
  return for_each_input(options.inputs, work, {.opens_packages = false});
}

}  // namespace

Command patch_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "patch",
      .summary = "Write a file again with repaired rows, which every unwinder reads",
      .example = "unspool patch libfoo.so -o fixed/libfoo.so",
      .options =
          std::vector<Option>{
              {"FILE",
               &options->inputs,
               "Binaries, objects, archives or directories",
               "",
               {},
               true},
              {"-o,--output", &options->output, "The file to write", "OUT"},
              {"--in-place", &options->in_place, "Replace each file that needs repair"},
              {"--sframe", &options->sframe, "Also write an .sframe section"}} +
          options->table.debug_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
