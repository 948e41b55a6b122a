// Parsers of packets, whose paths differ in how many bytes they have shown to be there.
#include "corpus/bpf/common.h"

struct option {
  uint8_t kind;
  uint8_t length;
};

INLINE int find_option(const uint8_t* next, const uint8_t* end, int most) {
#pragma nounroll
  for (int i = 0; i < most; ++i) {
    const struct option* option = (const struct option*)next;
    if ((const uint8_t*)(option + 1) > end) return XDP_ABORTED;
    if (option->kind == 0) break;
    next += option->kind == 1 ? 1 : option->length & 31;
  }
  return XDP_PASS;
}

#define PACKET(context) \
  (const uint8_t*)(long)(context)->data, (const uint8_t*)(long)(context)->data_end

SEC("xdp") int few_options(struct xdp_md* context) { return find_option(PACKET(context), 4); }
SEC("tc") int many_options(struct __sk_buff* context) { return find_option(PACKET(context), 12); }

INLINE int skip_tags(const uint8_t* next, const uint8_t* end) {
#pragma nounroll
  for (int i = 0; i < 10 && next + 16 < end; ++i) {
    if (next[0] == 0x81) next += 4;
    if (next[1] == 0x88) next += 8;
  }
  return next >= end ? XDP_DROP : XDP_PASS;
}

SEC("xdp") int tags(struct xdp_md* context) { return skip_tags(PACKET(context)); }

uint64_t load_byte(void* packet, uint64_t offset) __asm__("llvm.bpf.load.byte");

SEC("socket") int without_pointers(struct __sk_buff* context) {
  uint64_t offset = 0;
#pragma nounroll
  for (int i = 0; i < 20 && load_byte(context, offset) != 0; ++i) offset += load_byte(context, 1);
  return offset;
}
