#pragma once

#include <fstream>
#include <map>
#include <unordered_map>

#include "oracle/record/guest.h"

namespace unspool::oracle {

class TraceWriter {
 public:
  TraceWriter(const std::string& path, const Machine& machine);

  bool good() const { return out_.good(); }

  // Returns the site's number.
  uint32_t add_site(trace::Site site, std::string_view path);
  uint32_t new_frame_id() { return ++frame_count_; }

  // Writes those of `count` lines of the guest's memory that have changed.
  void update_lines(uint64_t first, uint64_t count);

  void write(const trace::Caller& caller, const trace::Registers& registers);
  void write(const trace::Exit& exit);
  void write(const trace::Sample& sample, const trace::Registers& registers);
  void finish(const trace::End& end);

 private:
  template <class T>
  void put(const T& value) {
    pending_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void put_name(trace::Tag tag, std::string_view name);
  void put_registers(const trace::Registers& registers);
  void flush();

  // The buffer is ours, so that a forked child has none to flush as it exits.
  std::string pending_;
  std::ofstream out_;
  std::map<std::string, uint32_t, std::less<>> files_;
  uint32_t site_count_ = 0;
  uint32_t frame_count_ = 0;
  trace::Registers last_registers_{};
  std::unordered_map<uint64_t, trace::Line> lines_;
};

}  // namespace unspool::oracle
