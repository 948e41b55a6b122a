#include "cli/inputs.h"

#include <filesystem>
#include <fstream>
#include <mutex>

#include "cli/output.h"

namespace unspool::cli {
namespace {

namespace fs = std::filesystem;

struct Job {
  std::string path;
  bool named = true;  // by the user, rather than found in a directory
  uint64_t size = 0;
  bool done = false;
  std::string error{};
  Outcome outcome{};
};

bool starts_like_elf(const fs::path& path) {
  std::array<char, 4> magic{};
  std::ifstream stream(path, std::ios::binary);
  // A file that cannot be opened stays in the list, to be reported.
  return !stream.is_open() ||
         (stream.read(magic.data(), magic.size()) && has_elf_magic(bytes_of(magic)));
}

// Links are not followed: they would repeat a library under each of its names, or loop.
void add_directory(const fs::path& directory, std::vector<Job>& jobs) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator next(directory, error), end; next != end; next.increment(error)) {
    entries.push_back(*next);
  }
  if (error) jobs.push_back({.path = directory, .done = true, .error = error.message()});
  std::ranges::sort(entries);
  for (const fs::directory_entry& entry : entries) {
    if (entry.is_symlink(error)) continue;
    if (entry.is_directory(error)) {
      add_directory(entry.path(), jobs);
    } else if (entry.is_regular_file(error) && starts_like_elf(entry.path())) {
      jobs.push_back({entry.path(), false, entry.file_size(error)});
    }
  }
}

std::vector<Job> list_jobs(const std::vector<std::string>& paths) {
  std::vector<Job> jobs;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) {
      add_directory(path, jobs);
    } else {
      jobs.push_back({path, true, fs::file_size(path, ignored)});
    }
  }
  return jobs;
}

void run_job(Job& job, FunctionRef<Outcome(const File&)> work) {
  try {
    if (job.error.empty()) job.outcome = work(open_input(job.path));
  } catch (const NotABinary& error) {
    if (job.named) job.error = error.what();
  } catch (const Error& error) {
    job.error = error.what();
  } catch (const std::bad_alloc&) {
    job.error = "out of memory";
  }
}

}  // namespace

Exit for_each_input(const std::vector<std::string>& paths, FunctionRef<Outcome(const File&)> work) {
  std::vector<Job> jobs = list_jobs(paths);
  Exit exit = Exit::ok;
  bool any_result = false;
  size_t printed = 0;
  std::mutex mutex;
  const auto show_status = [&] {
    if (printed == jobs.size()) return;
    const std::string name = printable(fs::path(jobs[printed].path).filename().string());
    show_progress(fmt::format("[{}/{}] {:.50}", printed + 1, jobs.size(), name));
  };
  show_status();
  const auto run = [&](Job& job) {
    run_job(job, work);
    const std::lock_guard lock(mutex);
    job.done = true;
    show_progress("");
    for (; printed < jobs.size() && jobs[printed].done; ++printed) {
      const Job next = std::move(jobs[printed]);
      for (const std::string& warning : next.outcome.warnings)
        print_warning(next.path + ": " + warning);
      if (!next.error.empty()) print_error(next.path + ": " + next.error);
      print(next.outcome.text);
      if (next.outcome.then) next.outcome.then();
      exit = std::max(exit, next.error.empty() ? next.outcome.exit : Exit::bad_input);
      any_result |=
          next.named || !next.error.empty() || !next.outcome.text.empty() || next.outcome.then;
    }
    show_status();
  };

  // Small files share the threads; a large one gets them all.
  constexpr uint64_t kLargeFile = 16 << 20;
  for (size_t first = 0, end = 0; first < jobs.size(); first = end) {
    for (++end; end < jobs.size() && std::max(jobs[first].size, jobs[end].size) < kLargeFile;)
      ++end;
    parallel_for(end - first, [&](size_t index, unsigned /*worker*/) { run(jobs[first + index]); });
  }
  if (!any_result) fail("{}: no linked ELF file is in this directory", paths.front());
  return exit;
}

std::vector<Option> TableOptions::debug_options() {
  return {{"--debug-file", &debug.file, "The binary's separate debug file", "FILE"},
          {"--debug-dir", &debug.roots, "Look for debug files here, not in /usr/lib/debug", "DIR"}};
}

std::vector<Option> TableOptions::all_options() {
  return std::vector<Option>{
             {"--repair", &repair, "Replace wrong rows, and derive rows for code that has none"},
             {"--registers",
              &registers,
              "Track the frame pointer, or every callee-saved register",
              "",
              {"frame", "all"}}} +
         debug_options();
}

TableInput::TableInput(const File& file, const TableOptions& options)
    : binary_(has_sidecar_magic(file.bytes) ? nullptr
                                            : std::make_unique<Binary>(file, options.debug)),
      compiled_(binary_ ? compile(*binary_, options.compile()) : Compiled{Sidecar(file), {}}) {}

std::vector<std::string> TableInput::warnings() const { return describe_damage(compiled_.damage); }

TableInput open_table(const std::string& path, const TableOptions& options) {
  TableInput input = in_context(path, [&] { return TableInput(open_input(path), options); });
  for (const std::string& warning : input.warnings())
    print_warning(fmt::format("{}: {}", path, warning));
  return input;
}

Binary open_binary(const File& file, const DebugSearch& debug) {
  if (has_sidecar_magic(file.bytes)) fail("is a sidecar; pass the ELF file that it was made from");
  return Binary(file, debug);
}

void refuse_to_overwrite(const std::string& input, const std::string& output) {
  std::error_code ignored;
  if (fs::equivalent(input, output, ignored)) fail("cannot write {}: it is an input", output);
}

std::vector<std::string> describe_damage(const std::vector<Damage>& damage) {
  constexpr size_t kMostToList = 20;
  std::vector<std::string> lines;
  for (const Damage& each : damage | std::views::take(kMostToList)) lines.push_back(each.reason);
  if (damage.size() > kMostToList)
    lines.push_back(fmt::format("and {} more", damage.size() - kMostToList));
  return lines;
}

std::vector<Option> operator+(std::vector<Option> first, const std::vector<Option>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace unspool::cli
