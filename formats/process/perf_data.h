// A recording that `perf record` wrote, to a file or to a pipe.
#pragma once

#include <map>

#include "base/file.h"
#include "base/parallel.h"
#include "formats/process/perf_event.h"
#include "formats/process/perf_kinds.h"

namespace unspool::perf {

constexpr std::string_view kMagic = "PERFILE2";
constexpr uint64_t kPipeHeaderSize = 16;

bool is_pipe_header(Bytes start);

// What a recording says of itself. A pipe says it among its first records.
struct Description {
  const Arch* kernel = nullptr;
  std::string kernel_release;
  std::map<std::string, std::vector<uint8_t>, std::less<>> build_ids;  // by path
  std::vector<EventKind> kinds;
  uint64_t last_sample_time = 0;  // zero if it does not say
  bool is_from_simpleperf = false;
  bool is_cut_short = false;
};

// `owner` keeps alive the bytes that an event points into.
struct OwnedEvent {
  Event event;
  std::shared_ptr<const void> owner;
};

using EventSink = FunctionRef<void(OwnedEvent&&)>;

// Both give events in order of time, and fill in `description` as they go. Neither keeps more than
// a few megabytes of the recording in memory. The header of a pipe has been read already.
void read_file(const File& file, Description& description, EventSink sink);
void read_pipe(int descriptor, Description& description, EventSink sink);

}  // namespace unspool::perf
