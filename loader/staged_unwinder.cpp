// A perf event's program cannot be replaced, and each new thread inherits it. So events get a gate,
// which only jumps to whichever program is in a map. The starter could jump by itself, but some
// architectures allow no such jump in a program that has functions.
#include "loader/staged_unwinder.h"

#include <bpf/bpf.h>

#include <thread>

namespace unspool {
namespace {

Descriptor checked(int descriptor) {
  check_bpf(descriptor, "load the unwinder's gate");
  return Descriptor(descriptor);
}

Descriptor load_gate(int stage) {
  const std::array<bpf_insn, 6> code{
      {{BPF_LD | BPF_IMM | BPF_DW, BPF_REG_2, BPF_PSEUDO_MAP_FD, 0, stage},
       {},
       {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3, 0, 0, 0},
       {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_tail_call},
       {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 0},
       {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}}};
  return checked(bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "unspool_gate", "Dual MIT/GPL",
                               code.data(), code.size(), nullptr));
}

}  // namespace

StagedUnwinder::StagedUnwinder(uint64_t arena_limit)
    : arena_limit_(arena_limit),
      starter_(starter_object_file().bytes, "on_sample", 0, {}),
      stage_(checked(bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "stage", sizeof(uint32_t),
                                    sizeof(uint32_t), 1, nullptr))),
      gate_(load_gate(stage_.get())) {
  switch_to(starter_);
}

void StagedUnwinder::switch_to(const KernelSampler& stage) {
  const uint32_t slot = 0;
  const int program = stage.object().program_descriptor();
  check_bpf(bpf_map_update_elem(stage_.get(), &slot, &program, BPF_ANY), "start the unwinder");
}

KernelUnwinder* StagedUnwinder::advance() {
  if (!loading_) {
    loading_.emplace();
    // The thread owns all that it uses, so that a short recording need not wait for it.
    std::packaged_task load([limit = arena_limit_, outlet = starter_.outlet()] {
      return KernelUnwinder(KernelUnwinder::Trigger::perf_event, limit, outlet);
    });
    std::future<KernelUnwinder> result = load.get_future();
    std::thread(std::move(load)).detach();
    loading_ = std::move(result);
  }
  if (loading_->valid() &&
      loading_->wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    KernelUnwinder loaded = loading_->get();
    switch_to(loaded);
    unwinder_.emplace(std::move(loaded));
  }
  return unwinder_ ? &*unwinder_ : nullptr;
}

}  // namespace unspool
