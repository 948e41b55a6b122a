#include <elf.h>

#include <set>

#include "formats/process/core.h"
#include "walker/replay/replay.h"
#include "walker/walk/batch.h"

namespace unspool {
namespace {

constexpr uint64_t kSmallestPage = 4096;

// Works out which code a core's process had mapped.
class CodeFinder {
 public:
  CodeFinder(const Core& core, Modules& modules)
      : core_(core),
        memory_(core.memory()),
        arch_(*core.arch),
        modules_(modules),
        pid_(core.threads[0].pid) {}

  AddressSpace run() {
    for (const Memory::Region& region : core_.regions) {
      if (region.executable) space_.map({region.range}, modules_.of(pid_, {}));
    }
    if (core_.files.empty()) {
      add_loaded_objects();
    } else {
      add_listed_files();
    }
    add_vdso();
    return std::move(space_);
  }

 private:
  // Of the binary that is mapped at `start`.
  Identity identity_at(Address start) const {
    const Bytes page = core_.first_page_at(start);
    return {.build_id = read_first_page(page).value_or(FirstPage()).build_id,
            .first_page = {page.begin(), page.end()},
            .mapped_by = last_written(core_.file.descriptor)};
  }

  void add_vdso() {
    const Address start = core_.auxiliary_value(AT_SYSINFO_EHDR).value_or(0);
    const Bytes image = memory_.bytes_at(start);
    if (!has_elf_magic(image)) {
      // qemu-user leaves its own out of a core. A return into it is still one from a signal
      // handler.
      const Memory::Region* region = find_containing(core_.regions, start);
      if (region == nullptr || !region->executable) return;
      space_.map({region->range}, modules_.custom("[vdso]", {}, [](const Arch&) -> FoundFile {
        fail("the core does not have it");
      }));
      return;
    }
    const auto copy = std::make_shared<std::vector<uint8_t>>(image.begin(), image.end());
    space_.map({{start, start + image.size()}}, modules_.custom("[vdso]", {}, [=](const Arch&) {
      return FoundFile{{"[vdso]", *copy, copy}};
    }));
  }

  void add_listed_files() {
    const Address entry = core_.auxiliary_value(AT_ENTRY).value_or(0);
    std::string_view program;
    std::map<std::string_view, Address> starts;
    for (const Mapped& mapped : core_.files) {
      if (mapped.range.contains(entry)) program = mapped.path;
      if (mapped.file_offset == 0 && !core_.first_page_at(mapped.range.begin).empty())
        starts.try_emplace(mapped.path, mapped.range.begin);
    }
    for (const Mapped& mapped : core_.files) {
      if (!mapped.executable) continue;
      space_.map(mapped, modules_.of(pid_, mapped, identity_at(starts[mapped.path]),
                                     mapped.path == program));
    }
  }

  void add_segments(const ElfFile& elf, const FoundFile& found, uint64_t bias,
                    std::string_view path) {
    Module& module = modules_.custom(path, {}, [found](const Arch&) { return found; });
    for (const Segment& segment : elf.loaded_segments()) {
      if ((segment.flags & PF_X) == 0) continue;
      const uint64_t offset = file_offset_of(elf, segment);
      space_.map({{segment.range.begin + bias, segment.range.end + bias}, offset}, module);
    }
  }

