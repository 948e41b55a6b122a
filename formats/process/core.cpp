// A core is an ELF file. Each PT_LOAD segment is a region of memory, of which only a first part may
// have been kept. Notes hold each thread's registers, the auxiliary vector and the mapped files.
#include "formats/process/core.h"

#include "formats/elf/elf_file.h"
#include "formats/elf/elf_llvm.h"

namespace unspool {
namespace {

using namespace llvm::ELF;

// Past 65,534 segments, the count is in the first section header, where LLVM does not look.
template <class Layout>
llvm::ArrayRef<typename Layout::Phdr> segments_of(const llvm::object::ELFFile<Layout>& elf) {
  constexpr uint16_t kCountIsElsewhere = 0xffff;
  const auto segments = value_or_fail(elf.program_headers());
  if (segments.size() != kCountIsElsewhere || elf.getHeader().e_shoff == 0) return segments;
  const Bytes file(elf.base(), elf.getBufSize());
  const uint64_t count =
      ByteReader(file, elf.getHeader().e_shoff).template read<typename Layout::Shdr>().sh_info;
  slice(file, elf.getHeader().e_phoff, count * sizeof segments[0]);
  return {segments.data(), count};
}

template <class Layout>
void for_each_note(const llvm::object::ELFFile<Layout>& elf, auto&& visit) {
  uint64_t total_size = 0;
  for (auto segment : segments_of(elf)) {
    if (segment.p_type != PT_NOTE) continue;
    if (segment.p_offset % 4 != 0) fail("damaged ELF file: its notes are misaligned");
    slice({elf.base(), elf.getBufSize()}, segment.p_offset, segment.p_filesz);
    total_size += segment.p_filesz;
    if (total_size > elf.getBufSize()) fail("damaged ELF file: its notes overlap");
    segment.p_align = segment.p_align == 8 ? 8 : 4;
    llvm::Error error = llvm::Error::success();
    std::vector<typename Layout::Note> notes;
    for (const auto& note : elf.notes(segment, error)) notes.push_back(note);
    if (error) fail("damaged ELF file: {}", toString(std::move(error)));
    for (const auto& note : notes)
      visit(note.getName(), note.getType(), bytes_of(note.getDesc(segment.p_align)));
  }
}

template <class Layout>
llvm::object::ELFFile<Layout> parse_aligned(Bytes bytes) {
  auto elf = parse_elf<Layout>(bytes);
  if (elf.getHeader().e_phoff % sizeof(typename Layout::uint) != 0)
    fail("damaged ELF file: misaligned program headers");
  return elf;
}

// struct elf_prstatus: a signal, two masks, and the thread's id; later, its registers.
ThreadState read_thread(const Arch& arch, Bytes status) {
  ThreadState thread{.tid = ByteReader(status, 16 + 2 * arch.word_size).u32(), .arch = &arch};
  ByteReader reader(status, arch.core_registers_offset);
  for (const Register reg : arch.core_order) thread.set(reg, reader.sized(arch.word_size));
  return thread;
}

// struct elf_prpsinfo varies in its first half, but ends with four ids, a name and the arguments.
struct ProcessInfo {
  uint32_t pid, parent, group, session;
  std::array<char, 16> name;
  std::array<char, 80> arguments;
};

uint32_t read_process(Core& core, Bytes note) {
  const Bytes info = slice(note, note.size() - sizeof(ProcessInfo), sizeof(ProcessInfo));
  const std::string_view name =
      as_text(info.subspan(offsetof(ProcessInfo, name), sizeof(ProcessInfo::name)));
  core.process_name = name.substr(0, name.find('\0'));
  return ByteReader(info).u32();
}

// Our five architectures number signals alike.
std::optional<FatalSignal> fault_for(uint32_t signal) {
  static constexpr std::array kNames{
      "",     "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1",
      "SEGV", "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN",
      "TTOU", "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "IO",   "PWR",  "SYS"};
  if (signal >= kNames.size()) return FatalSignal{fmt::format("SIG{}", signal)};
  const std::string_view name = kNames[signal];
  // A debugger stops each thread before it writes a core.
  if (name.empty() || name == "STOP") return std::nullopt;
  return FatalSignal{fmt::format("SIG{}", name)};
}

// siginfo_t: the signal, an error, a code, and then for a fault, its address.
std::optional<FatalSignal> read_fault(const Arch& arch, Bytes note) {
  constexpr int32_t kFromKernelWithoutAddress = 0x80;
  const auto [signal, error, code] = ByteReader(note).read<std::array<int32_t, 3>>();
  std::optional<FatalSignal> fault = fault_for(signal);
  if (!fault || code <= 0 || code == kFromKernelWithoutAddress) return fault;
  if (llvm::is_contained({"SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE"}, fault->signal)) {
    const size_t offset = llvm::alignTo(3 * sizeof(int32_t), arch.word_size);
    fault->address = ByteReader(note, offset).sized(arch.word_size);
  }
  return fault;
}

// A count and a page size, then that many ranges, then as many paths.
void read_files(Core& core, Bytes note) {
  const unsigned word_size = core.arch->word_size;
  ByteReader reader(note);
  const uint64_t count = std::min<uint64_t>(reader.sized(word_size), note.size());
  const uint64_t page_size = reader.sized(word_size);
  for (ByteReader ranges(reader.bytes(count * 3 * word_size)); !ranges.done();) {
    const Range range{ranges.sized(word_size), ranges.sized(word_size)};
    core.files.push_back({range, ranges.sized(word_size) * page_size, true, reader.c_string()});
  }
}

void read_auxiliary_vector(Core& core, Bytes note) {
  const unsigned word_size = core.arch->word_size;
  for (ByteReader reader(note); reader.remaining() >= size_t{2} * word_size;) {
    const uint64_t type = reader.sized(word_size);
    core.auxiliary_vector.emplace(type, reader.sized(word_size));
  }
}

// The notes of a thread follow its NT_PRSTATUS. Every one of those may bear the core's signal, so
// NT_SIGINFO says best who took it. qemu-user writes none, but puts that thread first.
template <class Layout>
void read_notes(Core& core, const llvm::object::ELFFile<Layout>& elf) {
  constexpr size_t kCurrentSignalOffset = 12;
  uint32_t pid = 0;
  ptrdiff_t signalled = 0;
  std::optional<FatalSignal> first_threads;
  for_each_note(elf, [&](std::string_view owner, uint32_t type, Bytes note) {
    const ScalableVectors& vectors = core.arch->scalable_vectors;
    if (owner == "LINUX" && type == vectors.core_note && type != 0 && !core.threads.empty()) {
      core.threads.back().vector_granules =
          ByteReader(note, vectors.core_offset).u16() / vectors.granule_bytes;
    }
    if (owner != "CORE") return;
    if (type == NT_PRSTATUS && core.threads.empty())
      first_threads = fault_for(ByteReader(note, kCurrentSignalOffset).u16());
    if (type == NT_PRSTATUS) core.threads.push_back(read_thread(*core.arch, note));
    if (type == NT_PRPSINFO) pid = read_process(core, note);
    if (type == NT_AUXV) read_auxiliary_vector(core, note);
    if (type == NT_FILE) read_files(core, note);
    if (type == NT_SIGINFO && !core.fault && !core.threads.empty()) {
      core.fault = read_fault(*core.arch, note);
      if (core.fault) signalled = core.threads.size() - 1;
    }
  });
  if (!core.fault) core.fault = first_threads;
  for (ThreadState& thread : core.threads) thread.pid = pid != 0 ? pid : core.threads[0].tid;
  const auto first = core.threads.begin();
  if (signalled > 0) std::rotate(first, first + signalled, first + signalled + 1);
}

template <class Layout>
void read_contents(Core& core) {
  const Bytes file = core.file.bytes;
  const auto elf = parse_aligned<Layout>(file);
  if (elf.getHeader().e_type != ET_CORE) {
    fail("is an ELF file, but not a core; pass a core or a perf recording");
  }
  core.arch = find_arch(elf.getHeader().e_machine, sizeof(typename Layout::uint));
  if (core.arch == nullptr)
    fail("unsupported architecture: ELF machine {}", uint16_t{elf.getHeader().e_machine});

  for (const auto& segment : segments_of(elf)) {
    const Range range{segment.p_vaddr, uint64_t{segment.p_vaddr} + segment.p_memsz};
    if (segment.p_type != PT_LOAD || range.empty()) continue;
    const Bytes rest = file.subspan(std::min<uint64_t>(segment.p_offset, file.size()));
    core.is_cut_short |= rest.size() < segment.p_filesz;
    core.regions.push_back(
        {range, rest.first(std::min<uint64_t>({rest.size(), segment.p_filesz, range.size()})),
         (segment.p_flags & PF_X) != 0});
  }
  std::ranges::sort(core.regions, {}, &Memory::Region::range);
  const auto overlap = [](auto& a, auto& b) { return a.range.end > b.range.begin; };
  if (std::ranges::adjacent_find(core.regions, overlap) != core.regions.end())
    fail("damaged core: its segments overlap");

  in_context("notes", [&] { read_notes(core, elf); });
  if (core.threads.empty()) fail("the core has no threads");
}

// A binary's notes are in its first page, where offsets in memory are those in the file.
template <class Layout>
std::optional<FirstPage> describe_first_page(Bytes bytes) {
  constexpr uint32_t kGoBuildIdNote = 4;
  std::optional<FirstPage> page;
  try {
    const auto elf = parse_aligned<Layout>(bytes);
    const auto segments = segments_of(elf);
    page.emplace(FirstPage{.entry = elf.getHeader().e_entry});
    for (const auto& segment : segments) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0)
        page->code.push_back({segment.p_vaddr, uint64_t{segment.p_vaddr} + segment.p_memsz});
    }
    for_each_note(elf, [&](std::string_view owner, uint32_t type, Bytes note) {
      if (owner == "GNU" && type == NT_GNU_BUILD_ID)
        page->build_id.assign(note.begin(), note.end());
      if (owner.starts_with("Go") && type == kGoBuildIdNote)
        page->go_build_id.assign(note.begin(), note.end());
    });
  } catch (const Error&) {
    return page;  // the rest was not dumped
  }
  return page;
}

Bytes first_page_of(Bytes bytes) {
  constexpr size_t kLargestPage = 1 << 16;
  if (bytes.size() < EI_NIDENT || !has_elf_magic(bytes)) return {};
  return bytes.first(std::min(bytes.size(), kLargestPage));
}

}  // namespace

