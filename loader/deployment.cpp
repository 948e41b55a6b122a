#include "loader/deployment.h"

asm(R"(.pushsection .rodata
       .balign 8
     unwinder_object_begin:
       .incbin ")" UNSPOOL_BPF_OBJECT R"("
     unwinder_object_end:
       .popsection)");
extern "C" const uint8_t unwinder_object_begin[], unwinder_object_end[];

namespace unspool {
namespace {

uint64_t aligned(uint64_t size) { return size + -size % UWT_SECTION_ALIGNMENT; }

}  // namespace

File unwinder_object_file() {
  return {"unwinder.bpf.o", {&unwinder_object_begin[0], &unwinder_object_end[0]}, nullptr};
}

BpfObject unwinder_object(uint64_t arena_limit) {
  BpfObject object = read_bpf_object(unwinder_object_file());
  const std::array config{
      uwt_config{arena_limit, 0, 0, process_record(x86_64_arch(), x86_64_arch())}};
  std::ranges::copy(bytes_of(config),
                    object.maps[object.map_index(".rodata")].initial_value.begin());
  object.maps[object.map_index("arena")].value_size = arena_limit + UWT_ARENA_SLACK;
  return object;
}

Arena::Arena(std::span<uint8_t> value) : value_(value), free_{{0, view().limit}} {}

uint32_t Arena::add(Bytes bytes) {
  const uint64_t size = aligned(std::max<size_t>(bytes.size(), 1));
  const auto room = std::ranges::find_if(free_, [&](auto each) { return each.second >= size; });
  if (room == free_.end()) fail("the eBPF map for tables is full");
  const auto [offset, available] = *room;
  free_.erase(room);
  if (available > size) free_[offset + size] = available - size;
  used_[offset] = size;
  std::ranges::copy(bytes, &value_[offset]);
  return offset;
}

void Arena::remove(uint32_t offset) {
  const auto room = free_.emplace(offset, used_.extract(offset).mapped()).first;
  const auto join_next = [&](auto first) {
    if (const auto next = free_.extract(first->first + first->second))
      first->second += next.mapped();
  };
  join_next(room);
  if (room != free_.begin()) join_next(std::prev(room));
}

uint64_t Arena::bytes_for(const Sidecar& sidecar) {
  return aligned(sidecar.bytes().size()) +
         std::max(sidecar.table().span_count, 1U) * sizeof(uwt_mapping);
}

std::vector<uwt_mapping> mappings_of(const Sidecar& sidecar, uint32_t offset, uint64_t bias,
                                     Range mapped) {
  std::vector<uwt_mapping> mappings;
  for (const uwt_span& span : sidecar.array<uwt_span>(UWT_SPANS)) {
    const Address start = span.start + bias;
    const Range range = mapped.clipped_to({start, start + uwt_span_size(&sidecar.table(), &span)});
    if (range.empty()) continue;
    uwt_view view = uwt_span_view(&sidecar.table(), &span);
    for (uint32_t* section : {&view.pages, &view.keys, &view.tails, &view.patterns, &view.chains,
                              &view.opcodes, &view.moves}) {
      *section += offset;
    }
    mappings.push_back({range.begin, range.size(), start, view});
  }
  return mappings;
}

uwt_process process_record(const Arch& arch, const Arch& kernel) {
  if (&arch != &kernel && arch.compat_kernel != kernel.name) {
    fail("a kernel for {} cannot run code for {}", kernel.name, arch.name);
  }
  // struct pt_regs starts with the registers in the order of a core dump.
  const auto& names = &arch == &kernel ? arch.core_registers : arch.compat_registers;
  uwt_process process{};
  process.pc_mask = arch.code_address_mask;
  process.word_size = arch.word_size;
  process.register_count = arch.general_count;
  process.kernel_registers_size = names.size() * kernel.word_size;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::optional<Register> reg = arch.find_register(names[i]);
    if (reg == kPc) {
      process.pc_offset = i * kernel.word_size;
    } else if (reg) {
      process.register_offsets[*reg] = i * kernel.word_size;
    }
  }
  return process;
}

void read_saved_registers(const uwt_process& process, Bytes saved,
                          FunctionRef<void(Register, uint64_t)> visit) {
  visit(kPc, ByteReader(saved, process.pc_offset).sized(process.word_size));
  for (Register reg = 0; reg < process.register_count; ++reg)
    visit(reg, ByteReader(saved, process.register_offsets[reg]).sized(process.word_size));
}

}  // namespace unspool
