// Loads and stores. The verifier remembers what is on the stack, and nothing about other memory.
#include "verifier/model/machine.h"
#include "verifier/operations.h"

namespace unspool::model {
namespace {

constexpr unsigned kSignExtendingLoad = 0x80;

// The bytes of a frame that an access may touch, as offsets from its top.
struct Extent {
  size_t frame;
  int64_t begin;
  int64_t end;
  bool exact;

  Place first_slot() const { return slot_place(frame, (-begin - 1) / kSlotSize); }
  bool aligned() const { return exact && begin % kSlotSize == 0; }
};

Extent reach_stack(Machine& machine, Path& path, const Value& pointer, int64_t offset,
                   uint64_t size) {
  const Interval<int64_t> variable = pointer.number.whole.s;
  if (!Interval<int64_t>(INT32_MIN, INT32_MAX).contains(variable) || size > kStackLimit) {
    fail("it uses the stack at an offset or with a size that has no bound");
  }
  offset += pointer.offset;
  const Extent extent{pointer.target, offset + variable.min,
                      offset + variable.max + static_cast<int64_t>(size),
                      pointer.number.is_constant()};
  if (extent.frame >= path.frames.size() || extent.begin < -int64_t{kStackLimit} ||
      extent.end > 0) {
    fail("it reaches outside its stack");
  }
  machine.note_stack_use(path, extent.frame, extent.begin);
  std::vector<Cell>& cells = path.frames[extent.frame].cells;
  cells.resize(std::max<size_t>(cells.size(), extent.first_slot() % kPlacesInFrame + 1));
  return extent;
}

template <class Visit>
void for_each_byte(Path& path, const Extent& extent, Visit visit) {
  for (int64_t offset = extent.begin; offset < extent.end; ++offset) {
    const Place place = slot_place(extent.frame, (-offset - 1) / kSlotSize);
    visit(place, path.at(place).bytes[offset & (kSlotSize - 1)]);
  }
}

// Zeros that share a slot with a narrow spill are forgotten with it. That is how a search's lower
// bound, beside the key that it looks up, stops keeping paths apart.
void forget_spill(Cell& slot, bool keeps_zeros = false) {
  std::ranges::replace(slot.bytes, Byte::spill, Byte::data);
  if (!keeps_zeros) std::ranges::replace(slot.bytes, Byte::zero, Byte::data);
  slot.value = {};
}

void overwrite(Path& path, const Extent& extent, bool with_zero) {
  for_each_byte(path, extent, [&](Place place, Byte& byte) {
    if (path.at(place).holds_spill()) forget_spill(path.at(place));
    byte = with_zero && (extent.exact || byte == Byte::zero) ? Byte::zero : Byte::data;
  });
}

void store_to_stack(Machine& machine, Path& path, const Extent& extent, Value value, Place source) {
  const Kernel& kernel = machine.kernel;
  const unsigned size = extent.end - extent.begin;
  const bool zero = value.is_scalar() && value.number.is_zero();
  const bool worth_keeping = !value.is_scalar() || value.may_point || kernel.spills_any_scalar ||
                             (!zero && value.number != Scalar());
  Cell& slot = path.at(extent.first_slot());
  if (extent.exact && size == kSlotSize) slot.origin = kNowhere;
  if (!extent.aligned() || !worth_keeping) {
    if (zero && source != kNowhere) path.mark_precise(source);
    return overwrite(path, extent, zero);
  }
  if (value.is_scalar() && !value.number.fits_in(size)) {
    value = Value::scalar(value.number);
  } else if (kernel.links_scalars && source != kNowhere) {
    machine.share(path.at(source).value);
    value = path.at(source).value;
  }
  forget_spill(slot, kernel.spills_any_scalar);
  std::fill_n(slot.bytes.begin(), size, Byte::spill);
  slot.value = value;
  path.flows.push_back({Flow::Kind::assign, extent.first_slot(), source});
  machine.in_history = true;
}

void load_from_stack(Machine& machine, Path& path, const Extent& extent, unsigned size,
                     unsigned reg) {
  bool zero = true;
  for_each_byte(path, extent, [&](Place place, Byte byte) {
    path.mark_read(place);
    zero = zero && byte == Byte::zero;
  });
  const Cell& slot = path.at(extent.first_slot());
  const int64_t spilled = std::ranges::count(slot.bytes, Byte::spill);
  const bool any_part = machine.kernel.spills_any_scalar && extent.exact &&
                        (extent.begin & (kSlotSize - 1)) + size <= spilled;
  if ((extent.aligned() && size == spilled) ||
      (any_part && (extent.aligned() || slot.value.number.is_zero()))) {
    const bool whole = size == kSlotSize || slot.value.number.fits_in(size);
    path.write(reg, whole ? Value(slot.value) : Value::scalar(slot.value.number.truncated(size)),
               extent.first_slot());
    machine.in_history = true;
  } else {
    path.write(reg, Value::scalar(zero ? Scalar::constant(0) : Scalar::of_size(size)));
  }
}

// Constant data is as good as an immediate, and so can make code dead.
Scalar load_number(Machine& machine, const Value& pointer, int64_t offset, unsigned size) {
  if (pointer.type == Type::setting) {
    const auto answer = machine.answers.to(machine.program.imports.at(pointer.target));
    return answer ? Scalar::constant(*answer).truncated(size) : Scalar::of_size(size);
  }
  if (pointer.type != Type::map_value || !pointer.number.is_constant())
    return Scalar::of_size(size);
  const BpfMap& map = machine.object.maps[pointer.target];
  if (!map.frozen) return Scalar::of_size(size);
  uint64_t value = 0;
  const uint64_t start = pointer.offset + offset + pointer.number.bits.ones;
  std::memcpy(&value, slice(map.initial_value, start, size).data(), size);
  return Scalar::constant(value);
}

// The contexts of these programs hold only numbers, whatever their types say.
bool sees_only_numbers(bpf_prog_type program) {
  return program == BPF_PROG_TYPE_KPROBE || program == BPF_PROG_TYPE_TRACEPOINT ||
         program == BPF_PROG_TYPE_PERF_EVENT || program == BPF_PROG_TYPE_RAW_TRACEPOINT;
}

// Paths do not merge while their pointers differ in trust. What the kernel hands over has the most,
// a few links from there are safe under RCU, and any other link loses it for good.
Value follow_link(const Kernel& kernel, const Value& from, Link link) {
  enum Trust : uint8_t { whole, under_rcu, none };
  if (!kernel.grades_pointers) return Value::pointer(Type::kernel_object, whole);
  const bool is_safe = from.target != none && link == Link::safe_under_rcu;
  return Value::pointer(Type::kernel_object, is_safe ? under_rcu : none);
}

Value load_elsewhere(Machine& machine, uint32_t pc, const Value& pointer, int64_t offset,
                     unsigned size) {
  const bool in_context = pointer.type == Type::context;
  if (const auto type = in_context ? packet_field(machine.program.type, offset) : std::nullopt)
    return Value::pointer(*type);
  Value value = Value::scalar(load_number(machine, pointer, offset, size));
  const bool in_kernel = pointer.type == Type::kernel_object || pointer.may_point ||
                         (in_context && !sees_only_numbers(machine.program.type));
  if (!in_kernel || size != sizeof(uint64_t)) return value;
  const BpfImport* field = machine.program.import_at(pc);
  const Link link = field != nullptr ? machine.link_at(pc) : pointer.link;
  if (link != Link::none) return follow_link(machine.kernel, pointer, link);
  value.may_point = field == nullptr || field->kind != BpfImport::Kind::number_field;
  return value;
}

Value read_address(Path& path, unsigned reg) {
  const Value& pointer = path.read(reg);
  if (pointer.is_scalar() && !pointer.may_point)
    fail("it uses r{} as an address, which is a number", reg);
  if (pointer.nullable) fail("it uses r{} as an address, which may be null", reg);
  return pointer;
}

void run_atomic(Machine& machine, Path& path, const bpf_insn& insn, const Value& pointer) {
  const unsigned size = access_size(insn.code);
  pass_memory(machine, path, pointer, size, Use::reads);
  if (insn.imm == BPF_CMPXCHG) path.read(BPF_REG_0);
  if ((insn.imm & BPF_FETCH) == 0) return;
  path.write(insn.imm == BPF_CMPXCHG ? 0 : insn.src_reg, Value::scalar(Scalar::of_size(size)));
}

}  // namespace

Link Machine::link_at(uint32_t pc) const {
  constexpr std::array kSafeLinks{".real_parent", ".group_leader", ".cpus_ptr", ".cgroups",
                                  ".dfl_cgrp",    ".kn",           ".exe_file", ".sk"};
  const BpfImport* field = program.import_at(pc);
  if (field == nullptr || field->kind != BpfImport::Kind::pointer_field) return Link::none;
  const auto is_named = [&](const char* name) { return field->name.ends_with(name); };
  return std::ranges::any_of(kSafeLinks, is_named) ? Link::safe_under_rcu : Link::unsafe;
}

void Machine::note_stack_use(const Path& path, size_t frame, int64_t offset) {
  const uint32_t pc = frame + 1 == path.frames.size() ? path.pc : path.frames[frame + 1].call_site;
  uint32_t& bytes = stack_bytes[program.function_at(pc).start];
  bytes = std::max<uint32_t>(bytes, (-offset + kSlotSize - 1) / kSlotSize * kSlotSize);
}

void run_load(Machine& machine, Path& path, const bpf_insn& insn) {
  const unsigned size = access_size(insn.code);
  const Value pointer = read_address(path, insn.src_reg);
  if (pointer.type == Type::stack) {
    load_from_stack(machine, path, reach_stack(machine, path, pointer, insn.off, size), size,
                    insn.dst_reg);
  } else {
    path.write(insn.dst_reg, load_elsewhere(machine, path.pc, pointer, insn.off, size));
  }
  if (BPF_MODE(insn.code) == kSignExtendingLoad) {
    Value& loaded = path.read(insn.dst_reg);
    loaded = Value::scalar(loaded.number.sign_extended(size));
  }
}

void run_store(Machine& machine, Path& path, const bpf_insn& insn) {
  const bool from_register = BPF_CLASS(insn.code) == BPF_STX;
  const Value value =
      from_register ? path.read(insn.src_reg) : Value::scalar(Scalar::constant(insn.imm));
  Value pointer = read_address(path, insn.dst_reg);
  pointer.offset += insn.off;
  if (BPF_MODE(insn.code) == BPF_ATOMIC) return run_atomic(machine, path, insn, pointer);
  if (pointer.type != Type::stack) return;
  store_to_stack(machine, path, reach_stack(machine, path, pointer, 0, access_size(insn.code)),
                 value, from_register ? path.place_of(insn.src_reg) : kNowhere);
}

Cell& iterator_at(Machine& machine, Path& path, const Value& pointer, uint64_t size) {
  if (pointer.type != Type::stack) fail("it has an iterator that is not on the stack");
  const Place place =
      reach_stack(machine, path, pointer, 0, std::max<uint64_t>(size, kSlotSize)).first_slot();
  path.mark_read(place);
  return path.at(place);
}

void pass_memory(Machine& machine, Path& path, const Value& pointer, uint64_t size, Use use) {
  if (pointer.type != Type::stack || size == 0) return;
  const Extent extent = reach_stack(machine, path, pointer, 0, size);
  if (use != Use::fills || !extent.exact) {
    for_each_byte(path, extent, [&](Place place, Byte) { path.mark_read(place); });
  }
  // The kernel assumes that whatever it hands memory to may also write to it.
  overwrite(path, extent, false);
}

}  // namespace unspool::model
