// Callees are told apart by what they do, never by their bytes.
//
// One that runs straight to its end is executed, which shows a stub that jumps through the GOT, a
// thunk that hands back its return address, and a shared prologue. Any other is only scanned for a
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

constexpr unsigned kMaxStraightLine = 40;
constexpr unsigned kMaxScanned = 4000;

// By C, POSIX, the LSB, or the C++ ABIs. This is the emulator's only use of names.
bool never_returns(std::string_view import) {
  constexpr std::array<std::string_view, 27> kNames{"abort",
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
  return std::ranges::count(kNames, import) > 0;
}

RegisterSet written_by(const Located& located) {
  RegisterSet written = located->overwrites;
  for (const Effect& effect : located->effects) written.insert(effect.to);
  return written;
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

const Callee& Callees::summary(CodeAddress target, unsigned depth) {
  if (!image_.is_code(target.address)) return kUnknown;
  const Key key{target.address, depth * 2 + std::to_underlying(target.mode)};
  if (const auto known = summaries_.find(key); known != summaries_.end()) return *known->second;
  Callee callee;
  callee.code = target;
  if (!summarise_straight_line(target, depth, callee) && depth != kGlance)
    look_for_return(target, depth, callee);
  return *(summaries_[key] = &storage_.emplace_back(callee));
}

const Callee& Callees::through_pointer(Address place, unsigned depth) {
  const Relocation* relocation = image_.program.relocation_at(place);
  if (relocation != nullptr && never_returns(relocation->symbol)) return kImportThatNeverReturns;
  const bool is_fixed = image_.program.is_read_only(place) ||
                        (relocation != nullptr && relocation->kind == Relocation::Kind::lazy_call);
  const std::optional<Address> target =
      is_fixed && depth > 0 ? image_.program.pointer_at(place) : std::nullopt;
  return target && *target != 0 ? summary(image_.arch.code_address(*target), depth - 1) : kUnknown;
}

const Callee& Callees::resolve(const Located& branch, const Located* previous, unsigned depth) {
  const Callee& callee = find_callee(branch, previous, depth);
  // What is called through the usual link register is an ordinary function, whatever it looks like.
  return callee.is_inlined && image_.arch.link_register == branch->link ? kUnknown : callee;
}

const Callee& Callees::find_callee(const Located& branch, const Located* previous, unsigned depth) {
  if (branch->is_direct()) return summary(branch.destination(), depth);
  if (previous != nullptr && !(*previous)->uses_address) previous = nullptr;
  if (previous == nullptr && !branch->uses_address) return kUnknown;
  State state = entry_state_;
  transfer_.forget();
  if (previous != nullptr) transfer_.execute(*previous, 0, state);
  transfer_.execute(branch, 0, state);
  const Value target = state[branch->target];
  if (target.is(Kind::external)) return through_pointer(image_.address_at(target.offset()), depth);
  return target.is(Kind::address)
             ? summary(image_.arch.code_address(image_.address_at(target.offset())), depth)
             : kUnknown;
}

// Recognises stubs, PC thunks and shared prologues by what they do.
bool Callees::summarise_straight_line(CodeAddress target, unsigned depth, Callee& callee) {
  llvm::SmallVector<Located, kMaxStraightLine> body;
  for (std::optional<Cursor> cursor(std::in_place, decoder_, image_.program, target);;) {
    const Located last = body.emplace_back(cursor->next());
    // Where calls push, what moves the stack pointer is neither a stub nor a thunk.
    if (!image_.arch.link_register && last->flow == Flow::next && written_by(last).contains(kSp))
      return false;
    if (last.is_conditional() || last->flow == Flow::call || last->flow >= Flow::trap ||
        body.size() == kMaxStraightLine)
      return false;
    if (last->flow == Flow::jump && last->is_direct()) {
      cursor.emplace(decoder_, image_.program, last.destination());
    } else if (last->flow != Flow::next) {
      break;
    }
  }
  State state = entry_state_;
  transfer_.forget();
  for (const Located& located : body) transfer_.execute(located, 0, state);
  const Value destination = state[body.back()->target];
  if (destination.is(Kind::external) && state.is_like_entry(image_.arch)) {
    callee = through_pointer(image_.address_at(destination.offset()), depth);
    callee.is_inlined = false;
    callee.is_stub = true;
    return true;
  }
  // A thunk hands its caller the return address. A shared prologue moves the stack pointer, and
  // returns through a link register of its own.
  const Arch& arch = image_.arch;
  if (destination == Value::return_address()) {
    for (const Register reg : arch.general())
      callee.is_inlined |= !arch.link_register && state[reg] == destination;
    callee.pops = body.back()->pops;
    return true;
  }
  const auto moved_sp = state[kSp].is(Kind::stack) && state[kSp] != entry_state_[kSp];
  callee.is_inlined = arch.link_register && moved_sp &&
                      state.has_in_slot(Value::return_address()) && destination == Value();
  return callee.is_inlined;
}

void Callees::for_each_inlined(const Callee& callee, FunctionRef<void(const Located&)> visit) {
  for (std::optional<Cursor> cursor(std::in_place, decoder_, image_.program,
                                    callee.code.value_or(CodeAddress()));
       ;) {
    const Located located = cursor->next();
    visit(located);
    if (located->flow == Flow::next) continue;
    if (!located->is_direct()) return;
    cursor.emplace(decoder_, image_.program, located.destination());
  }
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
          if (rest.size() <= kLongestPadding && image_.is_padding(rest)) return false;
          return region.is_exact() || !resolve(located, previous, depth - 1).never_returns;
        }
        if (located->flow == Flow::jump && located->is_direct()) scan.add(located.destination());
        may_return |= located->flow == Flow::undecodable ||
                      (located->flow == Flow::jump && !located->is_direct());
        return located->flow == Flow::next || located.is_conditional();
      });
  callee.never_returns = finished && !may_return;
}

std::optional<RegisterSet> Callees::clobbers(const Callee& callee, unsigned depth) {
  const RegisterSet everything = image_.arch.all();
  if (!callee.code || callee.is_stub) return everything;
  if (depth == 0) return std::nullopt;
  const Key key{callee.code->address, depth * 2 + std::to_underlying(callee.code->mode)};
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
