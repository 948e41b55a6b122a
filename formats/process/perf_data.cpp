// A file has a header, the attributes of each event, the records, and then "features" such as the
// architecture and the build ids. A pipe has only records, some of which stand for the rest.
#include "formats/process/perf_data.h"

#include <llvm/Support/FileSystem.h>
#include <unistd.h>
#include <zstd.h>

#include <unordered_map>

#include "base/progress.h"
#include "formats/process/page_window.h"
#include "formats/process/perf_order.h"

namespace unspool::perf {
namespace {

using Owner = std::shared_ptr<const void>;

constexpr size_t kMaxEventKinds = 1 << 16;
constexpr size_t kChunkSize = 1 << 20;

// Samples that differ only in their times compress to about a thousandth.
constexpr uint64_t kMaxExpansion = 4096;
constexpr uint64_t kSpareExpansion = 64 << 20;

// The records that perf itself adds.
enum ToolRecord : uint16_t {
  kAttr = 64,
  kTracingData = 66,
  kBuildId = 67,
  kFinishedRound = 68,
  kAuxtrace = 71,
  kFeature = 80,
  kCompressed = 81,
  kCompressedAligned = 83,
  kSimpleperfEventIds = 32774,
};

enum Feature : uint8_t {
  kBuildIds = 2,
  kKernelRelease = 4,
  kArch = 6,
  kEventNames = 12,
  kSampleTimes = 21,
  kDirectory = 24
};

struct Extent {
  uint64_t offset;
  uint64_t size;
};

struct FileHeader {
  std::array<char, 8> magic;
  uint64_t size;
  uint64_t attr_size;
  Extent attrs;
  Extent data;
  Extent unused;
  uint64_t features;  // the first 64
  uint64_t unused_features;
  uint64_t simpleperf_features;
};

// A stream of records, which may arrive in pieces.
struct Stream {
  bool is_decompressed = false;
  uint64_t to_skip = 0;  // a payload that follows its record

  // Events point into chunks, so a full one is replaced rather than reused.
  std::shared_ptr<std::vector<uint8_t>> chunk{};
  std::span<uint8_t> waiting{};

  std::span<uint8_t> room() {
    if (!chunk || std::to_address(waiting.end()) == std::to_address(chunk->end())) {
      auto next = std::make_shared<std::vector<uint8_t>>(kChunkSize);
      waiting = {next->begin(), std::ranges::copy(waiting, next->begin()).out};
      chunk = std::move(next);
    }
    return {std::to_address(waiting.end()), std::to_address(chunk->end())};
  }
  void add(size_t size) { waiting = {waiting.data(), waiting.size() + size}; }
};

std::string_view read_string(ByteReader& reader) {
  return ByteReader(reader.bytes(reader.u32())).c_string();
}

// Samples are mostly of one size. Each has its fields at its start, but for one at its very end.
[[gnu::always_inline]] inline void prefetch_record(Bytes bytes, size_t offset) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kFieldsSize = 5 * kCacheLine;
  const size_t end = std::min(offset + kFieldsSize, bytes.size());
  for (size_t at = offset - sizeof(uint64_t); at < end; at += kCacheLine)
    __builtin_prefetch(&bytes[at]);
}

class Reader {
 public:
  Reader(Description& description, EventSink sink) : description_(description), order_(sink) {}