  // Without a list of files, the auxiliary vector places the program, and that leads to the
  // dynamic linker's list.
  void add_loaded_objects() {
    std::string path = modules_.search().main_program();
    if (path.empty()) path = memory_.string_at(core_.auxiliary_value(AT_EXECFN).value_or(0));
    if (path.empty()) fail("the core does not name its program; pass --exe");
    const Address headers = core_.auxiliary_value(AT_PHDR).value_or(0);
    const FoundFile found = in_context(path, [&] {
      return modules_.search().find({path, identity_at(headers & -kSmallestPage), true}, arch_);
    });
    const ElfFile program(found.file);
    const uint64_t bias =
        core_.auxiliary_value(AT_ENTRY).value_or(program.entry()) - program.entry();
    if (bias % kSmallestPage != 0 || (bias != 0 && !program.position_independent()))
      fail("{} is not the program that made it: their entry points differ", path);
    add_segments(program, found, bias, path);

    const Segment* interpreter = program.find_segment(PT_INTERP);
    if (interpreter == nullptr) return;
    const std::string_view name = as_text(interpreter->bytes);
    const Address base = core_.auxiliary_value(AT_BASE).value_or(0);
    add_library(name.substr(0, name.find('\0')), base, std::nullopt);
    // struct link_map starts with the bias, the path, the dynamic section and the next one.
    std::set<Address> seen;
    for (Address link = first_link(program, bias); link != 0 && seen.insert(link).second;
         link = word(link, 3)) {
      const std::string_view library = memory_.string_at(word(link, 1));
      if (library.contains('/') && word(link, 0) != base)
        add_library(library, word(link, 0), word(link, 2));
    }
  }

  uint64_t word(Address address, unsigned index) const {
    return memory_.read(address + index * arch_.word_size, arch_.word_size).value_or(0);
  }

  Address first_link(const ElfFile& program, uint64_t bias) const {
    const Segment* dynamic = program.find_segment(PT_DYNAMIC);
    const Range entries = dynamic != nullptr ? dynamic->range : Range();
    for (Address at = entries.begin; at < entries.end; at += 2 * arch_.word_size) {
      if (word(at + bias, 0) == DT_DEBUG) return word(word(at + bias, 1), 1);
    }
    return 0;
  }

  void add_library(std::string_view path, uint64_t bias, std::optional<Address> dynamic) {
    try {
      const FoundFile found = modules_.search().find({std::string(path), identity_at(bias)}, arch_);
      const ElfFile elf(found.file);
      const Segment* own = elf.find_segment(PT_DYNAMIC);
      if (dynamic && (own == nullptr || own->range.begin + bias != *dynamic))
        fail("refused: it is another build, with its dynamic section elsewhere; pass --sysroot");
      add_segments(elf, found, bias, path);
    } catch (const Error& error) {
      const auto refuse = [error](const Arch&) -> FoundFile { throw Error(error); };
      const Memory::Region* first = find_containing(core_.regions, bias);
      space_.map({{bias, dynamic.value_or(first != nullptr ? first->range.end : bias)}},
                 modules_.custom(path, {}, refuse));
    }
  }

  const Core& core_;
  const Memory memory_;
  const Arch& arch_;
  Modules& modules_;
  uint32_t pid_;
  AddressSpace space_;
};

}  // namespace

void unwind_core(const File& file, Modules& modules, const ReplayOptions& options, StackSink sink) {
  const Core core = read_core(file);
  if (!options.event.empty()) fail("it is a core, which has no events to choose from");
  if (core.is_cut_short)
    modules.warn("the core is cut short; raise `ulimit -c`, or free some disk");
  const AddressSpace space = CodeFinder(core, modules).run();
  std::vector<Snapshot> snapshots;
  for (const ThreadState& thread : core.threads)
    snapshots.push_back({thread, &space, core.memory()});
  // Each stack of a batch is kept until its end, and any may be very deep.
  constexpr size_t kBatchSize = 8;
  BatchWalker walker(options.layout);
  for (size_t first = 0; first < snapshots.size(); first += kBatchSize)
    walker.walk(std::span(snapshots).subspan(first, std::min(kBatchSize, snapshots.size() - first)),
                [&](size_t index, Stack& stack) {
                  stack.process_name = core.process_name;
                  if (first + index == 0 && core.fault) {
                    stack.signal = core.fault->signal;
                    stack.fault_address = core.fault->address;
                  }
                  sink(stack);
                });
}

}  // namespace unspool
