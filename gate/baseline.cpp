// A line is one finding, or all those of a file that have one cause:
//
//   libfoo.so mul_add wrong 5e0a4c1d9b7f2e63 wrong-value: cfa rsp+8, not rsp+16 at-call code:Xk3v@2
//   libfoo.so * no-cfi 1480x no-rows marks:0bQz*1200,3mPa=Hh2kqq_9,...
//
// A count alone would let a new fault take the place of a mended one, so the second kind keeps a
// mark of each finding: 24 bits of its code fingerprint, and of its fingerprint if its function has
// a name. A mark is followed by "*" and how many nameless functions have that code, or by "=" and
// the marks of the named ones. A fault matches by name if both sides have one, and otherwise by
// code, which is how a baseline survives stripping. On a line with "at-call", "@" and a number
// after a mark of code say how many calls the fault covered. One that now covers more does not
// match.
//
// Lines of version 1 are of the first kind, and end before "at-call".
#include "gate/baseline.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

#include <deque>
#include <filesystem>
#include <map>
#include <set>

#include "base/text.h"

namespace unspool {
namespace {

using Line = Baseline::Line;

constexpr size_t kFingerprintDigits = 16;
constexpr std::string_view kMarkDigits =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
constexpr size_t kMarkSize = 4;
constexpr unsigned kBitsPerDigit = 6;
constexpr const char* kNameless = "-";
constexpr const char* kSeveral = "*";
constexpr uint32_t kAnyCalls = UINT32_MAX;

// Up to this many named findings with one cause get a line each.
constexpr size_t kMostToListByName = 12;

uint32_t mark_of(uint64_t fingerprint) { return low_bits(fingerprint, kMarkSize * kBitsPerDigit); }

std::string text_of_mark(uint32_t mark) {
  std::string text;
  for (size_t digit = kMarkSize; digit-- > 0;)
    text += kMarkDigits[low_bits(mark >> (digit * kBitsPerDigit), kBitsPerDigit)];
  return text;
}

std::string mark_of_code(const ReportedFault& reported) {
  return text_of_mark(mark_of(reported.code_fingerprint)) +
         (reported.calls > 0 ? fmt::format("@{}", reported.calls) : "");
}

[[noreturn]] void refuse_marks() { fail("its marks are damaged; write the baseline again"); }

uint32_t take_mark(llvm::StringRef& text) {
  const llvm::StringRef digits = text.take_front(kMarkSize);
  if (digits.size() < kMarkSize || digits.find_first_not_of(kMarkDigits) != llvm::StringRef::npos)
    refuse_marks();
  text = text.drop_front(kMarkSize);
  uint32_t mark = 0;
  for (const char digit : digits) mark = mark << kBitsPerDigit | kMarkDigits.find(digit);
  return mark;
}

Line::Marks take_mark_of_code(llvm::StringRef& text, bool at_call) {
  Line::Marks marks{take_mark(text), at_call ? kAnyCalls : 0, std::nullopt};
  if (text.consume_front("@") && text.consumeInteger(10, marks.calls)) refuse_marks();
  return marks;
}

// One word, so that editors that change tabs or trim spaces do no harm.
std::string word_for(std::string_view text) {
  std::string word = printable(text);
  std::ranges::replace(word, ' ', '_');
  if (word.starts_with('#') || word == kSeveral) word[0] = '_';
  return word.empty() ? kNameless : word;
}

std::string name_of(const CheckedFile& file) {
  const std::filesystem::path path = file.member.empty() ? file.path : file.member;
  return word_for(path.filename().string());
}

std::string description_of(const ReportedFault& reported) {
  const Explanation& words = *reported.explanation;
  std::string cause(name_of(reported.fault.first.cause));
  if (words.actual.empty()) return cause;
  return fmt::format("{}: {} {}, not {}", cause, words.reg, words.stated, words.actual);
}

std::string text_of_marks(std::span<const ReportedFault* const> group) {
  std::map<std::string, size_t> nameless;
  std::map<std::string, std::multiset<std::string>> named;
  for (const ReportedFault* each : group) {
    const std::string code = mark_of_code(*each);
    if (each->function) {
      named[code].insert(text_of_mark(mark_of(each->fingerprint)));
    } else {
      ++nameless[code];
    }
  }
  std::vector<std::string> parts;
  for (const auto& [code, count] : nameless)
    parts.push_back(code + (count > 1 ? fmt::format("*{}", count) : ""));
  for (const auto& [code, names] : named)
    parts.push_back(fmt::format("{}={}", code, fmt::join(names, "")));
  return llvm::join(parts, ",");
}

void add_lines(const CheckedFile& file, std::vector<const ReportedFault*> group,
               std::multiset<std::string>& lines) {
  const std::string_view verdict = name_of(group[0]->fault.verdict());
  const char* at_call = group[0]->fault.first.at_call ? " at-call" : "";
  const auto is_named = [](const ReportedFault* each) { return each->function.has_value(); };
  const size_t named = std::ranges::count_if(group, is_named);
  std::vector<const ReportedFault*> together;
  for (const ReportedFault* each : group) {
    const bool stands_alone =
        is_named(each) ? named <= kMostToListByName : group.size() - named == 1;
    if (!stands_alone) {
      together.push_back(each);
      continue;
    }
    lines.insert(fmt::format("{} {} {} {:016x} {}{} code:{}\n", name_of(file),
                             word_for(each->function.value_or("")), verdict, each->fingerprint,
                             description_of(*each), at_call, mark_of_code(*each)));
  }
  if (together.empty()) return;
  // The least, so that the line does not change when the functions move.
  const std::string example =
      std::ranges::min(together | std::views::transform([](const ReportedFault* each) {
                         return description_of(*each);
                       }));
  lines.insert(fmt::format("{} {} {} {}x {}{} marks:{}\n", name_of(file), kSeveral, verdict,
                           together.size(), example, at_call, text_of_marks(together)));
}

std::vector<Line::Marks> parse_marks(llvm::StringRef text, bool at_call) {
  std::vector<Line::Marks> all;
  for (llvm::StringRef part : llvm::split(text, ',')) {
    Line::Marks marks = take_mark_of_code(part, at_call);
    uint32_t count = 1;
    if (part.consume_front("=")) {
      while (!part.empty()) all.push_back({marks.code, marks.calls, take_mark(part)});
    } else if (part.empty() || (part.consume_front("*") && llvm::to_integer(part, count, 10))) {
      marks.count = count;
      all.push_back(marks);
    } else {
      refuse_marks();
    }
  }
  return all;
}

Line parse_line(llvm::StringRef text) {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(text, words);
  constexpr size_t kFixedWords = 4;
  // What follows a "#" is the user's own comment.
  words.erase(std::find_if(words.begin() + std::min(words.size(), kFixedWords), words.end(),
                           [](llvm::StringRef word) { return word.starts_with("#"); }),
              words.end());
  const bool is_several = words.size() > kFixedWords && words.back().starts_with("marks:");
  if (!is_several && (words.size() < kFixedWords || words[3].size() != kFingerprintDigits ||
                      !parse_hex(words[3]))) {
    fail(
        "expected a file, a function, a verdict and a fingerprint of 16 digits, as "
        "--write-baseline writes");
  }
  Line line{words[0].str(), words[1].str(), words[2].lower(), ""};
  llvm::StringRef last = words.back();
  line.is_old = !is_several && !last.consume_front("code:");
  if (!line.is_old) words.pop_back();
  const bool at_call = words.back() == "at-call";
  if (at_call) words.pop_back();
  if (is_several) {
    line.marks = parse_marks(last.split(':').second, at_call);
  } else {
    line.fingerprint = parse_hex(words[3]);
    line.marks = {line.is_old ? Line::Marks{0, kAnyCalls, {}} : take_mark_of_code(last, at_call)};
    if (line.function != kNameless) line.marks[0].name = mark_of(*line.fingerprint);
  }
  line.description =
      llvm::join(llvm::ArrayRef(words).drop_front(std::min(words.size(), kFixedWords)), " ");
  return line;
}

// The findings that the lines of one file list, which faults use up.
class Excuses {
 public:
  void add(const Line& line) {
    for (const Line::Marks& marks : line.marks) {
      Listed* listed = &listed_.emplace_back(&line, marks.calls, marks.count);
      const auto index = [&](Way way, const std::string& key) {
        index_[{way, line.verdict, key}].push_back(listed);
      };
      if (line.fingerprint) index(Way::fingerprint, hex(*line.fingerprint));
      if (!line.fingerprint && marks.name) index(Way::name, hex(*marks.name));
      if (!line.is_old)
        index(marks.name ? Way::code_of_named : Way::code_of_nameless, hex(marks.code));
      if (line.is_old) index(Way::words, line.function + " " + line.description);
    }
  }