  void read_file_header(Bytes file, const FileHeader& header) {
    if (header.attr_size < PERF_ATTR_SIZE_VER0 + sizeof(Extent)) fail("damaged perf.data header");
    uint64_t id_bytes = 0;
    for (ByteReader attrs(slice(file, header.attrs.offset, header.attrs.size)); !attrs.done();) {
      const Bytes attr = attrs.bytes(header.attr_size - sizeof(Extent));
      const auto ids = attrs.read<Extent>();
      add_event_kind(attr, slice(file, ids.offset, ids.size));
      id_bytes += ids.size;
      if (id_bytes > file.size()) fail("damaged perf.data header");
    }
    description_.is_from_simpleperf = header.simpleperf_features != 0;

    // perf writes the size and the features last, so one that was killed leaves neither.
    const auto is_present = [&](uint64_t offset, uint64_t size) {
      const bool fits = offset <= file.size() && size <= file.size() - offset;
      description_.is_cut_short |= !fits || header.data.size == 0;
      return !description_.is_cut_short;
    };
    if (!is_present(header.data.offset, header.data.size)) return;
    uint64_t at = header.data.offset + header.data.size;
    for (uint64_t rest = header.features; rest != 0 && is_present(at, sizeof(Extent));
         rest &= rest - 1, at += sizeof(Extent)) {
      const auto extent = ByteReader(file, at).read<Extent>();
      if (!is_present(extent.offset, extent.size)) return;
      read_feature(std::countr_zero(rest), ByteReader(file.subspan(extent.offset, extent.size)));
    }
  }

  // Handles the whole records at the start of `bytes`, and returns the rest.
  Bytes read_records(Stream& stream, Bytes bytes, const Owner& owner) {
    while (true) {
      const uint64_t skipped = std::min<uint64_t>(stream.to_skip, bytes.size());
      stream.to_skip -= skipped;
      bytes = bytes.subspan(skipped);
      if (bytes.size() < sizeof(perf_event_header)) return bytes;
      const auto header = ByteReader(bytes).read<perf_event_header>();
      if (header.size < sizeof header) fail("damaged recording: a record has no size");
      if (header.size > bytes.size()) return bytes;
      prefetch_record(bytes, size_t{4} * header.size);
      in_context("damaged recording",
                 [&] { read_record(stream, bytes.first(header.size), owner); });
      bytes = bytes.subspan(header.size);
      order_.deliver(header.type == kFinishedRound);
    }
  }

  void read_waiting(Stream& stream) {
    stream.waiting = stream.waiting.last(read_records(stream, stream.waiting, stream.chunk).size());
  }

  void finish(bool has_leftover) {
    description_.is_cut_short |= has_leftover;
    order_.finish();
  }

 private:
  void add_event_kind(Bytes attr, Bytes ids) {
    if (kinds_.size() == kMaxEventKinds) fail("more than {} kinds of event", kMaxEventKinds);
    EventKind& added = kinds_.emplace_back();
    std::memcpy(&added.attr, attr.data(), std::min(attr.size(), sizeof added.attr));
    added.name = default_name(added.attr);
    if (added.attr.exclude_kernel != added.attr.exclude_user)
      added.name += added.attr.exclude_kernel != 0 ? ":u" : ":k";
    for (ByteReader reader(ids); reader.remaining() >= sizeof(uint64_t);)
      kind_by_id_[reader.u64()] = kinds_.size() - 1;
  }

  // For each event in turn: its attributes again, its name and its ids.
  void read_event_names(ByteReader& reader) {
    const uint32_t count = reader.u32();
    const uint32_t attr_size = reader.u32();
    for (size_t kind = 0; kind < std::min<size_t>(count, kinds_.size()); ++kind) {
      reader.skip(attr_size);
      const uint64_t id_count = reader.u32();
      kinds_[kind].name = read_string(reader);
      reader.skip(id_count * sizeof(uint64_t));
    }
  }

  // For a thread or a processor that came after the header was written.
  void read_later_ids(ByteReader& reader) {
    for (uint64_t count = reader.u64(); count > 0; --count) {
      const auto [kind, id] = reader.read<std::array<uint64_t, 2>>();
      if (kind < kinds_.size()) kind_by_id_[id] = kind;
    }
  }

  void read_build_id(ByteReader& records) {
    constexpr size_t kIdRoom = 20;
    constexpr uint16_t kHasSize = 1 << 15;
    const auto header = records.read<perf_event_header>();
    ByteReader reader(records.bytes(header.size - sizeof header), sizeof(uint32_t));
    const Bytes id = reader.bytes(kIdRoom);
    const size_t stated_size = reader.u32() & 0xff;
    const size_t size = (header.misc & kHasSize) != 0 ? std::min(stated_size, kIdRoom) : kIdRoom;
    description_.build_ids[std::string(reader.c_string())].assign(id.data(), id.data() + size);
  }

