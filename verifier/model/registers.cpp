// Arithmetic and branches.
#include "verifier/model/machine.h"

namespace unspool::model {
namespace {

bool has_register_operand(const bpf_insn& insn) {
  return BPF_SRC(insn.code) == BPF_X && BPF_OP(insn.code) != BPF_END;
}

Value read_operand(Path& path, const bpf_insn& insn) {
  return has_register_operand(insn) ? path.read(insn.src_reg)
                                    : Value::scalar(Scalar::constant(insn.imm));
}

void run_move(Machine& machine, Path& path, const bpf_insn& insn, bool wide) {
  Value value = read_operand(path, insn);
  const bool copies = has_register_operand(insn);
  if (insn.off != 0) {
    if (insn.off != 8 && insn.off != 16 && insn.off != 32) fail("it casts an arena pointer");
    value = Value::scalar(value.number.sign_extended(insn.off / 8).truncated(wide ? 8 : 4));
  } else if (copies && (wide || (machine.kernel.links_scalars && value.is_scalar() &&
                                 value.number.fits_in(4)))) {
    machine.share(path.read(insn.src_reg));
    value = path.read(insn.src_reg);
  } else if (!wide) {
    value = Value::scalar(value.is_scalar() ? value.number.truncated(4) : Scalar::of_size(4));
  }
  path.write(insn.dst_reg, value, copies ? path.place_of(insn.src_reg) : kNowhere);
}

Value move_pointer(const Kernel& kernel, unsigned operation, Value pointer, const Scalar& amount) {
  if (operation != BPF_ADD && operation != BPF_SUB) fail("it does arithmetic on a pointer's bits");
  if (amount.is_constant() && std::in_range<int32_t>(amount.whole.s.min)) {
    pointer.offset += operation == BPF_ADD ? amount.whole.s.min : -amount.whole.s.min;
  } else {
    pointer.number = calculate(kernel, operation, true, pointer.number, amount);
  }
  return pointer;
}

// A test of one copy of a number narrows the others, so each is precise if any is.
void narrow_copies(Machine& machine, Path& path, Place tested) {
  const Value known = path.at(tested).value;
  if (known.id == 0) return;
  path.for_each_cell([&](Place place, Cell& cell) {
    Value& copy = cell.value;
    if (place == tested || !copy.is_scalar() || copy.id != known.id) return;
    copy.number = calculate(machine.kernel, BPF_ADD, true, known.number,
                            Scalar::constant(copy.offset - known.offset));
    if (!machine.kernel.links_scalars) return;
    path.flows.push_back({Flow::Kind::relate, tested, place});
    machine.in_history = true;
  });
}

void resolve_null(Path& path, uint32_t id, bool is_null) {
  path.for_each_cell([&](Place, Cell& cell) {
    if (!cell.value.nullable || cell.value.id != id) return;
    cell.value.nullable = false;
    cell.value.id = 0;
    if (is_null) cell.value = Value::scalar(Scalar::constant(0));
  });
}

}  // namespace

void Machine::share(Value& value) {
  if (!value.is_scalar()) return;
  if (value.displaced) value = Value::scalar(value.number);
  if (value.id == 0 && !(kernel.links_scalars && value.number.is_constant())) value.id = ++last_id;
}

void run_arithmetic(Machine& machine, Path& path, const bpf_insn& insn) {
  const unsigned operation = BPF_OP(insn.code);
  const bool wide = BPF_CLASS(insn.code) == BPF_ALU64;
  if (operation == BPF_MOV) return run_move(machine, path, insn, wide);
  const Value b = read_operand(path, insn);
  const Value a = path.read(insn.dst_reg);
  const Place target = path.place_of(insn.dst_reg);
  const Place source = has_register_operand(insn) ? path.place_of(insn.src_reg) : kNowhere;

  Value result = Value::scalar();
  if (a.is_scalar() && b.is_scalar()) {
    result.number = calculate(machine.kernel, operation, wide, a.number, b.number);
    if (machine.kernel.links_scalars && wide && operation == BPF_ADD && a.id != 0 && !a.displaced &&
        b.number.is_constant() && b.number.bits.ones <= INT32_MAX) {
      result.id = a.id;
      result.displaced = true;
      result.offset = b.number.whole.s.min;
    }
  } else if (wide && (a.is_scalar() || b.is_scalar())) {
    if (source != kNowhere) path.mark_precise(a.is_scalar() ? target : source);
    result = a.is_scalar() ? move_pointer(machine.kernel, operation, b, a.number)
                           : move_pointer(machine.kernel, operation, a, b.number);
  }
  path.write(insn.dst_reg, result);
  path.flows.back() = {Flow::Kind::combine, target, source};
}

std::optional<Path> split_mask(const Kernel& kernel, Path& path, const bpf_insn& insn) {
  const bool wide = BPF_CLASS(insn.code) == BPF_ALU64;
  if (!kernel.splits_masks || (!wide && BPF_CLASS(insn.code) != BPF_ALU) ||
      (BPF_OP(insn.code) != BPF_AND && BPF_OP(insn.code) != BPF_OR)) {
    return std::nullopt;
  }
  Value& mask = path.read(insn.dst_reg);
  const bool is_mask = wide ? mask.number.whole.s == Interval<int64_t>(-1, 0)
                            : mask.number.low.s == Interval<int32_t>(-1, 0);
  if (!mask.is_scalar() || !is_mask || !read_operand(path, insn).number.is_constant())
    return std::nullopt;
  mask = Value::scalar(Scalar::constant(0));
  Path other = path;
  mask.number = Scalar::constant(-1);
  return other;
}

void load_constant(const Machine& machine, Path& path, const bpf_insn* insn) {
  const auto value = [&] {
    const auto low = static_cast<uint32_t>(insn->imm);
    if (insn->src_reg == 0) {
      return Value::scalar(Scalar::constant(low | static_cast<uint64_t>(insn[1].imm) << 32));
    }
    if (insn->src_reg == BPF_PSEUDO_FUNC) return Value::pointer(Type::function, path.pc + 1 + low);
    if (low >= machine.object.maps.size()) fail("it refers to a map that does not exist");
    return insn->src_reg == BPF_PSEUDO_MAP_IDX ? Value::pointer(Type::map, low)
                                               : Value::pointer(Type::map_value, low, insn[1].imm);
  };
  path.write(insn->dst_reg, value());
}

std::optional<Path> run_branch(Machine& machine, Path& path, const bpf_insn& insn) {
  constexpr unsigned kMayGoto = 0xe0;
  const Comparison comparison{static_cast<unsigned>(BPF_OP(insn.code)),
                              BPF_CLASS(insn.code) == BPF_JMP};
  if (comparison.condition == kMayGoto) fail("it uses may_goto");
  const Value b = read_operand(path, insn);
  const Value a = path.read(insn.dst_reg);
  const Place left = path.place_of(insn.dst_reg);
  const Place right = has_register_operand(insn) ? path.place_of(insn.src_reg) : left;
  const bool numbers = a.is_scalar() && b.is_scalar();
  const bool tests_null = !a.is_scalar() && b.is_scalar() && b.number.is_zero() &&
                          (comparison.condition == BPF_JEQ || comparison.condition == BPF_JNE);
  const bool never_null =
      !a.nullable &&
      (a.type == Type::map_value || (a.type == Type::memory && machine.kernel.compares_ranges));

  std::optional<bool> outcome;
  if (numbers) outcome = decide(machine.kernel, comparison, a.number, b.number);
  if (tests_null && never_null) outcome = comparison.condition == BPF_JNE;
  if (outcome && (numbers || right != left)) path.mark_precise(Places().set(left).set(right));
  if (right != left) path.flows.push_back({Flow::Kind::relate, left, right});
  ++path.pc;
  if (outcome) {
    if (*outcome) path.pc += insn.off;
    return std::nullopt;
  }

  const auto take = [&](Path& side, bool jumps) {
    if (jumps) side.pc += insn.off;
    if (tests_null && a.nullable && right == left) {
      resolve_null(side, a.id, jumps == (comparison.condition == BPF_JEQ));
    }
    if (!numbers) return;
    Scalar constant = b.number;
    assume(machine.kernel, comparison, jumps, side.at(left).value.number,
           right == left ? constant : side.at(right).value.number);
    if (right != left) narrow_copies(machine, side, right);
    narrow_copies(machine, side, left);
  };
  Path other = path;
  take(other, true);
  take(path, false);
  return other;
}

}  // namespace unspool::model
