// A plugin of qemu-user that writes a trace. Its arguments are `out=PATH` and `limit=INSTRUCTIONS`.
//
// qemu must put one instruction in each block, because only between blocks are the registers where
// a plugin can read them. The shadow stack follows every instruction, but each address is sampled
// only a few times: when it is reached in a new way, and ever more rarely after that.
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <iostream>
#include <mutex>
#include <set>
#include <utility>

#include "oracle/record/shadow_stack.h"

namespace unspool::oracle {
namespace {

constexpr uint8_t kNewWaysSampled = 8;
constexpr uint64_t kLargestWholeFrame = 32 * 1024;
constexpr uint64_t kLargestOuterFrame = 1024;

struct Instruction {
  Transfer transfer;
  std::optional<uint32_t> site;  // code that is not from a file has none
  uint64_t visits = 0;
  uint64_t last_way = 0;
  uint8_t new_ways = 0;
};

struct Thread {
  ShadowStack stack;
  Transfer previous{};
  std::optional<uint32_t> sampled_site{};  // if `previous` was sampled
  bool follows_sigreturn = false;
};

class Recorder {
 public:
  Recorder(const Machine& machine, const std::string& path, uint64_t limit)
      : guest_(machine), machine_(machine), writer_(path, machine), limit_(limit) {}

  bool is_ready() const { return guest_.has_registers() && writer_.good(); }

  Instruction& translate(uint64_t pc, std::span<const uint8_t> code) {
    const bool thumb = guest_.is_in_thumb_state();
    Instruction& instruction = instructions_.emplace_back();
    instruction.transfer = {pc, pc + code.size(), machine_.flow_of(code, thumb)};
    if (const std::optional<Guest::Place> place = guest_.place_of(pc)) {
      instruction.site = writer_.add_site(
          {pc, place->offset, 0, static_cast<uint16_t>(code.size()), thumb}, place->path);
    }
    return instruction;
  }

  void execute(Instruction& instruction) {
    Thread& thread = this_thread();
    const uint64_t pc = instruction.transfer.pc;
    const uint64_t sp = guest_.get(machine_.sp);
    Transfer from = std::exchange(thread.previous, instruction.transfer);
    const std::optional<uint32_t> from_site = std::exchange(thread.sampled_site, std::nullopt);
    const bool follows_sigreturn = std::exchange(thread.follows_sigreturn, false);

    if (pc != from.end && handlers_.contains(pc) && thread.stack.was_interrupted(from)) {
      thread.stack.enter_handler(from, sp, follows_sigreturn);
    } else {
      if (follows_sigreturn) from = thread.stack.leave_handler(pc, sp);
      const bool is_call = thread.stack.follow(from, pc, sp);
      if (is_call && from_site && !follows_sigreturn) sample(thread.stack, *from_site, true);
    }
    if (instruction.site && is_due(instruction, from, thread.stack.top(), sp)) {
      sample(thread.stack, *instruction.site, false);
      thread.sampled_site = instruction.site;
    }
    if (++executed_ == limit_) _exit(finish() ? 0 : 2);
  }

  void enter_system_call(int64_t number, uint64_t second_argument) {
    const SystemCalls& calls = machine_.system_calls;
    if (std::ranges::count(calls.sigreturn, number) > 0) this_thread().follows_sigreturn = true;
    if (std::ranges::count(calls.sigaction, number) > 0) {
      // qemu passes the arguments of a 32-bit guest sign-extended.
      const uint64_t action =
          machine_.word_size == 4 ? static_cast<uint32_t>(second_argument) : second_argument;
      handlers_.insert(guest_.word_at(action) & machine_.code_address_mask);
    }
  }

  void leave_system_call(int64_t number) {
    if (std::ranges::count(machine_.system_calls.mmap, number) > 0) guest_.forget_mappings();
  }

  bool finish() {
    writer_.finish({executed_});
    return writer_.good();
  }

 private:
  Thread& this_thread() {
    // Never destroyed: freeing a long chain of frames would overflow the stack.
    thread_local auto* thread = new Thread{ShadowStack(guest_, writer_, suspended_)};
    return *thread;
  }

  // A row that is right on one path and wrong on another shows as a new predecessor or depth.
  static bool is_due(Instruction& instruction, const Transfer& from, const Frame& frame,
                     uint64_t sp) {
    const uint64_t depth = frame.kind == Frame::Kind::call ? frame.cfa - sp : ~uint64_t{0};
    const uint64_t predecessor = from.flow == Flow::other ? from.pc : 0;
    const uint64_t way = std::rotl(depth, 32) ^ predecessor;
    const bool is_new_way = std::exchange(instruction.last_way, way) != way;
    const uint64_t visits = ++instruction.visits;
    if (std::has_single_bit(visits) && std::countr_zero(visits) % 2 == 0) return true;
    if (!is_new_way || instruction.new_ways == kNewWaysSampled) return false;
    ++instruction.new_ways;
    return true;
  }

