#include "verifier/peers.h"

namespace unspool {
namespace {

using enum Location::Kind;

constexpr Offsets kNone{0, 0};
constexpr Offsets kSigned16{INT16_MIN, INT16_MAX};
constexpr Offsets kUnsigned16{0, UINT16_MAX};
constexpr Offsets kJustBelowCfa{-8, -8};

// From nativeunwind/elfunwindinfo/, processmanager/ and support/ebpf/.
Peer opentelemetry() {
  return {
      .name = "otel",
      .version = "opentelemetry-ebpf-profiler b442421",
      .archs = {{.arch = "x86_64",
                 .cfa = {{value, {"rsp", "rbp", "rax", "r9", "r11", "r15"}},
                         {memory, {"rsp", "rbp"}, {INT16_MIN, INT16_MAX, 8}, {0, 32, 8}}},
                 .return_address = {{memory, {}, kJustBelowCfa},
                                    {value,
                                     {"rsp", "rbp", "rax", "rdi", "r8", "r9", "r11", "r13", "r15"},
                                     kNone}},
                 .frame_pointer = {{memory, {}}, {memory, {"rbp"}, kSigned16}}},
                {.arch = "aarch64",
                 .cfa = {{value, {"sp", "x29"}}},
                 .return_address = {{memory, {}}, {value, {"x30"}, kNone}},
                 .frame_pointer = {{memory, {}}}}},
      .sources = {Source::eh_frame, Source::debug_frame},
      .follows_signals = true,
      .max_frames = 5 * 29,  // for each tail call, and the tail calls
      .row_bytes = 4,
      .max_rows = (1 << 23) - 1,
      .smallest_capacity = 1 << 8,
      .ignored_gap = 15,
      .paired_distance = 2,
  };
}

// From lightswitch-unwind-info/src/, src/bpf/ and src/profiler.rs.
Peer lightswitch() {
  return {
      .name = "lightswitch",
      .version = "lightswitch 8019ba2",
      .archs = {{.arch = "x86_64",
                 .cfa = {{value, {"rsp", "rbp"}, kUnsigned16},
                         {memory, {"rsp"}, {0, 255}, {1, 255}}},
                 .return_address = {{memory, {}, kJustBelowCfa}},
                 .frame_pointer = {{memory, {}, kSigned16}}},
                {.arch = "aarch64",
                 .cfa = {{value, {"sp", "x29"}, kUnsigned16}},
                 .return_address = {{memory, {}, kSigned16}, {value, {"x30"}, kNone}},
                 .frame_pointer = {{memory, {}, kSigned16}}}},
      .sources = {Source::eh_frame},
      .follows_signals = false,
      .max_frames = 200,
      .row_bytes = 8,
      .max_rows = 7'000'000,
      .smallest_capacity = 0,
      .ignored_gap = 0,
      .paired_distance = 0,
  };
}

}  // namespace

std::span<const Peer> peers() {
  static const std::array kPeers{opentelemetry(), lightswitch()};
  return kPeers;
}

}  // namespace unspool
