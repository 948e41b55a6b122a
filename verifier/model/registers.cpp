// Arithmetic and branches.
#include "verifier/model/machine.h"

namespace unspool::model {
namespace {

bool has_register_operand(const bpf_insn& insn) {
  return BPF_SRC(insn.code) == BPF_X && BPF_OP(insn.code) != BPF_END;
}

Value read_operand(const Machine& machine, Path& path, const bpf_insn& insn) {
  if (has_register_operand(insn)) return path.read(insn.src_reg);
  Value constant = Value::scalar(Scalar::constant(insn.imm));
  constant.link = machine.link_at(path.pc);
  return constant;
}

// Adding the offset of a field shows that a number from the kernel is a pointer.
Value as_base_of(const Value& offset, const Value& base) {
  return base.may_point && offset.link != Link::none ? Value::pointer(Type::kernel_object) : base;
}

void run_move(Machine& machine, Path& path, const bpf_insn& insn, bool wide) {
  Value value = read_operand(machine, path, insn);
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

Value move_pointer(Machine& machine, unsigned operation, Value pointer, const Scalar& amount) {
  if (operation != BPF_ADD && operation != BPF_SUB) fail("it does arithmetic on a pointer's bits");
  if (amount.is_constant() && std::in_range<int32_t>(amount.whole.s.min)) {
    pointer.offset += operation == BPF_ADD ? amount.whole.s.min : -amount.whole.s.min;
  } else {
    pointer.number = calculate(machine.kernel, operation, true, pointer.number, amount);
    if (pointer.is_in_packet()) {
      pointer.id = ++machine.last_id;
      if (operation == BPF_ADD || amount.whole.s.min < 0) pointer.readable = 0;
    }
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

bool is_question(const BpfImport& import) {
  using enum BpfImport::Kind;
  return import.kind == whether || import.kind == number || import.kind == type_id;
}

uint64_t answer_to(Machine& machine, const BpfImport& question) {
  if (const std::optional<uint64_t> answer = machine.answers.to(question)) return *answer;
  // A type's id is only passed on, or tested for zero.
  if (question.kind == BpfImport::Kind::type_id)
    return machine.answers.to({BpfImport::Kind::whether, question.name}).value_or(0);
  fail("it asks for the size or value of {}; give types that have it with --btf", question.name);
}

// The kernel may end the loop at any turn. It explores that first.
Path run_may_goto(const Kernel& kernel, Path& path, const bpf_insn& insn) {
  if (!kernel.has_open_loops) fail("it uses may_goto, which Linux {} lacks", kernel.version);
  ++path.pc;
  Path turn = path;
  ++turn.turns;
  path.pc += insn.off;
  return turn;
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
  const Value operand = read_operand(machine, path, insn);
  const Value a = as_base_of(operand, path.read(insn.dst_reg));
  const Value b = as_base_of(a, operand);
  const Place target = path.place_of(insn.dst_reg);
  const Place source = has_register_operand(insn) ? path.place_of(insn.src_reg) : kNowhere;

  Value result = Value::scalar();
  if (a.is_scalar() && b.is_scalar()) {
    result.number = calculate(machine.kernel, operation, wide, a.number, b.number);
    result.may_point = wide && operation == BPF_ADD && (a.may_point || b.may_point);
    if (machine.kernel.links_scalars && wide && operation == BPF_ADD && a.id != 0 && !a.displaced &&
        b.number.is_constant() && b.number.bits.ones <= INT32_MAX) {
      result.id = a.id;
      result.displaced = true;
      result.offset = b.number.whole.s.min;
    }
  } else if (wide && (a.is_scalar() || b.is_scalar())) {
    if (source != kNowhere) path.mark_precise(a.is_scalar() ? target : source);
    result = a.is_scalar() ? move_pointer(machine, operation, b, a.number)
                           : move_pointer(machine, operation, a, b.number);
    result.link = (a.is_scalar() ? a : b).link;
  }
  path.write(insn.dst_reg, result);
  path.flows.back() = {Flow::Kind::combine, target, source};
}

std::optional<Path> split_mask(const Machine& machine, Path& path, const bpf_insn& insn) {
  const bool wide = BPF_CLASS(insn.code) == BPF_ALU64;
  if (!machine.kernel.splits_masks || (!wide && BPF_CLASS(insn.code) != BPF_ALU) ||
      (BPF_OP(insn.code) != BPF_AND && BPF_OP(insn.code) != BPF_OR)) {
    return std::nullopt;
  }
  Value& mask = path.read(insn.dst_reg);
  const bool is_mask = wide ? mask.number.whole.s == Interval<int64_t>(-1, 0)
                            : mask.number.low.s == Interval<int32_t>(-1, 0);
  if (!mask.is_scalar() || !is_mask || !read_operand(machine, path, insn).number.is_constant())
    return std::nullopt;
  mask = Value::scalar(Scalar::constant(0));
  Path other = path;
  mask.number = Scalar::constant(-1);
  return other;
}

bpf_insn fetch(Machine& machine, const Path& path) {
  bpf_insn insn = machine.program.instructions[path.pc];
  const BpfImport* import = machine.program.import_at(path.pc);
  if (import != nullptr && is_question(*import))
    insn.imm = static_cast<int32_t>(answer_to(machine, *import));
  return insn;
}

void load_constant(Machine& machine, Path& path, const bpf_insn* insn) {
  const auto value = [&] {
    if (const BpfImport* import = machine.program.import_at(path.pc)) {
      if (is_question(*import)) return Value::scalar(Scalar::constant(answer_to(machine, *import)));
      if (import->kind != BpfImport::Kind::symbol) return Value::pointer(Type::setting, path.pc);
      return machine.answers.to(*import) == 1 ? Value::pointer(Type::memory)
                                              : Value::scalar(Scalar::constant(0));
    }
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
  if (is_may_goto(insn)) return run_may_goto(machine.kernel, path, insn);
  const Comparison comparison{static_cast<unsigned>(BPF_OP(insn.code)),
                              BPF_CLASS(insn.code) == BPF_JMP};
  const Value b = read_operand(machine, path, insn);
  const Value a = path.read(insn.dst_reg);
  const Place left = path.place_of(insn.dst_reg);
  const Place right = has_register_operand(insn) ? path.place_of(insn.src_reg) : left;
  const bool tests_null = (!a.is_scalar() || a.may_point) && b.is_scalar() && b.number.is_zero() &&
                          (comparison.condition == BPF_JEQ || comparison.condition == BPF_JNE);
  // Testing a kernel pointer for null teaches nothing.
  const bool numbers = a.is_scalar() && b.is_scalar() && !(tests_null && a.number == Scalar());
  const bool never_null =
      !a.nullable &&
      (a.type == Type::map_value || (a.type == Type::memory && machine.kernel.compares_ranges));

  std::optional<bool> outcome;
  if (numbers) outcome = decide(machine.kernel, comparison, a.number, b.number);
  if (tests_null && never_null) outcome = comparison.condition == BPF_JNE;
  if (outcome && (numbers || right != left)) path.mark_precise(Places().set(left).set(right));
  if (!outcome) outcome = decide_bounds_test(path, insn);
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
    if (!numbers) return learn_from_bounds_test(side, insn, jumps);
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
