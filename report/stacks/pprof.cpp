// A protocol buffer is a list of numbered fields, each a number or a counted string of bytes, and
// they may come in any order. So each string, function and location is written when it is first
// seen, and only the samples wait for the end.
#include "report/stacks/pprof.h"

#include <llvm/Support/LEB128.h>
#include <zlib.h>

#include "base/text.h"
#include "report/stacks/labels.h"

namespace unspool {
namespace {

// The numbers of the fields, by message.
namespace profile {
enum : uint8_t {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kString = 6,
  kDuration = 10,
  kPeriodType = 11,
  kPeriod = 12
};
}
namespace value_type {
enum : uint8_t { kType = 1, kUnit };
}
namespace sample {
enum : uint8_t { kLocations = 1, kValues, kLabel };
}
namespace label {
enum : uint8_t { kKey = 1, kText, kNumber };
}
namespace mapping {
enum : uint8_t {
  kId = 1,
  kLimit = 3,
  kPath = 5,
  kBuildId = 6,
  kHasFunctions = 7,
  kHasFiles = 8,
  kHasLines = 9,
  kHasInlines = 10
};
}
namespace location {
enum : uint8_t { kId = 1, kMapping, kAddress, kLine };
}
namespace line {
enum : uint8_t { kFunction = 1, kNumber };
}
namespace function {
enum : uint8_t { kId = 1, kName = 2, kFile = 4 };
}

std::string varint(uint64_t value) {
  std::array<uint8_t, 10> bytes{};
  return std::string(as_text({bytes.data(), llvm::encodeULEB128(value, bytes.data())}));
}

// A field starts with its number, above three bits that say which of the two it is.
std::string field(unsigned number, uint64_t value) { return varint(number << 3) + varint(value); }
std::string field(unsigned number, std::string_view bytes) {
  constexpr unsigned kCounted = 2;
  return (varint(number << 3 | kCounted) + varint(bytes.size())).append(bytes);
}

std::string gzipped(std::string input) {
  constexpr int kWindowWithGzipHeader = MAX_WBITS + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kWindowWithGzipHeader, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  std::string output(deflateBound(&stream, input.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(input.data());
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = output.size();
  deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  if (stream.total_in != input.size()) fail("the profile is too large for pprof's format");
  output.resize(stream.total_out);
  return output;
}

}  // namespace

uint64_t PprofProfile::string_id(std::string_view text) {
  const auto [known, is_new] = strings_.try_emplace(text, strings_.size());
  if (is_new) tables_ += field(profile::kString, printable(text));
  return known->second;
}

uint64_t PprofProfile::function_id(const std::string& name, std::string_view file) {
  const std::pair key{string_id(name), string_id(file)};
  const auto [known, is_new] = functions_.try_emplace(key, functions_.size() + 1);
  if (is_new) {
    tables_ += field(profile::kFunction, field(function::kId, known->second) +
                                             field(function::kName, key.first) +
                                             field(function::kFile, key.second));
  }
  return known->second;
}

// Addresses are link-time ones, so one mapping serves every process.
uint64_t PprofProfile::mapping_id(const Place& place) {
  if (place.module.empty()) return 0;
  const std::pair key{string_id(place.module), string_id(to_hex(place.build_id))};
  const auto [known, is_new] = mappings_.try_emplace(key, mappings_.size() + 1);
  if (!is_new) return known->second;
  std::string fields = field(mapping::kId, known->second) + field(mapping::kLimit, UINT64_MAX) +
                       field(mapping::kPath, key.first) + field(mapping::kBuildId, key.second);
  // These keep pprof from looking for the binary, to name its addresses again.
  for (const unsigned flag :
       {mapping::kHasFunctions, mapping::kHasFiles, mapping::kHasLines, mapping::kHasInlines})
    fields += field(flag, 1);
  // pprof takes the first mapping for the program's.
  const bool is_program = !matches_any(place.module, {"[[]*", "*.so", "*.so.*"});
  (is_program ? programs_ : tables_) += field(profile::kMapping, fields);
  return known->second;
}

uint64_t PprofProfile::add_location(const Frame& frame) {
  const Place& place = frame.known_place();
  std::string fields = field(location::kId, ++location_count_) +
                       field(location::kMapping, mapping_id(place)) +
                       field(location::kAddress, place.address.value_or(0));
  const auto add_line = [&](const std::string& name, const SourcePosition& position) {
    fields += field(location::kLine, field(line::kFunction, function_id(name, position.file)) +
                                         field(line::kNumber, position.line));
  };
  for (const InlinedCall& call : place.inlined) add_line(label_of(call), call.inside);
  add_line(label_of(frame), place.own_source());
  tables_ += field(profile::kLocation, fields);
  return location_count_;
}

uint64_t PprofProfile::location_id(const Frame& frame) {
  uint64_t& id = is_labelled_by_place(frame) ? locations_by_place_[frame.place]
                                             : locations_by_label_[label_of(frame)];
  if (id == 0) id = add_location(frame);
  return id;
}

void PprofProfile::add(const Stack& stack) {
  std::string locations;
  for (const std::span<const Frame> frames : {stack.kernel_frames, std::span(stack.frames)}) {
    for (const Frame& frame : frames) locations += varint(location_id(frame));
  }
  if (locations.empty())
    locations = varint(location_id({.pc = {}, .managed_name = label_of_empty(stack)}));

  std::string fields = field(sample::kLocations, locations);
  for (const auto& [key, name] :
       {std::pair("process", stack.process_name), {"thread", stack.thread_name}}) {
    if (name.empty()) continue;
    fields += field(sample::kLabel,
                    field(label::kKey, string_id(key)) + field(label::kText, string_id(name)));
  }
  for (const auto& [key, id] : {std::pair("pid", stack.pid), {"tid", stack.tid}})
    fields += field(sample::kLabel, field(label::kKey, string_id(key)) + field(label::kNumber, id));
  Counts& counts = samples_[fields];
  ++counts.samples;
  counts.periods += stack.period;

  if (!event_ && stack.event != nullptr) event_ = *stack.event;
  period_ = stack.period;
  times_ = {std::min(times_.begin, stack.time), std::max(times_.end, stack.time)};
}

std::string PprofProfile::finish() {
  const auto type = [&](std::string_view name, std::string_view unit) {
    return field(value_type::kType, string_id(name)) + field(value_type::kUnit, string_id(unit));
  };
  std::string message = field(profile::kSampleType, type("samples", "count"));
  if (event_) {
    const std::string periods =
        type(event_->name, event_->counts_nanoseconds ? "nanoseconds" : "count");
    message += field(profile::kSampleType, periods) + field(profile::kPeriodType, periods) +
               field(profile::kPeriod, period_);
  }
  if (!times_.empty()) message += field(profile::kDuration, times_.size());
  for (const auto& [fields, counts] : samples_) {
    const std::string values = varint(counts.samples) + (event_ ? varint(counts.periods) : "");
    message += field(profile::kSample, fields + field(sample::kValues, values));
  }
  return gzipped(message + programs_ + tables_);
}

}  // namespace unspool