  void read_feature(uint64_t feature, ByteReader reader) {
    if (feature == kEventNames) read_event_names(reader);
    if (feature == kSampleTimes)
      description_.last_sample_time = reader.read<std::array<uint64_t, 2>>()[1];
    if (feature == kKernelRelease) description_.kernel_release = read_string(reader);
    // Older versions end their features with an empty one of this number.
    if (feature == kDirectory && !reader.done()) {
      fail("it is part of a recording made with --threads; record without that option");
    }
    if (feature == kArch) {
      const std::string_view name = read_string(reader);
      description_.kernel = find_arch(name);
      if (description_.kernel == nullptr) fail("unsupported architecture: {}", name);
    }
    while (feature == kBuildIds && !reader.done()) read_build_id(reader);
  }

  // All the compressed records are one zstd stream, and a record may straddle two of them.
  void decompress(Bytes bytes) {
    if (!zstd_) zstd_.reset(ZSTD_createDStream());
    allowance_ += kMaxExpansion * bytes.size();
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    for (bool is_full = true; input.pos < input.size || is_full;) {
      const std::span<uint8_t> room = decompressed_.room();
      ZSTD_outBuffer output{room.data(), room.size(), 0};
      const size_t result = ZSTD_decompressStream(zstd_.get(), &output, &input);
      if (ZSTD_isError(result) != 0) fail("cannot decompress: {}", ZSTD_getErrorName(result));
      if (output.pos > allowance_) fail("it expands more than {} times", kMaxExpansion);
      allowance_ -= output.pos;
      is_full = output.pos == output.size;
      decompressed_.add(output.pos);
      read_waiting(decompressed_);
    }
  }

  void read_record(Stream& stream, Bytes record, const Owner& owner) {
    ByteReader reader(record);
    const uint32_t type = reader.read<perf_event_header>().type;
    if (type < kAttr) return read_event(record, owner);
    if (stream.is_decompressed) return;
    switch (type) {
      case kAttr: {
        const Bytes attr = reader.bytes(ByteReader(record, reader.offset() + 4).u32());
        return add_event_kind(attr, reader.bytes(reader.remaining()));
      }
      case kBuildId: return read_feature(kBuildIds, ByteReader(record));
      case kFeature: {
        const uint64_t feature = reader.u64();
        return read_feature(feature, reader);
      }
      case kTracingData: {
        // perf puts the data after the record, and old versions of simpleperf inside it.
        const uint32_t size = reader.u32();
        if (size > reader.remaining()) stream.to_skip = size;
        return;
      }
      case kAuxtrace: stream.to_skip = reader.u64(); return;
      case kCompressed: return decompress(reader.bytes(reader.remaining()));
      case kCompressedAligned: return decompress(reader.bytes(reader.u64()));
      case kSimpleperfEventIds: return read_later_ids(reader);
      default: return;
    }
  }

  void read_event(Bytes record, const Owner& owner) {
    if (kinds_.empty()) return;
    // What perf makes up about running processes has the id 0, and the first event's layout.
    const auto id = kinds_.size() > 1 ? event_id(kinds_[0].attr, record) : std::nullopt;
    const auto found = id ? kind_by_id_.find(*id) : kind_by_id_.end();
    const uint32_t kind = found == kind_by_id_.end() ? 0 : found->second;
    Event event = decode(kinds_[kind].attr, record);
    if (std::holds_alternative<std::monostate>(event.body)) return;
    auto* sample = std::get_if<Sample>(&event.body);
    if (sample != nullptr) sample->kind = kind;
    if (sample != nullptr && description_.kernel == nullptr)
      description_.kernel = guess_kernel(*sample);
    // Holding an event back keeps its whole chunk.
    const bool is_new_chunk = owner && std::exchange(latest_owner_, owner) != owner;
    const size_t cost = is_new_chunk ? kChunkSize : 0;
    if (sample != nullptr && !sample->group_counts.empty())
      return add_for_group({event, owner}, cost);
    order_.add({event, owner}, cost);
  }

