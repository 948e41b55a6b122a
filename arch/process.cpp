#include "arch/process.h"

#include <map>

namespace unspool {

const ProcessAbi& process_abi(const Arch& arch) {
  using namespace std::string_view_literals;
  // Each moves the number of clone or clone3 to its register, and makes the call.
  static const std::map<std::string_view, ProcessAbi> all{
      {"x86_64",
       {"rax",
        {{"\xb8\x38\x00\x00\x00\x0f\x05"sv, "rsi"}, {"\xb8\xb3\x01\x00\x00\x0f\x05"sv}},
        true}},
      {"i386",
       {"eax",
        {{"\xb8\x78\x00\x00\x00\x89\x19\xcd\x80"sv, "ecx"}, {"\xb8\xb3\x01\x00\x00\xcd\x80"sv}}}},
      {"aarch64",
       {"x0",
        {{"\x88\x1b\x80\xd2\x01\x00\x00\xd4"sv, "x1"}, {"\x68\x36\x80\xd2\x01\x00\x00\xd4"sv}},
        true}},
      {"arm",
       {"r0",
        {{"\x4f\xf0\x78\x07\x00\xdf"sv, "r1"},
         {"\x78\x70\xa0\xe3\x00\x00\x00\xef"sv, "r1"},
         {"\x40\xf2\xb3\x17\x00\xdf"sv}}}},
      {"riscv64",
       {"a0",
        {{"\x93\x08\xc0\x0d\x73\x00\x00\x00"sv, "a1"}, {"\x93\x08\x30\x1b\x73\x00\x00\x00"sv}}}}};
  static const ProcessAbi kNothingKnown;
  const auto found = all.find(arch.name);
  return found == all.end() ? kNothingKnown : found->second;
}

}  // namespace unspool
