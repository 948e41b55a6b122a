// Callees are told apart by what they do, never by their bytes.
//
// One that runs straight to its end is executed, which shows a stub that jumps through the GOT, a
// thunk that hands back its return address, and an outlined piece. Any other is only scanned for a
// return. Each scan is bounded in length and in depth, and one that gives up assumes the least:
// that the callee returns, and overwrites every scratch register.
#include "emulator/flow/callees.h"

#include <llvm/ADT/DenseSet.h>

namespace unspool {
namespace {

using Kind = Value::Kind;

const Callee kUnknown{};
const Callee kImportThatNeverReturns{
    .code = std::nullopt, .never_returns = true, .pops = std::nullopt};

// The ARM EABI has its caller push the link register, and it pops that.
const Callee kProfilingHook{.code = std::nullopt, .pops = 4};

constexpr unsigned kMaxScanned = 4000;

// By C, POSIX, the LSB, or an ABI. This is the emulator's only use of names.
const Callee* known_import(std::string_view name) {
  if (name == "__gnu_mcount_nc") return &kProfilingHook;
  constexpr std::array<std::string_view, 27> kNeverReturn{"abort",
                                                          "exit",
                                                          "_exit",
                                                          "_Exit",
                                                          "quick_exit",
                                                          "thrd_exit",
                                                          "pthread_exit",
                                                          "longjmp",
                                                          "_longjmp",
                                                          "siglongjmp",
                                                          "__assert_fail",
                                                          "__stack_chk_fail",
                                                          "__chk_fail",
                                                          "__libc_start_main",
                                                          "__cxa_throw",
                                                          "__cxa_rethrow",
                                                          "__cxa_bad_cast",
                                                          "__cxa_bad_typeid",
                                                          "__cxa_call_unexpected",
                                                          "__cxa_call_terminate",
                                                          "__cxa_end_cleanup",
                                                          "__cxa_pure_virtual",
                                                          "__cxa_deleted_virtual",
                                                          "__cxa_throw_bad_array_new_length",
                                                          "_Unwind_Resume",
                                                          "_ZSt9terminatev",
                                                          "__longjmp_chk"};
  return std::ranges::count(kNeverReturn, name) > 0 ? &kImportThatNeverReturns : nullptr;
}

// Walks code without states, depth first. `visit` returns whether to go on past an instruction.
class Scan {
 public:
  Scan(const Image& image, Decoder& decoder, CodeAddress start)
      : image_(image), decoder_(decoder), pending_{start} {}

  void add(CodeAddress start) { pending_.push_back(start); }
  void stop() { pending_.clear(); }

  // Returns false if it gave up.
  bool run(FunctionRef<bool(const Located&, const Located* previous, const Region&)> visit) {
    for (unsigned count = 0; !pending_.empty();) {
      const CodeAddress start = pending_.pop_back_val();
      if (!seen_.insert(start.address).second) continue;
      if (!region_.range.contains(start.address)) region_ = image_.region_at(start.address);
      std::optional<Located> previous;
      for (Cursor cursor(decoder_, image_.program, start);;) {
        const Located located = cursor.next();
        if (++count > kMaxScanned) return false;
        if (!visit(located, previous ? &*previous : nullptr, region_)) break;
        if (located.end() >= region_.range.end) {
          add(located.next());
          break;
        }
        // Only a branch can have been here before by another way.
        if (located->flow == Flow::jump && !seen_.insert(located.end()).second) break;
        previous = located;
      }
    }
    return true;
  }

