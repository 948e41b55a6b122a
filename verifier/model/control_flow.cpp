#include "verifier/model/control_flow.h"

#include <llvm/Support/MathExtras.h>

#include "verifier/model/helpers.h"
#include "verifier/model/machine.h"

namespace unspool::model {
namespace {

bool is_unconditional(const bpf_insn& insn) {
  return is_jump(insn) && (BPF_OP(insn.code) == BPF_JA || BPF_OP(insn.code) == BPF_EXIT);
}

// The function that an instruction calls, or takes the address of.
std::optional<uint32_t> callee_of(const BpfProgram& program, uint32_t pc) {
  const bpf_insn& insn = program.instructions[pc];
  const bool takes_address = is_wide(insn) && insn.src_reg == BPF_PSEUDO_FUNC;
  if (!calls_function(insn) && !takes_address) return {};
  return pc + 1 + insn.imm;
}

llvm::SmallVector<uint32_t, 2> successors(const BpfProgram& program, uint32_t pc) {
  const bpf_insn& insn = program.instructions[pc];
  llvm::SmallVector<uint32_t, 2> next;
  if (!is_unconditional(insn)) next.push_back(pc + (is_wide(insn) ? 2 : 1));
  if (const auto target = jump_target(program, pc)) next.push_back(*target);
  return next;
}

Head head_at(const Kernel& kernel, const BpfProgram& program, uint32_t pc) {
  const bpf_insn& insn = program.instructions[pc];
  if (is_may_goto(insn)) return Head::may_goto;
  if (insn.code != (BPF_JMP | BPF_CALL)) return Head::none;
  if (const BpfImport* callee = program.import_at(pc);
      callee != nullptr && advances_iterator(*callee))
    return Head::iterator;
  const bool calls_back = insn.src_reg == 0 && takes_callback(insn.imm);
  return calls_back && kernel.iterates_callbacks ? Head::callback : Head::none;
}

class ChainSearch {
 public:
  ChainSearch(const Kernel& kernel, const BpfProgram& program,
              const std::map<uint32_t, uint32_t>& stack_bytes)
      : kernel_(kernel), program_(program), stack_bytes_(stack_bytes) {}

  CallChains from(const BpfFunction& function) {
    const auto [known, is_new] = chains_.try_emplace(function.start);
    // The kernel refuses recursion, as a chain of calls that has no end.
    if (!is_new && known->second.frames == 0) return {kCallFrameLimit, 0};
    if (!is_new) return known->second;

    const auto used = stack_bytes_.find(function.start);
    const uint32_t bytes = used == stack_bytes_.end() ? 0 : used->second;
    const uint32_t own =
        llvm::alignTo(std::max(bytes, kernel_.smallest_frame), kernel_.frame_alignment);
    CallChains worst{1, own};
    for (uint32_t pc = function.start; pc < function.end; ++pc) {
      if (calls_helper(program_.instructions[pc], BPF_FUNC_tail_call)) {
        worst.bytes_below_tail_call = worst.bytes_below_tail_call.value_or(0);
      }
      const std::optional<uint32_t> callee = callee_of(program_, pc);
      if (!callee) continue;
      const CallChains inner = from(program_.function_at(*callee));
      worst.frames = std::max(worst.frames, inner.frames + 1);
      worst.stack_bytes = std::max(worst.stack_bytes, inner.stack_bytes + own);
      if (!inner.bytes_below_tail_call) continue;
      worst.bytes_below_tail_call =
          std::max(worst.bytes_below_tail_call.value_or(0), *inner.bytes_below_tail_call + own);
    }
    return known->second = worst;
  }

 private:
  const Kernel& kernel_;
  const BpfProgram& program_;
  const std::map<uint32_t, uint32_t>& stack_bytes_;
  std::map<uint32_t, CallChains> chains_;  // without frames while it is being searched
};

}  // namespace

std::optional<uint32_t> jump_target(const BpfProgram& program, uint32_t pc) {
  const bpf_insn& insn = program.instructions[pc];
  if (!is_jump(insn) || BPF_OP(insn.code) == BPF_CALL || BPF_OP(insn.code) == BPF_EXIT) return {};
  return pc + 1 + (insn.code == (BPF_JMP32 | BPF_JA) ? insn.imm : insn.off);
}

std::vector<Landmark> find_landmarks(const Kernel& kernel, const BpfProgram& program) {
  std::vector<Landmark> marks(program.instructions.size());
  const auto join = [&](uint32_t pc) { marks[pc] = {true, true, marks[pc].head}; };
  for (const BpfFunction& function : program.functions) {
    for (uint32_t pc = function.start; pc < function.end; ++pc) {
      const bpf_insn& insn = program.instructions[pc];
      const auto next = successors(program, pc);
      const std::optional<uint32_t> callee = callee_of(program, pc);
      if (std::ranges::any_of(
              next, [&](uint32_t to) { return to < function.start || to >= function.end; }) ||
          (callee && program.function_at(*callee).start != *callee)) {
        fail("control runs out of {}", function.name);
      }
      const bool branches = jump_target(program, pc).has_value();
      if (branches || callee || insn.code == (BPF_JMP | BPF_CALL)) join(next.back());
      if (callee) join(*callee);
      if (kernel.compares_after_gotos && branches && next.size() == 1 && pc + 1 < marks.size()) {
        marks[pc + 1].compares_states = true;
      }
      if (callee || next.size() == 2) marks[pc].compares_states = true;
      if (const Head head = head_at(kernel, program, pc); head != Head::none)
        marks[pc] = {true, marks[pc].joins || head == Head::callback, head};
    }
  }
  return marks;
}

std::vector<uint32_t> loop_around(const BpfProgram& program, uint32_t pc) {
  // Records the edges that can be reached from `pc`, then follows them backwards from it.
  std::map<uint32_t, std::vector<uint32_t>> sources{{pc, {}}};
  for (std::vector work{pc}; !work.empty();) {
    const uint32_t from = work.back();
    work.pop_back();
    for (const uint32_t to : successors(program, from)) {
      if (!sources.contains(to)) work.push_back(to);
      sources[to].push_back(from);
    }
  }
  std::set<uint32_t> loop;
  for (std::vector work = sources[pc]; !work.empty();) {
    const uint32_t member = work.back();
    work.pop_back();
    if (loop.insert(member).second) std::ranges::copy(sources[member], std::back_inserter(work));
  }
  return {loop.begin(), loop.end()};
}

CallChains measure_call_chains(const Kernel& kernel, const BpfProgram& program,
                               const std::map<uint32_t, uint32_t>& stack_bytes) {
  return ChainSearch(kernel, program, stack_bytes).from(program.functions[0]);
}

}  // namespace unspool::model
