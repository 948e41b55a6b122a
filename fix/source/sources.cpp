#include "fix/source/sources.h"

#include <filesystem>
#include <fstream>

#include "base/text.h"

namespace unspool {

namespace {

namespace fs = std::filesystem;

std::string shortest_name_of(const std::string& path) {
  std::error_code ignored;
  const std::string relative = fs::path(path).lexically_proximate(fs::current_path(ignored));
  return relative.starts_with("..") ? path : relative;
}

}  // namespace

Sources::Sources(const std::vector<std::string>& editable) {
  std::ranges::transform(editable, std::back_inserter(editable_), canonical_path);
}

SourceText* Sources::open(const std::string& path) {
  const std::string name = canonical_path(path);
  if (const auto known = by_path_.find(name); known != by_path_.end())
    return &opened_[known->second];
  const auto covers = [&](const std::string& editable) {
    return name == editable || name.starts_with((fs::path(editable) / "").string());
  };
  if (std::ranges::none_of(editable_, covers)) return nullptr;
  opened_.emplace_back(shortest_name_of(path), std::string(as_text(map_file(path).bytes)));
  by_path_[name] = opened_.size() - 1;
  return &opened_.back();
}

bool Sources::has_changed_shared_file() const {
  return std::ranges::any_of(opened_, [&](const SourceText& file) {
    return file.is_changed() && is_included(file.path());
  });
}

void Sources::restore(const std::deque<SourceText>& earlier) {
  std::ranges::copy(earlier, opened_.begin());
  opened_.erase(opened_.begin() + std::ssize(earlier), opened_.end());
  std::erase_if(by_path_, [&](const auto& each) { return each.second >= earlier.size(); });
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
  return map_file(output);
}

File Assembler::assemble_original() { return produce({"-c"}, source_); }

File Assembler::assemble(const Arch& arch) {
  return produce({"-c"}, copy_sources(arch, [](auto&, auto&) { return std::vector<TextEdit>(); }));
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
  return copy(*sources_.open(source_), command_.preprocesses(), arch, instrument);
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
      sources_.note_included(*editable);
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