 private:
  const Image& image_;
  Decoder& decoder_;
  Region region_;
  llvm::SmallVector<CodeAddress, 16> pending_;
  llvm::SmallDenseSet<Address, 32> seen_;
};

}  // namespace

Callees::Callees(const Image& image, Decoder& decoder)
    : image_(image),
      decoder_(decoder),
      transfer_(image),
      entry_state_(State::at_entry(image.arch)) {}

void Callees::trim() {
  constexpr size_t kMostRemembered = 1 << 18;
  if (classified_.size() + clobbers_.size() < kMostRemembered) return;
  classified_.clear();
  clobbers_.clear();
  storage_.clear();
}

RegisterSet written_by(const Located& located) {
  RegisterSet written = located->overwrites;
  for (const Effect& effect : located->effects) written.insert(effect.to);
  return written;
}

Register register_jumped_through(const Arch& arch, const Located& jump) {
  if (jump->flow != Flow::jump || jump->is_direct()) return kNoRegister;
  if (jump->target < arch.general_count) return jump->target;
  for (const Effect& effect : jump->effects) {
    if (effect.to == jump->target && effect.op == Effect::Op::add &&
        effect.a < arch.general_count && effect.b == kNoRegister)
      return effect.a;
  }
  return kNoRegister;
}

Register unusual_link(const Arch& arch, const Located& call) {
  return call->flow == Flow::call && arch.link_register != call->link ? call->link : kNoRegister;
}

const Callee& Callees::classify(CodeAddress target, unsigned depth, Register link) {
  if (!image_.is_code(target.address)) return kUnknown;
  const Key key{Arch::pointer_to(target), depth, link};
  if (const auto known = classified_.find(key); known != classified_.end()) return *known->second;
  Callee callee;
  callee.code = target;
  if (const auto found = image_.summaries.find(target.address); found != image_.summaries.end())
    callee.summary = &found->second;
  if (!run_straight_line(target, depth, link, callee) && depth != kGlance)
    look_for_return(target, depth, callee);
  if (callee.summary != nullptr && callee.summary->pops != 0) callee.pops = callee.summary->pops;
  return *(classified_[key] = &storage_.emplace_back(callee));
}

const Callee& Callees::through_pointer(Address place, unsigned depth) {
  const Relocation* relocation = image_.program.relocation_at(place);
  if (const Callee* known = relocation != nullptr ? known_import(relocation->symbol) : nullptr)
    return *known;
  const bool is_fixed = image_.program.is_read_only(place) ||
                        (relocation != nullptr && relocation->kind == Relocation::Kind::lazy_call);
  const std::optional<Address> target =
      is_fixed && depth > 0 ? image_.program.pointer_at(place) : std::nullopt;
  return target && *target != 0 ? classify(image_.arch.code_address(*target), depth - 1) : kUnknown;
}

const Callee& Callees::resolve(const Located& branch, const Located* previous, unsigned depth) {
  const Register link = unusual_link(image_.arch, branch);
  if (branch->is_direct()) return classify(branch.destination(), depth, link);
  if (previous != nullptr && !(*previous)->uses_address) previous = nullptr;
  if (previous == nullptr && !branch->uses_address) return kUnknown;
  State state = entry_state_;
  transfer_.forget();
  if (previous != nullptr) transfer_.execute(*previous, 0, state);
  transfer_.execute(branch, 0, state);
  const Value target = state[branch->target];
  if (target.is(Kind::external)) return through_pointer(image_.address_at(target.offset()), depth);
  return target.is(Kind::address)
             ? classify(image_.arch.code_address(image_.address_at(target.offset())), depth, link)
             : kUnknown;
}

// The instructions up to the first indirect jump or return, if no choice or call comes before it.
// It is empty too if `is_ordinary` says so of one of them.
Callees::Body Callees::straight_line_from(CodeAddress start,
                                          FunctionRef<bool(const Located&)> is_ordinary) {
  Body body;
  for (std::optional<Cursor> cursor(std::in_place, decoder_, image_.program, start);;) {
    const Located last = body.emplace_back(cursor->next());
    if (last.is_conditional() || last->flow == Flow::call || last->flow >= Flow::trap ||
        body.size() == kMaxStraightLine || (is_ordinary && is_ordinary(last)))
      return {};
    if (last->flow == Flow::next) continue;
    if (!last->is_direct()) return body;
    cursor.emplace(decoder_, image_.program, last.destination());
  }
}

// Recognises stubs, thunks and outlined pieces by what they do. Returns whether it saw where the
// callee goes in the end.
bool Callees::run_straight_line(CodeAddress target, unsigned depth, Register link, Callee& callee) {
  // Where calls push, what pushes is an ordinary function, unless it is known not to be.
  const auto is_ordinary = [&](const Located& located) {
    return !image_.arch.link_register && callee.summary == nullptr &&
           written_by(located).contains(kSp) && located->stores();
  };
  const Body body = straight_line_from(target, is_ordinary);
  if (body.empty()) return false;
  State state = link == kNoRegister ? entry_state_ : State::at_entry(image_.arch, link);
  transfer_.forget();
  for (const Located& located : body) transfer_.execute(located, 0, state);
  const Value destination = state[body.back()->target];
  if (destination.is(Kind::external) && state.is_like_entry(image_.arch)) {
    callee = through_pointer(image_.address_at(destination.offset()), depth);
    callee.is_inlined = false;
    callee.is_stub = true;
    return true;
  }
  const Arch& arch = image_.arch;
  if (!destination.is_return_address()) {
    // A retpoline returns to its target, and a helper for switches to past the table after its
    // call.
    const bool keeps_stack = state[kSp].is(Kind::stack) && state[kSp].offset() >= 0;
    callee.takes_over = body.back()->flow == Flow::ret && keeps_stack &&
                        !destination.is(Kind::lost) && !state.holds(Value::return_address());
    return false;
  }
  callee.pops = body.back()->pops;
  callee.is_inlined = link != kNoRegister || callee.summary != nullptr;
  // A thunk hands its caller the return address.
  for (const Register reg : arch.general())
    callee.is_inlined |= !arch.link_register && state[reg] == destination;
  return true;
}

void Callees::for_each_inlined(const Callee& callee, FunctionRef<void(const Located&)> visit) {
  std::ranges::for_each(straight_line_from(callee.code.value_or(CodeAddress()), nullptr), visit);
}

void Callees::look_for_return(CodeAddress target, unsigned depth, Callee& callee) {
  bool may_return = false;
  Scan scan(image_, decoder_, target);
  const bool finished =
      scan.run([&](const Located& located, const Located* previous, const Region& region) {
        if (located->flow == Flow::ret) {
          callee.pops = located->pops;
          may_return = true;
          scan.stop();
          return false;
        }
        if (located->flow == Flow::call && !located.is_conditional()) {
          // Within an FDE, a compiler that knew a call not to return left nothing after it that
          // does.
          constexpr uint64_t kLongestPadding = 16;
          const Range rest{located.end(), region.range.end};
          if (rest.size() <= kLongestPadding && image_.is_padding(rest))
            return rest.empty() && !region.is_exact() && resolve(located, previous, depth - 1).pops;
          return region.is_exact() || !resolve(located, previous, depth - 1).never_returns;
        }
        if (located->flow == Flow::jump && located->is_direct()) scan.add(located.destination());
        may_return |= located->flow == Flow::undecodable ||
                      (located->flow == Flow::jump && !located->is_direct());
        return located->flow == Flow::next || located.is_conditional();
      });
  callee.never_returns = callee.takes_over || (finished && !may_return);
}

std::optional<RegisterSet> Callees::clobbers(const Callee& callee, unsigned depth) {
  const RegisterSet everything = image_.arch.all();
  if (!callee.code || callee.is_stub) return everything;
  if (depth == 0) return std::nullopt;
  const Key key{Arch::pointer_to(*callee.code), depth, kNoRegister};
  if (const auto known = clobbers_.find(key); known != clobbers_.end()) return known->second;

  // Returns are what matter, so whatever a path writes on its way to a trap could be left out; but
  // the compilers that rely on this do not leave it out either.
  std::optional<RegisterSet> written = RegisterSet();
  Scan scan(image_, decoder_, *callee.code);
  const bool finished =
      scan.run([&](const Located& located, const Located* previous, const Region& region) {
        std::optional<RegisterSet> more = written_by(located);
        bool goes_on = located->flow == Flow::next || located.is_conditional();
        if (located->flow == Flow::call) {
          const Callee& inner = target_of(located, previous);
          goes_on |= !inner.never_returns && located.end() < region.range.end;
          more = goes_on ? clobbers(inner, depth - 1) : RegisterSet();
        } else if (located->flow == Flow::jump && located->is_direct()) {
          scan.add(located.destination());
        } else if (located->flow == Flow::jump || located->flow == Flow::undecodable) {
          more = std::nullopt;
        }
        written = written && more ? std::optional(*written | *more) : std::nullopt;
        if (!written) scan.stop();
        return goes_on && written;
      });
  return clobbers_[key] = finished ? written : std::nullopt;
}

}  // namespace unspool