  // One sample of a group stands for each member that has counted anything since the last.
  void add_for_group(OwnedEvent owned, size_t cost) {
    auto& sample = std::get<Sample>(owned.event.body);
    for (ByteReader counts(sample.group_counts); !counts.done();) {
      const auto [count, id] =
          ByteReader(counts.bytes(sample.count_size)).read<std::array<uint64_t, 2>>();
      const auto kind = kind_by_id_.find(id);
      if (kind == kind_by_id_.end()) continue;
      // An event that threads inherit has one id, and a count for each of them.
      const bool is_inherited = kinds_[kind->second].attr.inherit != 0;
      const uint64_t before =
          std::exchange(counted_[{id, is_inherited ? owned.event.tid : 0}], count);
      if (count <= before) continue;
      sample.kind = kind->second;
      sample.period = count - before;
      order_.add(owned, std::exchange(cost, 0));
    }
  }

  Description& description_;
  TimeOrder order_;
  std::vector<EventKind>& kinds_ = description_.kinds;
  std::unordered_map<uint64_t, uint32_t> kind_by_id_;
  std::map<std::pair<uint64_t, uint32_t>, uint64_t> counted_;  // by id and thread
  Owner latest_owner_;
  uint64_t allowance_ = kSpareExpansion;
  Stream decompressed_{.is_decompressed = true};
  std::unique_ptr<ZSTD_DStream, decltype(&ZSTD_freeDStream)> zstd_{nullptr, ZSTD_freeDStream};
};

// Returns the size of the header.
uint64_t check_magic(Bytes bytes) {
  if (as_text(bytes).starts_with("2ELIFREP")) fail("unsupported architecture: it is big-endian");
  if (!as_text(bytes).starts_with(kMagic)) fail("not a perf recording or an ELF core");
  return ByteReader(bytes, kMagic.size()).u64();
}

}  // namespace

bool is_pipe_header(Bytes start) {
  return as_text(start).starts_with(kMagic) && check_magic(start) == kPipeHeaderSize;
}

void read_file(const File& file, Description& description, EventSink sink) {
  // Without rounds, a file is read to its end before any event can be given.
  PageWindow scanned(file, PageWindow::Ahead::mapped);
  PageWindow delivered(file, PageWindow::Ahead::left_alone);
  const auto deliver = [&](OwnedEvent&& owned) {
    if (const auto* sample = std::get_if<Sample>(&owned.event.body))
      delivered.move_to(sample->stack.data());
    sink(std::move(owned));
  };
  Reader reader(description, deliver);
  const bool is_pipe = check_magic(file.bytes) == kPipeHeaderSize;
  Bytes rest = file.bytes.subspan(kPipeHeaderSize);
  if (!is_pipe) {
    const auto header = ByteReader(file.bytes).read<FileHeader>();
    reader.read_file_header(file.bytes, header);
    rest = slice(file.bytes, header.data.offset, file.bytes.size() - header.data.offset);
    if (header.data.size != 0) rest = rest.first(std::min<uint64_t>(rest.size(), header.data.size));
  }

  Stream stream;
  Progress progress(rest.size());
  for (size_t used = 1; used > 0; rest = rest.subspan(used)) {
    scanned.move_to(rest.data());
    const Bytes window = rest.first(std::min(rest.size(), kChunkSize));
    used = window.size() - reader.read_records(stream, window, nullptr).size();
    progress.advance(used);
  }
  reader.finish(!rest.empty());
}

void read_pipe(int descriptor, Description& description, EventSink sink) {
  Stream stream;
  const auto fill = [&] {
    const std::span<uint8_t> room = stream.room();
    auto size = llvm::sys::fs::readNativeFile(descriptor,
                                              {reinterpret_cast<char*>(room.data()), room.size()});
    if (!size) fail("{}", toString(size.takeError()));
    stream.add(*size);
    return *size > 0;
  };
  Reader reader(description, sink);
  while (fill()) reader.read_waiting(stream);
  reader.finish(!stream.waiting.empty());
}

}  // namespace unspool::perf
