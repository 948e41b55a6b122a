// Calls to helpers, kfuncs, functions and callbacks.
#include "verifier/model/helpers.h"
#include "verifier/model/machine.h"

namespace unspool::model {
namespace {

using Argument = BpfFunction::Argument;
constexpr int64_t kLowestError = -4095;

Value nullable(Machine& machine, Type type, uint32_t target) {
  Value pointer = Value::pointer(type, target);
  pointer.nullable = true;
  pointer.id = ++machine.last_id;
  return pointer;
}

void note_call_boundary(const Machine& machine, Path& path) {
  if (!machine.kernel.traces_across_calls) path.flows.push_back({Flow::Kind::barrier});
}

void push_frame(Path& path, uint32_t start) {
  if (path.frames.size() == kCallFrameLimit) fail("a callback takes its calls too deep");
  path.frames.push_back({.call_site = path.pc});
  path.at(path.place_of(BPF_REG_10)).value = Value::pointer(Type::stack, path.frames.size() - 1);
  path.pc = start;
}

// Handing a register to another frame is not yet a read of it.
void hand_over(Path& path, Place to, Place from) {
  path.at(to) = path.at(from);
  path.flows.push_back({Flow::Kind::assign, to, from});
}

void clobber_arguments(Path& path, size_t frame) {
  std::fill_n(path.frames[frame].cells.begin(), BPF_REG_6, Cell());
}

void finish_call(Path& path, const Value& result) {
  clobber_arguments(path, path.frames.size() - 1);
  path.write(BPF_REG_0, result);
  ++path.pc;
}

void call_function(Machine& machine, Path& path, const BpfFunction& callee) {
  const size_t caller = path.frames.size() - 1;
  if (callee.global) {
    machine.called_globals.insert(callee.start);
    for (unsigned reg = BPF_REG_1; const Argument& argument : callee.arguments) {
      // The kernel looks at the type of an argument without counting that as a read.
      if (reg > BPF_REG_5) fail("{} has too many arguments", callee.name);
      pass_memory(machine, path, Value(path.at(path.place_of(reg++)).value), argument.size,
                  Use::reads);
    }
    finish_call(path, Value::scalar());
  } else {
    push_frame(path, callee.start);
    for (unsigned reg = BPF_REG_1; reg <= BPF_REG_5; ++reg) {
      hand_over(path, path.place_of(reg), register_place(caller, reg));
    }
    clobber_arguments(path, caller);
  }
  note_call_boundary(machine, path);
}

Value look_up(Machine& machine, const Value& map) {
  const std::optional<uint32_t> inner = machine.object.maps[map.target].inner;
  return inner ? nullable(machine, Type::map, *inner)
               : nullable(machine, Type::map_value, map.target);
}

// Takes the arguments, and returns the result.
Value use_helper(Machine& machine, Path& path, const Helper& helper) {
  Value map;
  Value size;
  for (unsigned reg = BPF_REG_1; reg <= helper.arguments.size(); ++reg) {
    const Value argument = path.read(reg);
    const char letter = helper.arguments[reg - 1];
    if (letter == 'm') {
      if (argument.type != Type::map) fail("it passes a helper something that is not a map");
      map = argument;
    } else if (letter == 'k' || letter == 'v') {
      const BpfMap& shape = machine.object.maps[map.target];
      pass_memory(machine, path, argument, letter == 'k' ? shape.key_size : shape.value_size,
                  Use::reads);
    } else if (letter == 's' || letter == 'p') {
      size = argument;
      path.mark_precise(path.place_of(reg));
    }
    if (letter == 's') {
      const bool fills = helper.arguments[reg - 2] == 'w' && size.number.is_constant();
      pass_memory(machine, path, Value(path.read(reg - 1)), size.number.whole.u.max,
                  fills ? Use::fills : Use::reads);
    }
  }
  switch (helper.result) {
    case Helper::Result::map_value: return look_up(machine, map);
    case Helper::Result::memory: return nullable(machine, Type::memory, size.number.low.u.max);
    case Helper::Result::kernel_object: return Value::pointer(Type::kernel_object);
    case Helper::Result::kernel_object_or_null: return nullable(machine, Type::kernel_object, 0);
    case Helper::Result::length:
      return Value::scalar(Scalar{{}, {{}, {kLowestError, size.number.whole.s.max}}, {}}.tighten());
    default: return Value::scalar();
  }
}

Value callback_argument(const Helper& helper, Path& path, size_t caller, char letter) {
  const auto passed = [&](char wanted) {
    return path.at(register_place(caller, BPF_REG_1 + helper.arguments.find(wanted))).value;
  };
  switch (letter) {
    case 'n': return Value::scalar();
    case 'o': return Value::pointer(Type::kernel_object);
    case 'k': return Value::pointer(Type::memory);
    case 'v': return Value::pointer(Type::map_value, passed('m').target);
    default: return passed(letter);
  }
}

void enter_callback(Path& path, const Helper& helper) {
  const Value callback = path.read(BPF_REG_1 + helper.arguments.find('f'));
  if (callback.type != Type::function) fail("it passes a callback that is not a function");
  push_frame(path, callback.target);
  path.frames.back().is_callback = true;
  for (unsigned reg = BPF_REG_1; const char letter : helper.callback)
    path.write(reg++, callback_argument(helper, path, path.frames.size() - 2, letter));
}

// The helper either returns at once, or runs its callback and then comes to the same choice again.
std::optional<Path> iterate(Path& path, const Helper& helper) {
  const bool is_counted = helper.id == BPF_FUNC_loop;
  if (is_counted) path.mark_precise(path.place_of(BPF_REG_1));
  std::optional<Path> iteration;
  if (!is_counted || path.frames.back().iterations < path.read(BPF_REG_1).number.whole.u.max) {
    iteration = path;
    ++iteration->frames.back().iterations;
    ++iteration->turns;
    enter_callback(*iteration, helper);
  }
  path.frames.back().iterations = 0;
  finish_call(path, Value::scalar());
  return iteration;
}

// Types do not say whether an object can be null, so both sides of every test are explored.
Value result_of(Machine& machine, const BpfImport& function) {
  switch (function.result) {
    case BpfImport::Result::object: return Value::pointer(Type::kernel_object);
    case BpfImport::Result::memory: return nullable(machine, Type::memory, 0);
    default: return Value::scalar();
  }
}

// An iterator's `next` either finds it empty, which is explored first, or gives another element.
std::optional<Path> call_iterator(Machine& machine, Path& path, const BpfImport& function) {
  if (!machine.kernel.has_open_loops)
    fail("it uses an iterator, which Linux {} lacks", machine.kernel.version);
  if (function.arguments.empty()) fail("{} has no arguments", function.name);
  for (unsigned reg = BPF_REG_2; reg <= function.arguments.size(); ++reg) path.read(reg);
  Cell& slot = iterator_at(machine, path, Value(path.read(BPF_REG_1)), function.arguments[0].size);
  if (!advances_iterator(function)) {
    slot = {};
    if (function.name.ends_with("_new")) {
      slot.value = {.type = Type::iterator, .id = ++machine.last_id};
      slot.bytes.fill(Byte::spill);
    }
    finish_call(path, Value::scalar());
    return std::nullopt;
  }
  if (slot.value.type != Type::iterator) fail("it advances an iterator that it has not made");
  std::optional<Path> turn;
  if (slot.value.offset == 0) {
    Value element = result_of(machine, function);
    element.nullable = false;
    element.id = 0;
    turn = path;
    ++turn->turns;
    finish_call(*turn, element);
  }
  slot.value.offset = 1;
  finish_call(path, Value::scalar(Scalar::constant(0)));
  return turn;
}

std::optional<Path> call_kernel(Machine& machine, Path& path) {
  const BpfImport* function = machine.program.import_at(path.pc);
  if (function == nullptr) fail("it calls a function of the kernel that it does not name");
  if (function->name.starts_with("bpf_iter_")) return call_iterator(machine, path, *function);
  if (function->name == "bpf_throw") fail("it throws an exception");
  if (function->arguments.size() > BPF_REG_5) fail("{} has too many arguments", function->name);
  for (unsigned reg = BPF_REG_1; const Argument& argument : function->arguments) {
    const Value value = path.read(reg);
    if (value.type == Type::function) fail("it passes {} a callback", function->name);
    if (argument.kind == Argument::Kind::size || argument.kind == Argument::Kind::constant)
      path.mark_precise(path.place_of(reg));
    if (argument.kind == Argument::Kind::size && reg > BPF_REG_1)
      pass_memory(machine, path, Value(path.read(reg - 1)), value.number.whole.u.max, Use::reads);
    pass_memory(machine, path, value, argument.size, Use::reads);
    ++reg;
  }
  finish_call(path, result_of(machine, *function));
  return std::nullopt;
}

}  // namespace

bool calls_helper(const bpf_insn& insn, bpf_func_id helper) {
  return insn.code == (BPF_JMP | BPF_CALL) && insn.src_reg == 0 && insn.imm == helper;
}

bool advances_iterator(const BpfImport& function) {
  return function.kind == BpfImport::Kind::function && function.name.starts_with("bpf_iter_") &&
         function.name.ends_with("_next");
}

Path enter_program(Machine& machine, const BpfFunction& function) {
  Path path;
  push_frame(path, function.start);
  if (!function.global) {
    path.write(BPF_REG_1, Value::pointer(Type::context));
    return path;
  }
  for (unsigned reg = BPF_REG_1; const Argument& argument : function.arguments) {
    Value value = Value::scalar();
    if (argument.kind == Argument::Kind::context) value = Value::pointer(Type::context);
    if (argument.kind == Argument::Kind::memory)
      value = nullable(machine, Type::memory, argument.size);
    path.write(reg++, value);
  }
  return path;
}

std::optional<Path> run_call(Machine& machine, Path& path, const bpf_insn& insn) {
  if (calls_function(insn)) {
    call_function(machine, path, machine.program.function_at(path.pc + 1 + insn.imm));
    return std::nullopt;
  }
  if (insn.src_reg != 0) return call_kernel(machine, path);
  const Helper& helper = find_helper(insn.imm);
  const Value result = use_helper(machine, path, helper);
  if (helper.callback.empty()) {
    finish_call(path, result);
  } else if (machine.kernel.iterates_callbacks) {
    return iterate(path, helper);
  } else {
    enter_callback(path, helper);
    clobber_arguments(path, path.frames.size() - 2);
    note_call_boundary(machine, path);
  }
  return std::nullopt;
}

void run_packet_load(Path& path, const bpf_insn& insn) {
  path.read(BPF_REG_6);
  if (BPF_MODE(insn.code) == BPF_IND) path.read(insn.src_reg);
  finish_call(path, Value::scalar());
}

void run_return(const Machine& machine, Path& path) {
  const uint32_t call_site = path.frames.back().call_site;
  const bool is_callback = path.frames.back().is_callback;
  const bool iterates = is_callback && machine.kernel.iterates_callbacks;
  const Place result = register_place(path.frames.size() - 2, BPF_REG_0);
  if (is_callback) {
    path.read(BPF_REG_0);
    path.mark_precise(path.place_of(BPF_REG_0));
    if (!iterates) path.at(result) = {Value::scalar()};
  } else {
    hand_over(path, result, path.place_of(BPF_REG_0));
  }
  path.frames.pop_back();
  path.pc = iterates ? call_site : call_site + 1;
  note_call_boundary(machine, path);
}

}  // namespace unspool::model
