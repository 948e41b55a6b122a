// The code that `--only`, `--except` and `--origin` leave to be reported and gated.
#pragma once

#include <atomic>
#include <deque>

#include "report/check/checked_file.h"

namespace unspool {

// Every method may be called from any thread.
class Selection {
 public:
  Selection(const std::vector<std::string>& only, const std::vector<std::string>& except,
            const std::vector<std::string>& origins);

  bool has_patterns() const { return !only_.empty() || !except_.empty(); }
  bool is_everything() const { return !has_patterns() && origins_.empty(); }
  bool asks_for(Origin origin) const { return std::ranges::count(origins_, name_of(origin)) > 0; }

  // What a pattern may match in a function's name, or in a path: each way to write it.
  static void add_spellings_of_name(std::string_view symbol, std::vector<std::string>& spellings);
  void add_spellings_of_path(const std::string& path, std::vector<std::string>& spellings) const;

  bool selects(std::span<const std::string> spellings, Origin origin);
  Interest interest_in(const std::string& member);

  // Once every function has been offered. A pattern of --only that matched nothing is an error,
  // since a gate would pass without looking at what it was meant for. One of --except is not.
  std::vector<std::string> errors() const;
  std::vector<std::string> warnings() const;

 private:
  struct Pattern {
    std::string glob;
    std::atomic<bool> has_matched = false;

    bool matches(std::span<const std::string> spellings) const;
  };
  static bool matches(std::deque<Pattern>& patterns, std::span<const std::string> spellings);

  std::deque<Pattern> only_;
  std::deque<Pattern> except_;
  std::vector<std::string> origins_;
  std::string directory_;
  std::atomic<bool> has_selected_ = false;
};

}  // namespace unspool
