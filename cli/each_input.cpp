#include "cli/each_input.h"

#include <filesystem>
#include <map>
#include <mutex>

#include "base/progress.h"
#include "cli/output.h"
#include "formats/elf/binary.h"

namespace unspool::cli {
namespace {

using Kind = Found::Kind;

// Small files share the threads, and a large one gets them all.
constexpr uint64_t kLargeFile = 16 << 20;
// The members of packages wait in memory.
constexpr uint64_t kLargestBatch = 128 << 20;

struct Job {
  Found found;
  Outcome outcome{};
  bool lacks_code = false;  // so skipping it leaves nothing unchecked
  bool done = false;
};

// What has come of one of the user's paths.
struct Yield {
  bool has_result = false;  // an outcome or an error
  bool has_skipped_code = false;
};

void warn_of_skipped(const std::vector<Omission>& skipped, bool names_all) {
  constexpr size_t kMostToName = 5;
  std::map<std::string, size_t> count_by_cause;
  for (const Omission& each : skipped) {
    if (++count_by_cause[each.cause] <= kMostToName || names_all)
      print_warning(fmt::format("skipped {}: {}", each.name(), each.cause));
  }
  for (const auto& [cause, count] : count_by_cause) {
    if (count <= kMostToName || names_all) continue;
    print_warning(
        fmt::format("skipped {}; each {}", counted(count - kMostToName, "more file"), cause));
  }
}

class Runner {
 public:
  Runner(const std::vector<std::string>& paths, FunctionRef<Outcome(const File&)> work,
         const InputOptions& options)
      : paths_(paths), work_(work), options_(options), yields_(paths.size()) {}

  Exit run() {
    find_inputs(paths_, options_.opens_packages, options_.interest_in,
                [&](Found found) { add(std::move(found)); });
    run_batch();
    report_barren_paths();
    warn_of_skipped(omissions_.skipped, options_.names_all_skipped);
    if (options_.omissions != nullptr) *options_.omissions = std::move(omissions_);
    return exit_;
  }

 private:
  void add(Found found) {
    const std::string& member = found.file.member;
    if (!member.empty() && options_.interest_in(member) == Interest::none) {
      yields_[found.argument].has_result = true;
      return;
    }
    const bool is_large = found.size >= kLargeFile;
    if (is_large) run_batch();
    batch_bytes_ += found.file.bytes.size();
    batch_.push_back({std::move(found)});
    if (is_large || batch_bytes_ > kLargestBatch) run_batch();
  }

  void run_batch() {
    std::mutex mutex;
    size_t printed = 0;
    const auto show_status = [&] {
      if (printed == batch_.size()) return;
      const File& file = batch_[printed].found.file;
      const std::filesystem::path name = file.member.empty() ? file.path : file.member;
      set_progress_subject(fmt::format("file {} of {}: {}", finished_ + printed + 1,
                                       finished_ + batch_.size(), name.filename().string()));
    };
    show_status();
    parallel_for(batch_.size(), [&](size_t index, unsigned /*worker*/) {
      run_job(batch_[index]);
      const std::lock_guard lock(mutex);
      batch_[index].done = true;
      while (printed < batch_.size() && batch_[printed].done) finish(std::move(batch_[printed++]));
      show_status();
    });
    finished_ += batch_.size();
    batch_.clear();
    batch_bytes_ = 0;
  }

  void run_job(Job& job) const {
    Found& found = job.found;
    if (found.kind == Kind::unread || found.kind == Kind::skipped) return;
    const auto omit = [&](Kind kind, const char* cause) {
      found.cause = cause;
      found.kind = found.kind == Kind::named ? Kind::unread : kind;
    };
    try {
      job.outcome = work_(found.kind == Kind::member ? found.file : open_input(found.file.path));
    } catch (const NoCode& error) {
      omit(Kind::skipped, error.what());
      job.lacks_code = true;
    } catch (const NotABinary& error) {
      omit(Kind::skipped, error.what());
    } catch (const Error& error) {
      omit(Kind::unread, error.what());
    } catch (const std::bad_alloc&) {
      omit(Kind::unread, "out of memory");
    }
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): taking the job frees its memory.
  void finish(Job job) {
    const File& file = job.found.file;
    Yield& yield = yields_[job.found.argument];
    if (job.found.kind == Kind::skipped) {
      omissions_.skipped.push_back({file.path, file.member, job.found.cause});
      yield.has_skipped_code |= !job.lacks_code;
      return;
    }
    yield.has_result = true;
    if (job.found.kind == Kind::unread) {
      report_unread({file.path, file.member, job.found.cause});
      return;
    }
    for (const std::string& warning : job.outcome.warnings)
      print_warning(file.name() + ": " + warning);
    for (const UnreadMember& member : job.outcome.unread) {
      if (options_.interest_in(member.name) == Interest::none) continue;
      if (member.is_foreign) {
        omissions_.skipped.push_back({file.path, member.name, member.cause});
      } else {
        report_unread({file.path, member.name, member.cause});
      }
    }
    print(job.outcome.text);
    if (job.outcome.then) job.outcome.then();
    exit_ = std::max(exit_, job.outcome.exit);
  }

  void report_unread(Omission omission) {
    print_error(omission.name() + ": " + omission.cause);
    omissions_.unread.push_back(std::move(omission));
    exit_ = Exit::bad_input;
  }

  // An empty directory is a build that went wrong. A package of documentation is normal, beside
  // one with code.
  void report_barren_paths() {
    const bool has_any_result = std::ranges::any_of(yields_, &Yield::has_result);
    for (size_t i = 0; i < paths_.size(); ++i) {
      std::error_code ignored;
      if (yields_[i].has_result) continue;
      if (std::filesystem::is_directory(paths_[i], ignored)) {
        report_unread({paths_[i], "", "no ELF file that can be used is in this directory"});
      } else if (yields_[i].has_skipped_code || !has_any_result) {
        report_unread({paths_[i], "", "no ELF file that can be used is in this package"});
      } else {
        omissions_.skipped.push_back({paths_[i], "", "is a package without code"});
      }
    }
  }

  const std::vector<std::string>& paths_;
  FunctionRef<Outcome(const File&)> work_;
  const InputOptions& options_;
  std::vector<Yield> yields_;
  std::vector<Job> batch_;
  uint64_t batch_bytes_ = 0;
  size_t finished_ = 0;
  Omissions omissions_;
  Exit exit_ = Exit::ok;
};

}  // namespace

Exit for_each_input(const std::vector<std::string>& paths, FunctionRef<Outcome(const File&)> work,
                    const InputOptions& options) {
  return Runner(paths, work, options).run();
}

}  // namespace unspool::cli
