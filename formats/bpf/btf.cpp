#include "formats/bpf/btf.h"

#include <bpf/btf.h>
#include <llvm/Support/MemoryBuffer.h>

#include <filesystem>

#include "base/parallel.h"
#include "formats/bpf/libbpf.h"
#include "formats/elf/elf_file.h"
#include "formats/elf/elf_llvm.h"

namespace unspool {
namespace {

BpfFunction::Argument describe_argument(const btf* types, const btf_param& parameter) {
  using Kind = BpfFunction::Argument::Kind;
  const btf_type* type = resolved_type(types, parameter.type);
  if (!btf_is_ptr(type)) {
    // The kernel's functions say by a suffix what a number is for.
    const std::string_view own = btf__name_by_offset(types, parameter.name_off);
    if (own.ends_with("__sz") || own.ends_with("__szk")) return {Kind::size};
    return {own.ends_with("__k") ? Kind::constant : Kind::scalar};
  }
  const char* name = btf__name_by_offset(types, resolved_type(types, type->type)->name_off);
  for (const std::string_view context :
       {"bpf_perf_event_data", "pt_regs", "__sk_buff", "xdp_md", "bpf_raw_tracepoint_args"}) {
    if (name != nullptr && name == context) return {Kind::context};
  }
  return {Kind::memory, size_of(types, type->type)};
}

const btf_type* find_function(const btf* types, const std::string& name) {
  const int id = types == nullptr ? -1 : btf__find_by_name_kind(types, name.c_str(), BTF_KIND_FUNC);
  return id < 0 ? nullptr : btf__type_by_id(types, id);
}

// The fields that follow a type's header, as the ids and names that they hold.
void for_each_reference(const btf_type* type, FunctionRef<void(uint32_t id, uint32_t name)> visit) {
  const size_t count = btf_vlen(type);
  const bool has_size = btf_is_int(type) || btf_is_composite(type) || btf_is_any_enum(type) ||
                        btf_is_datasec(type) || btf_is_float(type);
  visit(has_size ? 0 : type->type, type->name_off);
  if (btf_is_array(type)) {
    visit(btf_array(type)->type, 0);
    visit(btf_array(type)->index_type, 0);
  } else if (btf_is_composite(type)) {
    for (const btf_member& each : std::span(btf_members(type), count))
      visit(each.type, each.name_off);
  } else if (btf_is_func_proto(type)) {
    for (const btf_param& each : std::span(btf_params(type), count))
      visit(each.type, each.name_off);
  } else if (btf_is_datasec(type)) {
    for (const btf_var_secinfo& each : std::span(btf_var_secinfos(type), count))
      visit(each.type, 0);
  }
}

Btf read_btf(Bytes section) {
  constexpr unsigned kMaxModifiers = 32;  // the kernel's limit
  silence_libbpf();
  Btf owner(btf__new(section.data(), section.size()), btf__free);
  const btf* types = owner.get();
  if (types == nullptr) fail("damaged .BTF: {}", take_libbpf_complaint(errno));
  for (uint32_t id = 1; id < btf__type_cnt(types); ++id) {
    for_each_reference(btf__type_by_id(types, id), [&](uint32_t other, uint32_t name) {
      if (other >= btf__type_cnt(types) || btf__name_by_offset(types, name) == nullptr)
        fail("damaged .BTF: type {} refers to something that does not exist", id);
    });
  }
  for (uint32_t id = 1; id < btf__type_cnt(types); ++id) {
    const btf_type* type = btf__type_by_id(types, id);
    for (unsigned depth = 0; btf_is_mod(type) || btf_is_typedef(type); ++depth) {
      if (depth == kMaxModifiers) fail("damaged .BTF: type {} is defined by itself", id);
      type = btf__type_by_id(types, type->type);
    }
  }
  return owner;
}

}  // namespace

Btf read_kernel_types(const std::string& path) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error))
    fail("{}", error ? error.message() : "is not a regular file");
  // Few kernels let their types be mapped.
  const auto buffer = llvm::MemoryBuffer::getFile(path, false, false, /*IsVolatile=*/true);
  if (!buffer) fail("{}", buffer.getError().message());
  const Bytes bytes = bytes_of((*buffer)->getBuffer());
  if (!has_elf_magic(bytes)) {
    if (!as_text(bytes).starts_with("\x9f\xeb")) fail("neither BTF nor an ELF file");
    return read_btf(bytes);
  }
  Btf types = read_btf_section(bytes);
  if (!types) fail("it has no .BTF section");
  return types;
}

Btf read_btf_section(Bytes bytes) {
  const auto elf = parse_elf<llvm::object::ELF64LE>(bytes);
  Btf types;
  for (const auto& section : value_or_fail(elf.sections())) {
    if (value_or_fail(elf.getSectionName(section)) == ".BTF")
      types = read_btf(bytes_of(value_or_fail(elf.getSectionContents(section))));
  }
  return types;
}

const btf_type* resolved_type(const btf* types, uint32_t id) {
  return btf__type_by_id(types, std::max(btf__resolve_type(types, id), 0));
}

uint32_t size_of(const btf* types, uint32_t id) {
  return std::max<int64_t>(btf__resolve_size(types, id), 0);
}

const btf_type* find_prototype(const btf* types, const std::string& function) {
  const btf_type* type = find_function(types, function);
  const btf_type* prototype = type == nullptr ? nullptr : btf__type_by_id(types, type->type);
  return prototype != nullptr && btf_is_func_proto(prototype) ? prototype : nullptr;
}

std::vector<BpfFunction::Argument> describe_arguments(const btf* types, const btf_type* prototype) {
  std::vector<BpfFunction::Argument> arguments;
  for (const btf_param& parameter : std::span(btf_params(prototype), btf_vlen(prototype)))
    arguments.push_back(describe_argument(types, parameter));
  return arguments;
}

void describe_function(const btf* types, bool hidden, BpfFunction& function) {
  const btf_type* type = find_function(types, function.name);
  function.global = type != nullptr && btf_vlen(type) == BTF_FUNC_GLOBAL && !hidden;
  if (const btf_type* prototype = find_prototype(types, function.name))
    function.arguments = describe_arguments(types, prototype);
}

}  // namespace unspool
