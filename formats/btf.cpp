#include "formats/btf.h"

#include <bpf/btf.h>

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

}  // namespace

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