  // During a call, the state is the callee's first one, less what the call pushed.
  void sample(ShadowStack& stack, uint32_t site, bool during_call) {
    trace::Registers registers = guest_.registers();
    Frame* frame = &stack.top();
    if (during_call) {
      registers[machine_.sp] = frame->cfa;
      frame = frame->caller.get();
    }
    const uint64_t sp = registers[machine_.sp];
    if (frame->kind == Frame::Kind::call)
      writer_.update_lines(trace::line_of(frame->cfa - trace::kBelowCfa), trace::kLinesAroundCfa);

    trace::Sample sample{
        .site = site, .frames = {}, .lines = 0, .doubted = 0, .during_call = during_call};
    uint64_t depth = 0;
    for (unsigned i = 0; i < sample.frames.size() && frame != nullptr; ++i) {
      sample.frames[i] = stack.id_of(*frame);
      if (frame->doubted) sample.doubted |= 1U << i;
      const uint64_t reach = frame->cfa - sp;
      if (reach <= (i == 0 ? kLargestWholeFrame : kLargestOuterFrame)) {
        depth = std::max(depth, reach);
      } else if (i == 0) {
        depth = kLargestOuterFrame;
      }
      frame = frame->caller.get();
    }
    sample.lines = (trace::kBelowSp + depth) / trace::kLineSize + 2;
    writer_.update_lines(trace::line_of(sp - trace::kBelowSp), sample.lines);
    writer_.write(sample, registers);
  }

  Guest guest_;
  const Machine& machine_;
  TraceWriter writer_;
  uint64_t limit_;
  uint64_t executed_ = 0;
  std::deque<Instruction> instructions_;
  std::set<uint64_t> handlers_;
  SuspendedFrames suspended_;
};

// Null once the trace is finished, and in a forked child.
std::atomic<Recorder*> the_recorder;
std::mutex the_mutex;

template <class Work>
void with_recorder(Work work) {
  if (the_recorder == nullptr) return;
  const std::scoped_lock lock(the_mutex);
  if (Recorder* recorder = the_recorder) work(*recorder);
}

void on_execution(unsigned /*cpu*/, void* instruction) {
  with_recorder(
      [&](Recorder& recorder) { recorder.execute(*static_cast<Instruction*>(instruction)); });
}

void on_translation(uint64_t /*id*/, qemu_plugin_tb* block) {
  const qemu_plugin_insn* first = qemu_plugin_tb_get_insn(block, 0);
  const std::span code(static_cast<const uint8_t*>(qemu_plugin_insn_data(first)),
                       qemu_plugin_insn_size(first));
  with_recorder([&](Recorder& recorder) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_execution, QEMU_PLUGIN_CB_R_REGS,
                                         &recorder.translate(qemu_plugin_insn_vaddr(first), code));
  });
}

void on_system_call(uint64_t /*id*/, unsigned /*cpu*/, int64_t number, uint64_t /*first*/,
                    uint64_t second, auto... /*other_arguments*/) {
  with_recorder([&](Recorder& recorder) { recorder.enter_system_call(number, second); });
}

void after_system_call(uint64_t /*id*/, unsigned /*cpu*/, int64_t number, int64_t /*result*/) {
  with_recorder([&](Recorder& recorder) { recorder.leave_system_call(number); });
}

void on_exit(uint64_t /*id*/, void* /*data*/) {
  with_recorder([](Recorder& recorder) {
    the_recorder = nullptr;
    if (!recorder.finish()) _exit(2);
  });
}

bool install(uint64_t id, std::string_view target, std::span<char*> arguments) {
  std::string path;
  uint64_t limit = 0;
  for (const std::string argument : arguments) {
    const std::string value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("out=")) path = value;
    if (argument.starts_with("limit=")) limit = std::stoull(value);
  }
  const Machine* machine = find_machine(target);
  if (machine != nullptr) the_recorder = new Recorder(*machine, path, limit);
  if (machine == nullptr || !the_recorder.load()->is_ready()) {
    std::cerr << "cannot record " << target << " to " << path << " with this qemu\n";
    return false;
  }
  pthread_atfork(nullptr, nullptr, [] { the_recorder = nullptr; });
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
  qemu_plugin_register_vcpu_syscall_ret_cb(id, after_system_call);
  qemu_plugin_register_atexit_cb(id, on_exit, nullptr);
  return true;
}

}  // namespace
}  // namespace unspool::oracle

extern "C" {
int qemu_plugin_version = 1;

int qemu_plugin_install(uint64_t id, const qemu_info* info, int argc, char** argv) {
  return unspool::oracle::install(id, info->target_name, std::span(argv, argc)) ? 0 : -1;
}
}
