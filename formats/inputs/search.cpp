#include "formats/inputs/search.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <set>

namespace unspool {
namespace {

namespace fs = std::filesystem;
using Kind = Found::Kind;

// A file that cannot be opened counts as code, so that the attempt to read it reports why.
Contents contents_of(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return Contents::other;
  std::array<char, kBytesToClassify> start{};
  std::ifstream stream(path, std::ios::binary);
  if (!stream.is_open()) return Contents::code;
  stream.read(start.data(), start.size());
  return classify_contents(path.native(), bytes_of(start).first(stream.gcount()));
}

class Search {
 public:
  Search(const std::vector<std::string>& paths, bool opens_packages, InterestIn interest_in,
         FunctionRef<void(Found)> visit)
      : paths_(paths), opens_packages_(opens_packages), interest_in_(interest_in), visit_(visit) {}

  void run() {
    for (argument_ = 0; argument_ < paths_.size(); ++argument_) {
      std::error_code ignored;
      const std::string& path = paths_[argument_];
      if (fs::is_directory(path, ignored)) {
        add_directory(path);
      } else {
        add_file(path, Kind::named);
      }
    }
  }

 private:
  void report(Kind kind, const std::string& path, std::string cause, std::string member = "") {
    visit_({.kind = kind,
            .file = {.path = path, .bytes = {}, .owner = {}, .member = std::move(member)},
            .cause = std::move(cause),
            .argument = argument_});
  }

  void add_directory(const fs::path& directory) {
    std::error_code error;
    std::vector<fs::directory_entry> entries;
    for (fs::directory_iterator next(directory, error), end; next != end; next.increment(error))
      entries.push_back(*next);
    if (error) report(Kind::unread, directory, error.message());
    std::ranges::sort(entries);
    for (const fs::directory_entry& entry : entries) {
      if (entry.is_symlink(error)) {
        add_link(entry.path());
      } else if (entry.is_directory(error)) {
        add_directory(entry.path());
      } else if (entry.is_regular_file(error)) {
        add_file(entry.path(), Kind::listed);
      } else if (error) {
        report(Kind::unread, entry.path(), error.message());
      }
    }
  }

  // A library has several names, and is checked under one. A link to a directory may lead to the
  // whole machine.
  void add_link(const fs::path& link) {
    std::error_code error;
    const fs::path target = fs::canonical(link, error);
    if (error) {
      report(Kind::skipped, link, "is a link that leads nowhere");
    } else if (is_searched(target)) {
      return;
    } else if (fs::is_directory(target, error)) {
      report(Kind::skipped, link, "is a link to a directory elsewhere; name it to search it");
    } else {
      searched_.insert(target);
      add_file(link, Kind::listed);
    }
  }

  bool is_searched(fs::path path) {
    if (searched_.empty()) {
      std::error_code ignored;
      for (const std::string& each : paths_) searched_.insert(fs::canonical(each, ignored));
    }
    while (!searched_.contains(path) && path.has_relative_path()) path = path.parent_path();
    return searched_.contains(path);
  }

  void add_file(const std::string& path, Kind kind) {
    const bool needs_a_look = opens_packages_ || kind == Kind::listed;
    const Contents contents = needs_a_look ? contents_of(path) : Contents::code;
    if (contents == Contents::package && opens_packages_) {
      add_package(path);
    } else if (contents != Contents::other || kind == Kind::named) {
      std::error_code error;
      const uint64_t size = fs::file_size(path, error);
      visit_({kind, {.path = path, .bytes = {}, .owner = {}}, error ? 0 : size, "", argument_});
    }
  }

  void add_package(const std::string& path) {
    // An error of the visitor's, such as a full disk, is not the package's.
    bool is_visiting = false;
    const auto add_member = [&](File member) {
      const uint64_t size = member.bytes.size();
      is_visiting = true;
      visit_({Kind::member, std::move(member), size, "", argument_});
      is_visiting = false;
    };
    const auto add_damaged = [&](const std::string& member, const Error& error) {
      if (is_visiting) throw error;
      report(Kind::unread, path, error.what(), member);
    };
    try {
      read_package(map_file(path), {add_member, add_damaged, interest_in_});
    } catch (const Error& error) {
      add_damaged("", error);
    } catch (const std::bad_alloc&) {
      report(Kind::unread, path, "out of memory");
    }
  }

  const std::vector<std::string>& paths_;
  bool opens_packages_;
  InterestIn interest_in_;
  FunctionRef<void(Found)> visit_;
  size_t argument_ = 0;
  std::set<fs::path> searched_;  // canonical; filled in when the first link is met
};

}  // namespace

void find_inputs(const std::vector<std::string>& paths, bool opens_packages, InterestIn interest_in,
                 FunctionRef<void(Found)> visit) {
  Search(paths, opens_packages, interest_in, visit).run();
}

}  // namespace unspool
