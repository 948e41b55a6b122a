// A profile in pprof's format: the message Profile of profile.proto, compressed with gzip.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>

#include <map>

#include "walker/stack.h"

namespace unspool {

class PprofProfile {
 public:
  PprofProfile() { string_id(""); }

  void add(const Stack& stack);
  void forget_places() { locations_by_place_.clear(); }
  std::string finish();

 private:
  struct Counts {
    uint64_t samples = 0;
    uint64_t periods = 0;
  };

  // Each adds its item to `tables_` the first time.
  uint64_t string_id(std::string_view text);
  uint64_t function_id(const std::string& name, std::string_view file);
  uint64_t mapping_id(const Place& place);
  uint64_t location_id(const Frame& frame);
  uint64_t add_location(const Frame& frame);

  std::string tables_;
  std::string programs_;  // the mappings that are not of libraries
  llvm::StringMap<uint64_t> strings_;
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> functions_;  // by name and file
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> mappings_;   // by path and build id
  llvm::DenseMap<const Place*, uint64_t> locations_by_place_;
  llvm::StringMap<uint64_t> locations_by_label_;
  uint64_t location_count_ = 0;
  std::map<std::string, Counts> samples_;  // by the fields of a Sample other than its values
  std::optional<SampledEvent> event_;
  uint64_t period_ = 0;
  Range times_{UINT64_MAX, 0};
};

}  // namespace unspool
