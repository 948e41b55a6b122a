#include "verifier/simulation.h"

namespace unspool {
namespace {

constexpr uint64_t kSavedRegisters = 1 << 20;  // the address of the task's struct pt_regs

template <class T>
std::span<uint8_t> memory_of(T& object) {
  return {reinterpret_cast<uint8_t*>(&object), sizeof object};
}

}  // namespace

SimulatedProcess::SimulatedProcess(const Sidecar& sidecar)
    : arena(arena_bytes_for(sidecar) + UWT_ARENA_SLACK),
      object(unwinder_object(arena_bytes_for(sidecar))),
      record(process_record(sidecar.arch(), sidecar.arch())) {
  const std::vector<uwt_mapping> mappings = mappings_of(sidecar, 0, 0);
  if (mappings.size() > UWT_MAX_MAPPINGS)
    fail("its code is in more than {} places", +UWT_MAX_MAPPINGS);
  record.mappings = arena_bytes_of_table(sidecar);
  std::ranges::copy(sidecar.bytes(), arena.begin());
  std::ranges::copy(bytes_of(mappings), &arena[record.mappings]);
  record.mapping_count = mappings.size();
  record.generation = 1;
}

Simulation::Simulation(const SimulatedProcess& process)
    : interpreter_(process.object.program("on_sample"),
                   std::bind_front(&Simulation::run_helper, this)),
      record_(process.record),
      map_values_(process.object.maps.size()) {
  const BpfObject& object = process.object;
  map_values_[object.map_index("arena")] = interpreter_.expose_read_only(process.arena);
  map_values_[object.map_index("processes")] = interpreter_.expose_read_only(memory_of(record_));
  map_values_[object.map_index("workspaces")] = interpreter_.expose(memory_of(*workspace_));
  const uint32_t config = object.map_index(".rodata");
  interpreter_.set_global_data(config,
                               interpreter_.expose_read_only(object.maps[config].initial_value));
}

const uwt_stack& Simulation::sample(const uwt_registers& regs, ReadMemory read) {
  std::memcpy(&kernel_registers_[record_.pc_offset], &regs.pc, record_.word_size);
  for (unsigned i = 0; i < record_.register_count; ++i) {
    std::memcpy(&kernel_registers_[record_.register_offsets[i]], &regs.values[i],
                record_.word_size);
  }
  record_.pc_mask = regs.pc_mask;
  read_ = read;
  output_.end = UWT_OK;
  interpreter_.run(0);
  return output_;
}

uint64_t Simulation::run_helper(int32_t helper, Interpreter::Arguments arguments) {
  switch (helper) {
    case BPF_FUNC_map_lookup_elem: return map_values_.at(arguments[0]);
    case BPF_FUNC_probe_read_user:
      return read_(arguments[2], interpreter_.writable(arguments[0], arguments[1])) ? 0 : -EFAULT;
    case BPF_FUNC_task_pt_regs: return kSavedRegisters;
    case BPF_FUNC_probe_read_kernel: {
      const std::span<uint8_t> buffer = interpreter_.writable(arguments[0], arguments[1]);
      // Of the task's other words, a walk needs only that they are set. Its one narrower field is
      // the length of an SVE vector, which is unknown.
      std::ranges::fill(buffer, buffer.size() == sizeof(uint32_t) ? 0 : 1);
      if (arguments[2] == kSavedRegisters)
        std::ranges::copy(slice(kernel_registers_, 0, buffer.size()), buffer.begin());
      return 0;
    }
    case BPF_FUNC_ringbuf_output:
      std::ranges::copy(interpreter_.readable(arguments[1], std::min(arguments[2], sizeof output_)),
                        memory_of(output_).begin());
      return 0;
    // There is one thread, on one CPU, at one moment.
    case BPF_FUNC_get_current_pid_tgid:
    case BPF_FUNC_get_smp_processor_id:
    case BPF_FUNC_ktime_get_ns:
    case BPF_FUNC_get_current_task:
    case BPF_FUNC_get_current_task_btf:
    case BPF_FUNC_ringbuf_query:
    case BPF_FUNC_get_stack: return 0;
    default: fail("the simulation has no eBPF helper {}", helper);
  }
}

}  // namespace unspool
