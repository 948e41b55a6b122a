// The findings that a project has accepted, as a text file: one a line, sorted.
#pragma once

#include "report/checked_file.h"

namespace unspool {

std::string write_baseline(std::span<const CheckedFile> files);

class Baseline {
 public:
  // Throws, with the line, if one is malformed.
  explicit Baseline(std::string_view text);

  // Marks the faults that are listed, each line excusing one, and notes the lines that are left
  // over.
  void apply(std::span<CheckedFile> files) const;

 private:
  struct Line {
    std::string file;
    std::string fingerprint;
    std::string description;
  };
  std::vector<Line> lines_;
};

}  // namespace unspool
