// The findings that a project has accepted, as a sorted text file.
#pragma once

#include "report/check/checked_file.h"

namespace unspool {

std::string write_baseline(std::span<const CheckedFile> files);

class Baseline {
 public:
  // Throws, with the line, if one is malformed.
  explicit Baseline(std::string_view text);

  // Marks the faults that are listed, and notes what is listed and gone. Each fault uses up one
  // listed finding, so a second copy of a listed function is new.
  void apply(std::span<CheckedFile> files) const;

  // Whether some line is of version 1, which does not say whether its fault was at a call.
  bool has_old_lines() const;

  // Findings that have one cause, and the marks that they are known by.
  struct Line {
    struct Marks {
      uint32_t code;
      uint32_t calls;                // the most that the fault may cover
      std::optional<uint32_t> name;  // nothing if the function had no name
      uint64_t count = 1;
    };
    std::string file;
    std::string function;
    std::string verdict;
    std::string description;                // the cause, and for a wrong rule both values
    std::optional<uint64_t> fingerprint{};  // of a line with one finding
    bool is_old = false;
    std::vector<Marks> marks{};
  };

 private:
  std::vector<Line> lines_;
};

}  // namespace unspool
