// A record is a header and then those of its optional fields that its event asked for, in the order
// that <linux/perf_event.h> lists them.
#include "formats/process/perf_event.h"

namespace unspool::perf {
namespace {

// Newer than the oldest kernel headers that we build with.
constexpr uint64_t kBranchCounters = 1 << 19;

constexpr uint64_t kBeforeSampleId =
    PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
constexpr uint64_t kAfterTime = PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;

// Each optional field is one word.
uint64_t size_of(uint64_t format, uint64_t fields) { return 8 * std::popcount(format & fields); }

// Records other than samples end with some of a sample's fields.
uint64_t word_from_end(Bytes record, uint64_t following) {
  return ByteReader(record, record.size() - following - 8).u64();
}

Bytes read_array(ByteReader& reader, uint64_t count, uint64_t item_size) {
  return reader.bytes(std::min<uint64_t>(count, UINT32_MAX) * item_size);
}

void read_counts(ByteReader& reader, uint64_t format, Sample& sample) {
  constexpr uint64_t kNamedGroup = PERF_FORMAT_GROUP | PERF_FORMAT_ID;
  const uint64_t count = (format & PERF_FORMAT_GROUP) != 0 ? reader.u64() : 1;
  reader.skip(size_of(format, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
  sample.count_size = sizeof(uint64_t) + size_of(format, PERF_FORMAT_ID | PERF_FORMAT_LOST);
  const Bytes counts = read_array(reader, count, sample.count_size);
  if ((format & kNamedGroup) == kNamedGroup) sample.group_counts = counts;
}

void read_branches(ByteReader& reader, uint64_t format, Sample& sample) {
  const uint64_t count = reader.u64();
  reader.skip(size_of(format, PERF_SAMPLE_BRANCH_HW_INDEX));
  const Bytes branches = read_array(reader, count, sizeof(perf_branch_entry));
  if ((format & PERF_SAMPLE_BRANCH_CALL_STACK) != 0) sample.open_calls = branches;
  read_array(reader, count, size_of(format, kBranchCounters));
}

// The highest numbers are not addresses, but say whose addresses follow.
void read_chain(ByteReader& reader, Sample& sample) {
  const Bytes all = read_array(reader, reader.u64(), sizeof(uint64_t));
  Bytes* part = sample.user_pc ? &sample.user_chain : &sample.kernel_chain;
  size_t start = 0;
  for (ByteReader entries(all); !entries.done();) {
    const uint64_t entry = entries.u64();
    if (entry < PERF_CONTEXT_MAX) {
      if (part != nullptr) *part = all.subspan(start, entries.offset() - start);
      continue;
    }
    start = entries.offset();
    part = nullptr;
    if (entry == PERF_CONTEXT_KERNEL) part = &sample.kernel_chain;
    if (entry == PERF_CONTEXT_USER) part = &sample.user_chain;
  }
}

Event decode_sample(const perf_event_attr& attr, uint16_t flags, ByteReader reader) {
  const auto has = [&](uint64_t field) { return (attr.sample_type & field) != 0; };
  const unsigned mode = flags & PERF_RECORD_MISC_CPUMODE_MASK;
  Event event;
  Sample& sample = event.body.emplace<Sample>();
  if (has(PERF_SAMPLE_IDENTIFIER)) reader.skip(8);
  if (has(PERF_SAMPLE_IP)) {
    const uint64_t pc = reader.u64();
    if (mode == PERF_RECORD_MISC_USER) sample.user_pc = pc;
    if (mode == PERF_RECORD_MISC_KERNEL) sample.kernel_pc = pc;
  }
  sample.has_retired = sample.user_pc && (flags & PERF_RECORD_MISC_EXACT_IP) != 0;
  if (has(PERF_SAMPLE_TID)) {
    event.pid = reader.u32();
    event.tid = reader.u32();
  }
  if (has(PERF_SAMPLE_TIME)) event.time = reader.u64();
  reader.skip(size_of(attr.sample_type, PERF_SAMPLE_ADDR | kAfterTime));
  if (attr.freq == 0 && attr.sample_period != 0) sample.period = attr.sample_period;
  if (has(PERF_SAMPLE_PERIOD)) sample.period = reader.u64();
  if (has(PERF_SAMPLE_READ)) read_counts(reader, attr.read_format, sample);
  if (has(PERF_SAMPLE_CALLCHAIN)) read_chain(reader, sample);
  if (has(PERF_SAMPLE_RAW)) reader.skip(reader.u32());
  if (has(PERF_SAMPLE_BRANCH_STACK)) read_branches(reader, attr.branch_sample_type, sample);
  if (!has(PERF_SAMPLE_REGS_USER)) return event;

  const uint64_t abi = reader.u64();
  if (abi == PERF_SAMPLE_REGS_ABI_NONE) return event;
  if (abi > PERF_SAMPLE_REGS_ABI_64) fail("a sample has the unknown register ABI {}", abi);
  sample.word_size = abi == PERF_SAMPLE_REGS_ABI_32 ? 4 : 8;
  sample.register_mask = attr.sample_regs_user;
  sample.registers = reader.bytes(size_of(attr.sample_regs_user, ~uint64_t{0}));
  if (has(PERF_SAMPLE_STACK_USER)) sample.stack = reader.bytes(reader.u64());
  // The kernel reserves the same room for each copy, and then says how much of it is filled.
  const size_t room = sample.stack.size();
  if (room > 0) sample.stack = slice(sample.stack, 0, reader.u64());
  sample.fills_its_room = sample.stack.size() == room;
  return event;
}

Mapped decode_mapping(const perf_event_header& header, ByteReader& reader) {
  constexpr size_t kIdRoom = 20;
  const Address start = reader.u64();
  Mapped mapped{{start, start + std::min(reader.u64(), ~start)}, reader.u64()};
  mapped.executable = (header.misc & PERF_RECORD_MISC_MMAP_DATA) == 0;
  if (header.type == PERF_RECORD_MMAP2) {
    if ((header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
      const size_t id_size = std::min<size_t>(reader.u32() & 0xff, kIdRoom);
      mapped.build_id = reader.bytes(kIdRoom).first(id_size);
    } else if (const auto inode = reader.read<Inode>(); inode.number != 0) {
      mapped.inode = inode;
    }
    // `perf inject` writes a file's mode as the protection, so only the header's flag is believed.
    reader.skip(2 * sizeof(uint32_t));
  }
  mapped.path = reader.c_string();
  return mapped;
}

const Arch* arch_under(const Arch* kernel, unsigned word_size) {
  if (kernel == nullptr || word_size == 0 || word_size == kernel->word_size) return kernel;
  // A 32-bit perf may give its own architecture as the kernel's.
  for (const Arch* arch : all_archs()) {
    if (arch->compat_kernel == kernel->name || kernel->compat_kernel == arch->name) return arch;
  }
  return nullptr;
}

}  // namespace

Event decode(const perf_event_attr& attr, Bytes record) {
  ByteReader reader(record);
  const auto header = reader.read<perf_event_header>();
  const unsigned mode = header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
  if (header.type == PERF_RECORD_SAMPLE) return decode_sample(attr, header.misc, reader);

  Event event;
  switch (header.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2: {
      if (mode >= PERF_RECORD_MISC_GUEST_KERNEL) return event;
      event.pid = reader.u32();
      event.tid = reader.u32();
      const Mapped mapped = decode_mapping(header, reader);
      if (mode != PERF_RECORD_MISC_KERNEL) {
        event.body = mapped;
      } else if (mapped.path.starts_with(kKernelName)) {
        // perf adds the name of a symbol to the path, and gives its address as the offset.
        event.body = KernelPlaced{mapped.path.substr(kKernelName.size()), mapped.file_offset};
      }
      break;
    }
    case PERF_RECORD_COMM:
      event.pid = reader.u32();
      event.tid = reader.u32();
      event.body = Named{reader.c_string(), (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0};
      break;
    case PERF_RECORD_FORK: {
      event.pid = reader.u32();
      const uint32_t parent = reader.u32();
      event.tid = reader.u32();
      event.body = Forked{parent, (header.misc & PERF_RECORD_MISC_FORK_EXEC) == 0, reader.u32()};
      break;
    }
    case PERF_RECORD_EXIT:
      event.pid = reader.u32();
      event.body = Exited();
      break;
    case PERF_RECORD_LOST:
      reader.skip(sizeof(uint64_t));
      event.body = Lost{reader.u64()};
      break;
    default: return event;
  }
  if (attr.sample_id_all != 0 && (attr.sample_type & PERF_SAMPLE_TIME) != 0) {
    event.time =
        word_from_end(record, size_of(attr.sample_type, kAfterTime | PERF_SAMPLE_IDENTIFIER));
  }
  return event;
}

std::optional<uint64_t> event_id(const perf_event_attr& attr, Bytes record) {
  const uint64_t type = attr.sample_type;
  const bool is_outermost = (type & PERF_SAMPLE_IDENTIFIER) != 0;
  if (!is_outermost && (type & PERF_SAMPLE_ID) == 0) return std::nullopt;
  ByteReader reader(record);
  if (reader.read<perf_event_header>().type == PERF_RECORD_SAMPLE) {
    reader.skip(is_outermost ? 0 : size_of(type, kBeforeSampleId));
    return reader.u64();
  }
  if (attr.sample_id_all == 0) return std::nullopt;
  return word_from_end(record, is_outermost ? 0 : size_of(type, kAfterTime) - 8);
}

ThreadState state_of(const Event& event, const Arch* kernel, unsigned word_size) {
  const auto& sample = std::get<Sample>(event.body);
  ThreadState state{event.pid, event.tid, event.time.value_or(0),
                    arch_under(kernel, sample.word_size != 0 ? sample.word_size : word_size)};
  if (state.arch == nullptr && sample.word_size == 0) state.arch = kernel;
  if (state.arch == nullptr) return state;
  state.pc = sample.user_pc;
  ByteReader reader(sample.registers);
  for (uint64_t mask = sample.register_mask; mask != 0; mask &= mask - 1) {
    const size_t index = std::countr_zero(mask);
    const uint64_t value = reader.u64();
    if (index == state.arch->scalable_vectors.perf_register) state.vector_granules = value;
    if (index < state.arch->perf_order.size()) {
      state.set(state.arch->perf_order[index], value);
    } else if (index < kernel->perf_order.size() && kernel->perf_order[index] == kPc) {
      state.set(kPc, value);
    }
  }
  return state;
}

const Arch* guess_kernel(const Sample& sample) {
  const Arch* best = nullptr;
  for (const Arch* arch : all_archs()) {
    if ((arch->perf_mask & ~sample.register_mask) != 0) continue;
    // The 32-bit architectures have the same mask, but not the same place for the PC.
    if (arch->word_size == 4 &&
        (!sample.user_pc || state_of({{}, 0, 0, sample}, arch).pc != sample.user_pc))
      continue;
    if (best == nullptr || arch->perf_mask > best->perf_mask) best = arch;
  }
  return best;
}

}  // namespace unspool::perf
