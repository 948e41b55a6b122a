// What discovery asks of an analysis, and what it gets back.
#pragma once

#include <llvm/ADT/iterator.h>

#include "emulator/flow/fixed_point.h"

namespace unspool {

// Smaller than a vector, which counts in a program of a million functions.
template <class T>
using List = llvm::SmallVector<T, 0>;

// Where to start, and on what grounds.
struct Root {
  enum class Basis : uint8_t {
    entry,        // a function starts here
    first_row,    // nothing visibly reaches this entry, so its first row gives the state
    block,        // the same, inside a function that has been analysed
    speculation,  // it may be a function, or a part of one, or data
  };
  CodeAddress start;
  Basis basis = Basis::entry;
  size_t max_nodes = SIZE_MAX;
  Register link = kNoRegister;  // has the return address, if that is not where it usually is
  bool may_skip_caller = true;  // see Function::skips_caller

  List<Address> parts{};  // see Function; these are taken to be, without further evidence
  List<PassedAddress> passed{};
  std::span<const Range> known{};            // for a block, the code that has been reached
  FunctionRef<bool(Address)> is_hopeless{};  // for a speculation; see Graph::Guidance
};

struct Call {
  CodeAddress callee;
  Register link;  // as in Root
  bool precedes_return;
};

// All that is kept of a function once its states are gone.
struct Function {
  Root root;
  bool is_plausible = true;     // for a speculation or a block: it behaves like code
  bool looks_like_code = true;  // at least its instructions do
  bool returns = false;         // or jumps on as a tail call does
  bool uses_return_address = false;
  bool rises_above_entry = false;  // it jumps on with SP above its supposed CFA
  bool is_contradicted = false;    // some return does not find the return address
  bool skips_caller = false;       // its rows are right for the caller of its caller
  bool is_bounded = false;         // by an FDE
  llvm::SmallVector<Range, 1> reached{};
  List<Range> data{};
  Range padding{};          // after the last of `reached`
  List<Call> new_calls{};   // until discovery has taken them
  List<Address> callees{};  // all of them, past any stub
  List<CodeAddress> tail_calls{};
  List<std::pair<Address, PassedAddress>> passes{};  // to those callees
  List<Address> code_pointers{};

  // The starts of other entries that it jumps to in a state that their rows deny. Either the rows
  // are wrong, and those are its parts, or the jump is to an empty cold part, and cannot happen.
  List<Address> doubted_targets{};
  List<Address> framed_jumps{};  // those of them that it jumps to with a frame, whatever happens
  List<Address> parts{};
  RegisterSet calls_through{};   // the unusual link registers of its calls
  RegisterSet leaves_through{};  // it jumps to what these held on entry, with no frame
  size_t work = 0;               // in instructions

  // What it does with callee-saved registers and with its caller's frame.
  CalleeSummary summary{};
  RegisterSet saves{};
  RegisterSet unkept{};  // it may hand these back changed, or has them nowhere at some point
  RegisterSet passes_changed{};  // to the functions that it jumps to
  bool reads_callee_saved = false;
  bool destroys_registers = false;  // by its own instructions
  bool restores_registers = false;  // as only code that keeps the ABI needs to

  // Discovery fills these in from the rest of the program.
  bool is_pointed_to = false;  // by data, or by code that has rows, as a callback is
  bool is_named = false;       // by a global symbol
  bool is_entry_known = false;
  bool keeps_no_registers = false;  // it is in a language that has no callee-saved ones
  RegisterSet need_not_keep{};
  RegisterSet inherits{};  // these may be changed already when it is entered

  // What the later stages found. It stands or falls with the function.
  std::vector<Finding> findings{};  // those about no rule are about every table
  PackedRanges derived{};
  bool is_sound = false;  // see CheckPlan::use_states
};

// Each stays where the thread that analysed it has put it. To move them would take the memory
// twice, as one thread does not get what another has freed.
class Functions {
  using Pointers = std::vector<std::unique_ptr<Function>>;

 public:
  size_t size() const { return all_.size(); }
  Function& operator[](size_t index) const { return *all_[index]; }
  llvm::pointee_iterator<Pointers::const_iterator> begin() const { return all_.begin(); }
  llvm::pointee_iterator<Pointers::const_iterator> end() const { return all_.end(); }

  void push_back(std::unique_ptr<Function> function) { all_.push_back(std::move(function)); }
  size_t erase_if(FunctionRef<bool(const Function&)> is_unwanted) {
    return std::erase_if(all_, [&](const auto& each) { return is_unwanted(*each); });
  }

 private:
  Pointers all_;
};

inline std::vector<Function> only(Function function) {
  std::vector<Function> list;
  list.push_back(std::move(function));
  return list;
}

// Analyses one function at a time. Not for sharing between threads.
class FunctionAnalyser {
 public:
  explicit FunctionAnalyser(const Image& image);
  virtual ~FunctionAnalyser() = default;

  virtual Function analyse(const Root& root) = 0;

  StatedRows& rows() { return rows_; }
  Decoder& decoder() { return decoder_; }
  Callees& callees() { return fixed_point_.work().callees; }

 protected:
  // Fills in what discovery needs, from the fixed point.
  void describe(Function& function);

  // Whether the instructions are such as a compiler or a person writes.
  bool looks_like_code();

  // Data, or the middle of a function, that passes that test seldom returns with everything in its
  // place.
  bool is_plausible();

  const Image& image_;
  Decoder decoder_;
  StatedRows rows_;
  FixedPoint fixed_point_;

 private:
  void add_calls(Function& function);
  void summarise(Function& function);
  void add_passed_addresses(Function& function);
  RegisterSet incoming_destinations();
  bool saves_link();
  bool calls_into_function(const Node& node);  // as data may seem to, where it lies among code
};

// Discovery makes one for each thread.
using MakeAnalyser = std::function<std::unique_ptr<FunctionAnalyser>()>;

}  // namespace unspool