  // The surest ways go first, over all the faults, so that a looser one takes nothing from them.
  // So do the faults that cover most calls, which fewest lines can excuse.
  void apply(std::vector<ReportedFault*> faults) {
    std::ranges::stable_sort(faults, std::greater(), &ReportedFault::calls);
    for (const Way way :
         {Way::fingerprint, Way::name, Way::code_of_nameless, Way::code_of_named, Way::words}) {
      for (ReportedFault* each : faults) {
        if (!each->is_known) each->is_known = take(way, *each);
      }
    }
  }

  std::vector<std::string> left_over() const {
    std::map<const Line*, uint64_t> counts;
    for (const Listed& each : listed_) {
      if (each.unused > 0) counts[each.line] += each.unused;
    }
    std::vector<std::string> descriptions;
    for (const auto& [line, count] : counts) {
      descriptions.push_back(fmt::format(
          "{} {} {}", line->fingerprint ? line->function : counted(count, "finding") + ":",
          line->verdict, line->description));
    }
    return descriptions;
  }

 private:
  enum class Way : uint8_t { fingerprint, name, code_of_nameless, code_of_named, words };
  struct Listed {
    const Line* line;
    uint32_t calls;
    uint64_t unused;
  };

  bool take(Way way, const ReportedFault& fault) {
    switch (way) {
      case Way::fingerprint: return take(way, fault, hex(fault.fingerprint));
      case Way::name: return fault.function && take(way, fault, hex(mark_of(fault.fingerprint)));
      case Way::code_of_named:
        if (fault.function) return false;
        [[fallthrough]];
      case Way::code_of_nameless: return take(way, fault, hex(mark_of(fault.code_fingerprint)));
      case Way::words:
        // The fingerprints of version 1 rest on how that release decoded, and it knew fewer names.
        for (const std::string& name :
             {word_for(fault.function.value_or("")), std::string(kNameless)}) {
          if (take(way, fault, name + " " + description_of(fault))) return true;
        }
    }
    return false;
  }

