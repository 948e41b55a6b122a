#include "report/baseline.h"

#include <llvm/ADT/StringExtras.h>

#include <filesystem>
#include <map>
#include <set>

#include "base/text.h"

namespace unspool {
namespace {

constexpr size_t kFingerprintDigits = 16;

// One word, so that editors that change tabs or trim spaces do no harm.
std::string word_for(std::string_view text) {
  std::string word = printable(text);
  std::ranges::replace(word, ' ', '_');
  if (word.starts_with('#')) word[0] = '_';
  return word;
}

std::string name_of(const CheckedFile& file) {
  return word_for(std::filesystem::path(file.path).filename().string());
}

}  // namespace

std::string write_baseline(std::span<const CheckedFile> files) {
  std::multiset<std::string> lines;
  for (const CheckedFile& file : files) {
    for (const ReportedFault& reported : file.faults) {
      if (reported.fault.verdict() == Verdict::note) continue;
      const Explanation& explanation = reported.explanation;
      const std::string rule = explanation.actual.empty()
                                   ? ""
                                   : fmt::format(": {} {}, not {}", explanation.reg,
                                                 explanation.stated, explanation.actual);
      lines.insert(fmt::format("{} {} {} {} {}{}\n", name_of(file),
                               word_for(reported.function.value_or("-")),
                               name_of(reported.fault.verdict()), explanation.fingerprint,
                               name_of(reported.fault.first.cause), rule));
    }
  }
  return "# unspool baseline 1: file, function, verdict, fingerprint, cause\n" +
         llvm::join(lines, "");
}

Baseline::Baseline(std::string_view text) {
  refuse_utf16(text);
  size_t number = 0;
  while (!text.empty()) {
    ++number;
    const llvm::StringRef line = trimmed(take_line(text));
    if (line.empty() || line.starts_with("#")) continue;
    llvm::SmallVector<llvm::StringRef> words;
    llvm::SplitString(line, words);
    if (words.size() < 4 || words[3].size() != kFingerprintDigits || !parse_hex(words[3])) {
      fail(
          "line {}: expected a file, a function, a verdict and a fingerprint of 16 digits, as "
          "--write-baseline writes",
          number);
    }
    lines_.push_back({words[0].str(), words[3].lower(), llvm::join(llvm::drop_begin(words), " ")});
  }
}

// A line first serves the file that it names. If no input has that name, as after a change of
// version, it serves any.
void Baseline::apply(std::span<CheckedFile> files) const {
  std::map<std::string, CheckedFile*> by_name;
  for (CheckedFile& file : files) by_name.try_emplace(name_of(file), &file);
  std::multimap<std::pair<std::string, std::string>, const Line*> unused;
  for (const Line& line : lines_)
    unused.emplace(std::pair(by_name.contains(line.file) ? line.file : "", line.fingerprint),
                   &line);

  std::set<std::string> named;
  for (const Line& line : lines_) named.insert(line.file);
  for (CheckedFile& file : files) {
    const std::string name = named.contains(name_of(file)) ? name_of(file) : "";
    for (ReportedFault& reported : file.faults) {
      const auto line = unused.find({name, reported.explanation.fingerprint});
      if (line == unused.end()) continue;
      reported.is_known = true;
      unused.erase(line);
    }
  }
  // What is left for a file that was not checked may well still be there.
  const bool was_renamed = files.size() == 1 && named.size() == 1;
  for (const auto& [key, line] : unused) {
    if (!key.first.empty() || was_renamed)
      (key.first.empty() ? files[0] : *by_name.at(key.first)).fixed.push_back(line->description);
  }
}

}  // namespace unspool
