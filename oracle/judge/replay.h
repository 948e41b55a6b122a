// Reads a trace back, as states in unspool's own numbering of registers.
#pragma once

#include <unordered_map>

#include "arch/arch.h"
#include "base/file.h"
#include "base/parallel.h"
#include "oracle/machine.h"
#include "oracle/trace.h"

namespace unspool::oracle {

using Values = std::array<uint64_t, kMaxGeneralRegisters>;

// What the caller of one frame really had.
struct Caller {
  enum class Fate : uint8_t { unknown, never_left, returned, jumped_away };

  Fate fate = Fate::unknown;
  bool in_hindsight = false;
  uint64_t pc = 0;
  uint64_t sp_on_return = 0;
  RegisterSet changed{};  // handed back with another value
  Values values{};
};

struct State {
  struct Frame {
    const Caller* caller;
    bool doubted;

    bool is_true() const {
      return caller->fate == Caller::Fate::returned ||
             (caller->fate == Caller::Fate::never_left && !doubted);
    }
  };

  uint32_t site;
  bool during_call;
  Values values;
  RegisterSet valid;  // during a call, the callee may change the others
  std::array<Frame, trace::kFramesInSample> frames;
  std::array<Range, 2> recorded;  // of memory
};

class Replay {
 public:
  explicit Replay(File file);

  const Arch& arch() const { return *arch_; }
  const Machine& machine() const { return *machine_; }
  uint64_t instructions() const { return instructions_; }
  const std::vector<std::string>& files() const { return files_; }
  const std::vector<trace::Site>& sites() const { return sites_; }

  void for_each_state(FunctionRef<void(const State&)> visit);

  // Only for the state that is being visited. False if the trace does not have those bytes.
  bool read(const State& state, uint64_t address, void* buffer, size_t size) const;
  std::optional<uint64_t> word_at(const State& state, uint64_t address) const;

 private:
  void read_all(const FunctionRef<void(const State&)>* visit);
  void read_registers(ByteReader& reader, Values& values) const;
  void note(const trace::Exit& exit);
  Caller& caller_of(uint64_t frame);
  State state_of(const trace::Sample& sample, const Values& values);

  File file_;
  const Machine* machine_ = nullptr;
  const Arch* arch_ = nullptr;
  std::vector<Register> ours_;  // by gdb's number
  RegisterSet kept_in_calls_;
  uint64_t instructions_ = 0;
  std::vector<std::string> files_;
  std::vector<trace::Site> sites_;
  std::vector<Caller> callers_;                         // by frame
  std::unordered_map<uint64_t, const uint8_t*> lines_;  // into the file
};

}  // namespace unspool::oracle
