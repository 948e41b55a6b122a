// Pointers into packets. A comparison with the packet's end shows how many bytes may be read, and
// a path that has shown fewer is not covered by one that showed more.
#include "verifier/model/machine.h"

namespace unspool::model {
namespace {

// A comparison, turned so that the pointer is on the left and its bound on the right.
struct BoundsTest {
  Place pointer;
  bool jumps_if_past;
  bool end_is_past;  // whether a pointer that equals its bound is on the far side
};

bool is_bound_of(const Value& bound, const Value& pointer) {
  if (pointer.type == Type::packet) return bound.type == Type::packet_end;
  return pointer.type == Type::packet_metadata && bound.type == Type::packet && bound.id == 0 &&
         bound.offset == 0;
}

std::optional<BoundsTest> as_bounds_test(Path& path, const bpf_insn& insn) {
  const unsigned condition = BPF_OP(insn.code);
  const bool greater = condition == BPF_JGT || condition == BPF_JGE;
  if (BPF_CLASS(insn.code) != BPF_JMP || BPF_SRC(insn.code) != BPF_X ||
      (!greater && condition != BPF_JLT && condition != BPF_JLE)) {
    return std::nullopt;
  }
  const Place left = path.place_of(insn.dst_reg);
  const Place right = path.place_of(insn.src_reg);
  const bool equal_is_greater = condition == BPF_JGE || condition == BPF_JLT;
  if (is_bound_of(path.at(right).value, path.at(left).value))
    return BoundsTest{left, greater, equal_is_greater};
  if (is_bound_of(path.at(left).value, path.at(right).value))
    return BoundsTest{right, !greater, !equal_is_greater};
  return std::nullopt;
}

}  // namespace

std::optional<Type> packet_field(bpf_prog_type program, int64_t offset) {
  const auto among = [&](int64_t data, int64_t end,
                         std::optional<int64_t> metadata = {}) -> std::optional<Type> {
    if (offset == data) return Type::packet;
    if (offset == end) return Type::packet_end;
    return offset == metadata ? std::optional(Type::packet_metadata) : std::nullopt;
  };
  switch (program) {
    case BPF_PROG_TYPE_XDP:
      return among(offsetof(xdp_md, data), offsetof(xdp_md, data_end), offsetof(xdp_md, data_meta));
    case BPF_PROG_TYPE_SCHED_CLS:
    case BPF_PROG_TYPE_SCHED_ACT:
    case BPF_PROG_TYPE_CGROUP_SKB:
    case BPF_PROG_TYPE_SK_SKB:
    case BPF_PROG_TYPE_LWT_IN:
    case BPF_PROG_TYPE_LWT_OUT:
    case BPF_PROG_TYPE_LWT_XMIT:
    case BPF_PROG_TYPE_LWT_SEG6LOCAL:
    case BPF_PROG_TYPE_FLOW_DISSECTOR:
      return among(offsetof(__sk_buff, data), offsetof(__sk_buff, data_end),
                   offsetof(__sk_buff, data_meta));
    case BPF_PROG_TYPE_SK_MSG:
      return among(offsetof(sk_msg_md, data), offsetof(sk_msg_md, data_end));
    case BPF_PROG_TYPE_SK_REUSEPORT:
      return among(offsetof(sk_reuseport_md, data), offsetof(sk_reuseport_md, data_end));
    case BPF_PROG_TYPE_SOCK_OPS:
      return among(offsetof(bpf_sock_ops, skb_data), offsetof(bpf_sock_ops, skb_data_end));
    case BPF_PROG_TYPE_CGROUP_SOCKOPT:
      return among(offsetof(bpf_sockopt, optval), offsetof(bpf_sockopt, optval_end));
    default: return std::nullopt;
  }
}

std::optional<bool> decide_bounds_test(Path& path, const bpf_insn& insn) {
  const std::optional<BoundsTest> test = as_bounds_test(path, insn);
  if (!test) return std::nullopt;
  const int32_t readable = path.at(test->pointer).value.readable;
  const bool is_past =
      readable == kPastPacketEnd || (readable == kAtPacketEnd && test->end_is_past);
  return is_past ? std::optional(test->jumps_if_past) : std::nullopt;
}

void learn_from_bounds_test(Path& path, const bpf_insn& insn, bool jumps) {
  constexpr uint64_t kLongestPacket = 0xffff;
  const std::optional<BoundsTest> test = as_bounds_test(path, insn);
  if (!test) return;
  Value& tested = path.at(test->pointer).value;
  if (jumps == test->jumps_if_past) {
    if (tested.type == Type::packet)
      tested.readable = test->end_is_past ? kAtPacketEnd : kPastPacketEnd;
    return;
  }
  if (tested.offset < (test->end_is_past ? 1 : 0) || tested.number.whole.u.max > kLongestPacket ||
      tested.number.whole.u.max + tested.offset > kLongestPacket) {
    return;
  }
  const auto readable = static_cast<int32_t>(tested.offset + (test->end_is_past ? 1 : 0));
  path.for_each_cell([&](Place, Cell& cell) {
    if (cell.value.type == tested.type && cell.value.id == tested.id)
      cell.value.readable = std::max(cell.value.readable, readable);
  });
}

}  // namespace unspool::model
