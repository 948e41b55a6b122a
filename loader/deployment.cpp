#include "loader/deployment.h"

#include <llvm/Support/MathExtras.h>

asm(R"(.pushsection .rodata
       .balign 8
     unwinder_object_begin:
       .incbin ")" UNSPOOL_BPF_OBJECT R"("
     unwinder_object_end:
       .balign 8
     starter_object_begin:
       .incbin ")" UNSPOOL_BPF_STARTER R"("
     starter_object_end:
       .popsection)");
extern "C" const uint8_t unwinder_object_begin[], unwinder_object_end[];
extern "C" const uint8_t starter_object_begin[], starter_object_end[];

namespace unspool {

File unwinder_object_file() {
  return {"unwinder.bpf.o", {&unwinder_object_begin[0], &unwinder_object_end[0]}, nullptr};
}

File starter_object_file() {
  return {"starter.bpf.o", {&starter_object_begin[0], &starter_object_end[0]}, nullptr};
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

uint64_t arena_bytes_of_table(const Sidecar& sidecar) {
  return llvm::alignTo(sidecar.bytes().size(), UWT_SECTION_ALIGNMENT);
}

uint64_t arena_bytes_for(const Sidecar& sidecar) {
  return arena_bytes_of_table(sidecar) +
         std::max(sidecar.table().span_count, 1U) * sizeof(uwt_mapping);
}

std::vector<uwt_mapping> mappings_of(const Sidecar& sidecar, uint32_t offset, uint64_t bias,
                                     Range mapped) {
  std::vector<uwt_mapping> mappings(sidecar.table().span_count);
  mappings.resize(
      uwt_map_table(&sidecar.table(), offset, bias, mapped.begin, mapped.end, mappings.data()));
  return mappings;
}

}  // namespace unspool
