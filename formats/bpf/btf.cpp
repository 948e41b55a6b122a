#include "formats/bpf/btf.h"

#include <bpf/btf.h>

#include "base/parallel.h"
#include "formats/bpf/libbpf.h"

namespace unspool {
namespace {

BpfFunction::Argument describe_argument(const btf* types, uint32_t id) {
  using Kind = BpfFunction::Argument::Kind;
  const auto resolve = [&](uint32_t type) {
    return btf__type_by_id(types, std::max(btf__resolve_type(types, type), 0));
  };
  const btf_type* type = resolve(id);
  if (!btf_is_ptr(type)) return {Kind::scalar};
  const char* name = btf__name_by_offset(types, resolve(type->type)->name_off);
  for (const std::string_view context :
       {"bpf_perf_event_data", "pt_regs", "__sk_buff", "xdp_md", "bpf_raw_tracepoint_args"}) {
    if (name != nullptr && name == context) return {Kind::context};
  }
  return {Kind::memory,
          static_cast<uint32_t>(std::max<int64_t>(btf__resolve_size(types, type->type), 0))};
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

}  // namespace

void validate_btf(Bytes section) {
  constexpr unsigned kMaxModifiers = 32;  // the kernel's limit
  silence_libbpf();
  const std::unique_ptr<btf, decltype(&btf__free)> owner(btf__new(section.data(), section.size()),
                                                         btf__free);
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
}

void describe_function(const btf* types, bool hidden, BpfFunction& function) {
  const int id =
      types == nullptr ? -1 : btf__find_by_name_kind(types, function.name.c_str(), BTF_KIND_FUNC);
  if (id < 0) return;
  const btf_type* type = btf__type_by_id(types, id);
  const btf_type* prototype = btf__type_by_id(types, type->type);
  function.global = btf_vlen(type) == BTF_FUNC_GLOBAL && !hidden;
  if (prototype == nullptr || !btf_is_func_proto(prototype)) return;
  for (const btf_param& parameter : std::span(btf_params(prototype), btf_vlen(prototype))) {
    function.arguments.push_back(describe_argument(types, parameter.type));
  }
}

}  // namespace unspool