  bool take(Way way, const ReportedFault& fault, const std::string& key) {
    const auto found = index_.find({way, std::string(name_of(fault.fault.verdict())), key});
    if (found == index_.end()) return false;
    std::vector<Listed*>& candidates = found->second;
    while (!candidates.empty() && candidates.back()->unused == 0) candidates.pop_back();
    for (Listed* listed : candidates | std::views::reverse) {
      if (listed->unused == 0 || fault.calls > listed->calls) continue;
      --listed->unused;
      return true;
    }
    return false;
  }

  std::deque<Listed> listed_;
  std::map<std::tuple<Way, std::string, std::string>, std::vector<Listed*>> index_;
};

}  // namespace

std::string write_baseline(std::span<const CheckedFile> files) {
  std::multiset<std::string> lines;
  for (const CheckedFile& file : files) {
    std::map<std::pair<std::string_view, bool>, std::vector<const ReportedFault*>> by_cause;
    for (const ReportedFault& each : file.faults) {
      if (each.fault.verdict() != Verdict::note && !each.is_incidental)
        by_cause[{each.explanation->cause_key, each.fault.first.at_call}].push_back(&each);
    }
    // Renewing a baseline under a selection keeps what it had for the rest.
    for (const ReportedFault& each : file.unselected) {
      if (each.is_known)
        by_cause[{each.explanation->cause_key, each.fault.first.at_call}].push_back(&each);
    }
    for (auto& [cause, group] : by_cause) add_lines(file, std::move(group), lines);
  }
  return "# unspool baseline 2: file, function, verdict, fingerprint or count, cause, marks\n" +
         llvm::join(lines, "");
}

Baseline::Baseline(std::string_view text) {
  refuse_utf16(text);
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = trimmed(take_line(text));
    if (line.empty() || line.starts_with('#')) continue;
    lines_.push_back(in_context(fmt::format("line {}", number), [&] { return parse_line(line); }));
  }
}

bool Baseline::has_old_lines() const { return std::ranges::any_of(lines_, &Line::is_old); }

// A line serves the files that have its name. If no input has, as after a change of version, it
// serves those that no line names.
void Baseline::apply(std::span<CheckedFile> files) const {
  std::set<std::string> listed_names;
  for (const Line& line : lines_) listed_names.insert(line.file);
  std::map<std::string, std::vector<CheckedFile*>> files_by_name;
  for (CheckedFile& file : files)
    files_by_name[listed_names.contains(name_of(file)) ? name_of(file) : ""].push_back(&file);
  std::map<std::string, Excuses> excuses_by_name;
  for (const Line& line : lines_)
    excuses_by_name[files_by_name.contains(line.file) ? line.file : ""].add(line);

  for (const auto& [name, namesakes] : files_by_name) {
    Excuses& excuses = excuses_by_name[name];
    // What never fails may have the same code as what does, and gets only what that leaves.
    for (const bool is_incidental : {false, true}) {
      for (const auto list : {&CheckedFile::faults, &CheckedFile::unselected}) {
        std::vector<ReportedFault*> faults;
        for (CheckedFile* file : namesakes) {
          for (ReportedFault& each : file->*list) {
            if (each.is_incidental == is_incidental) faults.push_back(&each);
          }
        }
        excuses.apply(std::move(faults));
      }
    }
    // What is left for a file that was not checked may well still be there.
    const bool was_renamed = files.size() == 1 && listed_names.size() == 1;
    if (!name.empty() || was_renamed) namesakes[0]->fixed = excuses.left_over();
  }
}

}  // namespace unspool
