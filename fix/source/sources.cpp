#include "fix/source/sources.h"

#include <filesystem>
#include <fstream>
#include <ranges>

#include "base/text.h"

namespace unspool {

namespace {

namespace fs = std::filesystem;

std::string shortest_name_of(const std::string& path) {
  std::error_code ignored;
  const std::string relative = fs::path(path).lexically_proximate(fs::current_path(ignored));
  if (relative.starts_with("..")) return path;
  // Past a symbolic link, ".." is not what it seems.
  return relative.contains("..") ? relative : fs::path(relative).lexically_normal().string();
}

std::vector<TextEdit> no_edits(SourceText& /*file*/, ParsedSource& /*parsed*/) { return {}; }

}  // namespace

Sources::Sources(const std::vector<std::string>& editable) {
  std::ranges::transform(editable, std::back_inserter(editable_), canonical_path);
}

SourceText* Sources::open(const std::string& path) {
  const std::string name = canonical_path(path);
  if (const auto known = by_path_.find(name); known != by_path_.end())
    return locked_.contains(&opened_[known->second]) ? nullptr : &opened_[known->second];
  const auto covers = [&](const std::string& editable) {
    return name == editable || name.starts_with((fs::path(editable) / "").string());
  };
  if (std::ranges::none_of(editable_, covers)) return nullptr;
  opened_.emplace_back(shortest_name_of(path), std::string(as_text(map_file(path).bytes)));
  by_path_[name] = opened_.size() - 1;
  return &opened_.back();
}

void Sources::restore(const std::deque<SourceText>& earlier) {
  std::ranges::copy(earlier, opened_.begin());
}

Assembler::Assembler(Sources& sources, std::string source, AssembleCommand command)
    : sources_(sources),
      source_(std::move(source)),
      command_(std::move(command)),
      directory_(fs::absolute(fs::temp_directory_path()) / "unspool-XXXXXX") {
  if (mkdtemp(directory_.data()) == nullptr) in_context(directory_, fail_with_errno);
}

Assembler::~Assembler() {
  std::error_code ignored;
  fs::remove_all(directory_, ignored);
}

// No name of the user's is used, since it might need quoting in an #include.
std::string Assembler::new_path(std::string_view name) {
  return fmt::format("{}/{}-{}", directory_, ++files_made_, name);
}

std::string Assembler::write(std::string_view name, std::string_view contents) {
  std::string path = new_path(name);
  if (!(std::ofstream(path, std::ios::binary) << contents << std::flush))
    in_context(path, fail_with_errno);
  return path;
}

File Assembler::produce(std::vector<std::string> options, const std::string& input) {
  // A copy is not beside the files that it includes by a computed name.
  const fs::path home = fs::absolute(source_).parent_path();
  if (command_.preprocesses() && input != source_) options.push_back("-iquote" + home.string());
  const std::string output = new_path("output");
  command_.run(options, input, output);
  if (std::error_code ignored; !fs::exists(output, ignored))
    fail("the compiler does not take it for a source; for assembly, add `-x assembler-with-cpp`");
  // A mapping holds a descriptor, and there may be more sources than descriptors.
  const auto contents = std::make_shared<std::string>(as_text(map_file(output).bytes));
  return {output, bytes_of(*contents), contents};
}

File Assembler::assemble_original() { return produce({"-c"}, source_); }

File Assembler::assemble(const Arch& arch) { return produce({"-c"}, copy_sources(arch, no_edits)); }

std::set<const SourceText*> Assembler::files(const Arch& arch) {
  copy_sources(arch, no_edits);
  const auto files = copies_ | std::views::keys;
  return {files.begin(), files.end()};
}

std::string Assembler::preprocess(const std::string& copy) {
  return std::string(as_text(
      (command_.preprocesses() ? produce({"-E", "-P", "-g0"}, copy) : map_file(copy)).bytes));
}

File Assembler::assemble_preprocessed(const std::string& path) {
  return produce({"-c", "-g0", "-Wno-unused-command-line-argument", "-x", "assembler"}, path);
}

std::string Assembler::copy_sources(const Arch& arch, const Instrument& instrument) {
  copies_.clear();
  SourceText* source = sources_.open(source_);
  if (source == nullptr) fail("a source that could not be fixed includes it");
  return copy(*source, command_.preprocesses(), arch, instrument);
}

std::string Assembler::copy(SourceText& file, bool is_preprocessed, const Arch& arch,
                            const Instrument& instrument) {
  if (const auto known = copies_.find(&file); known != copies_.end()) return known->second;
  // Files may include each other, so the name comes before the contents.
  std::string path = copies_[&file] = new_path("source");
  ParsedSource parsed = parse_source(file.text(), arch, is_preprocessed);
  std::vector<TextEdit> redirections;
  for (const IncludeName& include : parsed.includes) {
    const std::string_view name =
        std::string_view(file.text()).substr(include.offset, include.length);
    std::optional<std::string> found =
        command_.find_include(name, file.path(), include.is_for_preprocessor);
    if (!found) continue;
    if (SourceText* editable = sources_.open(*found)) {
      found = copy(*editable, include.is_for_preprocessor, arch, instrument);
    } else if (!include.is_for_preprocessor || name.starts_with('<')) {
      continue;
    }
    redirections.push_back({include.offset, include.length, fmt::format("\"{}\"", *found)});
  }
  std::vector<TextEdit> edits = instrument(file, parsed);
  edits.insert(edits.end(), redirections.begin(), redirections.end());
  fs::rename(write("source", with_edits(file.text(), std::move(edits))), path);
  return path;
}

}  // namespace unspool