std::optional<uint64_t> Core::auxiliary_value(uint64_t type) const {
  const auto found = auxiliary_vector.find(type);
  return found == auxiliary_vector.end() ? std::nullopt : std::optional(found->second);
}

Bytes Core::first_page_at(Address address) const {
  return first_page_of(memory().bytes_at(address));
}

std::optional<FirstPage> read_first_page(Bytes bytes) {
  bytes = first_page_of(bytes);
  if (bytes.empty()) return std::nullopt;
  // gdb does not align segments in the file, and LLVM reads headers in place.
  const std::vector<uint8_t> aligned(bytes.begin(), bytes.end());
  if (bytes[EI_CLASS] == ELFCLASS64) return describe_first_page<llvm::object::ELF64LE>(aligned);
  return describe_first_page<llvm::object::ELF32LE>(aligned);
}

Core read_core(File file) {
  Core core{std::move(file)};
  const Bytes ident = slice(core.file.bytes, 0, EI_NIDENT);
  if (ident[EI_DATA] != ELFDATA2LSB) fail("unsupported architecture: it is not little-endian");
  if (ident[EI_CLASS] == ELFCLASS64) {
    read_contents<llvm::object::ELF64LE>(core);
  } else {
    read_contents<llvm::object::ELF32LE>(core);
  }
  for (Mapped& mapped : core.files) {
    // gdb leaves out the regions that a file can give.
    const Memory::Region* region = find_containing(core.regions, mapped.range.begin);
    mapped.executable = region == nullptr || region->executable;
  }
  return core;
}

}  // namespace unspool
