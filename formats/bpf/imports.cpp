// CO-RE lets a program ask about the kernel that loads it. The object describes a type as its
// author knew it, and the loader looks in the kernel for a type and fields of the same names. An
// answer is left open if the kernel's types are unknown, or lack the type, which a module may have.
#include "formats/bpf/imports.h"

#include <bpf/btf.h>
#include <llvm/ADT/StringExtras.h>

#include "formats/bpf/btf.h"

namespace unspool {
namespace {

using Kind = BpfImport::Kind;

// One program can hold several shapes of a type, as `name___old` and `name___new`.
std::string_view essential_name(const btf* types, uint32_t offset) {
  const char* text = btf__name_by_offset(types, offset);
  const std::string_view name = text == nullptr ? "" : text;
  return name.substr(0, name.rfind("___"));
}

std::vector<uint32_t> namesakes(const btf* kernel, const btf* own, const btf_type* type) {
  std::vector<uint32_t> found;
  const std::string_view name = essential_name(own, type->name_off);
  if (kernel == nullptr || name.empty()) return found;
  for (uint32_t id = 1; id < btf__type_cnt(kernel); ++id) {
    const btf_type* other = btf__type_by_id(kernel, id);
    const bool same_kind =
        btf_kind(other) == btf_kind(type) || (btf_is_any_enum(other) && btf_is_any_enum(type));
    if (same_kind && essential_name(kernel, other->name_off) == name) found.push_back(id);
  }
  return found;
}

struct Field {
  uint32_t type;
  uint64_t bit_offset = 0;
  uint32_t bits = 0;  // of a bit field
};

// A member's name, or else an array's index.
struct Step {
  std::string_view member;
  uint32_t index = 0;
};

Field member_at(const btf_type* type, const Field& outer, uint32_t index) {
  return {btf_members(type)[index].type, outer.bit_offset + btf_member_bit_offset(type, index),
          btf_member_bitfield_size(type, index)};
}

Field element_at(const btf* types, const btf_type* array, const Field& outer, uint32_t index) {
  const uint32_t element = btf_array(array)->type;
  return {element, outer.bit_offset + uint64_t{index} * size_of(types, element) * CHAR_BIT};
}

// Looks inside members that have no name too. `effort` bounds that in types that nest for ever.
std::optional<Field> find_member(const btf* types, const Field& outer, std::string_view name,
                                 uint32_t& effort) {
  constexpr uint32_t kMostNamelessMembers = 1000;
  const btf_type* type = resolved_type(types, outer.type);
  if (!btf_is_composite(type)) return std::nullopt;
  if (++effort > kMostNamelessMembers) fail("damaged .BTF: a type contains itself");
  for (uint32_t i = 0; i < btf_vlen(type); ++i) {
    const std::string_view own = btf__name_by_offset(types, btf_members(type)[i].name_off);
    if (own == name) return member_at(type, outer, i);
    if (!own.empty()) continue;
    if (const auto inner = find_member(types, member_at(type, outer, i), name, effort))
      return inner;
  }
  return std::nullopt;
}

std::optional<Field> find_field(const btf* types, uint32_t root, std::span<const Step> steps) {
  std::optional<Field> field = Field{root};
  for (const Step& step : steps) {
    uint32_t effort = 0;
    const btf_type* type = resolved_type(types, field->type);
    if (!step.member.empty()) {
      field = find_member(types, *field, step.member, effort);
    } else if (btf_is_array(type) &&
               (step.index < btf_array(type)->nelems || btf_array(type)->nelems == 0)) {
      field = element_at(types, type, *field, step.index);
    } else {
      field.reset();
    }
    if (!field) break;
  }
  return field;
}

// A field of the same name counts only if it is the same sort of thing.
uint32_t sort_of(const btf* types, uint32_t id) {
  const btf_type* type = resolved_type(types, id);
  if (btf_is_composite(type)) return BTF_KIND_STRUCT;
  return btf_is_any_enum(type) ? uint32_t{BTF_KIND_ENUM} : btf_kind(type);
}

uint64_t measure_field(const btf* types, const Field& field, uint32_t question) {
  constexpr uint64_t kWordBits = 64;
  const btf_type* type = resolved_type(types, field.type);
  if (question == BPF_CORE_FIELD_EXISTS) return 1;
  if (question == BPF_CORE_FIELD_SIGNED) {
    const bool is_signed = btf_is_int(type) ? (btf_int_encoding(type) & BTF_INT_SIGNED) != 0
                                            : btf_is_any_enum(type) && btf_kflag(type);
    return is_signed ? 1 : 0;
  }
  // A bit field is read with the smallest aligned load that holds it.
  uint64_t load = std::max<uint64_t>(size_of(types, field.type), 1) * CHAR_BIT;
  const uint64_t bits = field.bits != 0 ? field.bits : load;
  const auto end = [&] { return (field.bits != 0 ? field.bit_offset % load : 0) + bits; };
  while (end() > load && load < kWordBits) load *= 2;
  if (question == BPF_CORE_FIELD_BYTE_SIZE) return load / CHAR_BIT;
  return kWordBits - (question == BPF_CORE_FIELD_LSHIFT_U64 ? end() : bits);
}

Kind kind_of_load(const btf* types, uint32_t id) {
  const btf_type* type = resolved_type(types, id);
  if (btf_is_int(type) || btf_is_any_enum(type)) return Kind::number_field;
  const bool is_link = btf_is_ptr(type) && btf_is_composite(resolved_type(types, type->type));
  return is_link ? Kind::pointer_field : Kind::other_field;
}

class Inquiry {
 public:
  Inquiry(const btf* own, const btf* kernel, const CoreQuestion& question)
      : own_(own), kernel_(kernel), question_(question) {
    root_ = own == nullptr ? nullptr : btf__type_by_id(own, question.type);
    if (root_ == nullptr) fail("a CO-RE relocation names no type");
    name_ = btf__name_by_offset(own, root_->name_off);
    for (const llvm::StringRef text : llvm::split(question.access, ':')) {
      if (!llvm::to_integer(text, indexes_.emplace_back(), 10)) fail_damaged();
    }
    if (indexes_.empty()) fail_damaged();
  }

  BpfImport about_field() {
    Field field{question_.type};
    std::vector<Step> steps;
    for (const uint32_t index : std::span(indexes_).subspan(1)) {
      const btf_type* type = resolved_type(own_, field.type);
      if (btf_is_array(type)) {
        field = element_at(own_, type, field, index);
        steps.push_back({"", index});
        name_ += fmt::format("[{}]", index);
        continue;
      }
      if (!btf_is_composite(type) || index >= btf_vlen(type)) fail_damaged();
      field = member_at(type, field, index);
      const std::string_view member = btf__name_by_offset(own_, btf_members(type)[index].name_off);
      if (member.empty()) continue;
      steps.push_back({member});
      name_ += fmt::format(".{}", member);
    }
    // Another offset for a field changes no path.
    if (question_.kind == BPF_CORE_FIELD_BYTE_OFFSET)
      return {kind_of_load(own_, field.type), name_};

    const bool exists = question_.kind == BPF_CORE_FIELD_EXISTS;
    BpfImport import = ask(exists, [&](uint32_t id) -> std::optional<uint64_t> {
      const std::optional<Field> found = find_field(kernel_, id, steps);
      if (!found || sort_of(kernel_, found->type) != sort_of(own_, field.type)) return std::nullopt;
      return measure_field(kernel_, *found, question_.kind);
    });
    // The layout of one number only chooses among ways to load it, so the object's will do.
    if (!exists && !import.answer && kind_of_load(own_, field.type) != Kind::other_field)
      import.answer = measure_field(own_, field, question_.kind);
    return import;
  }

  BpfImport about_enumerator() {
    const btf_type* type = resolved_type(own_, question_.type);
    if (!btf_is_any_enum(type) || indexes_[0] >= btf_vlen(type)) fail_damaged();
    name_ = enumerator(own_, type, indexes_[0]).first;
    const bool exists = question_.kind == BPF_CORE_ENUMVAL_EXISTS;
    return ask(exists, [&](uint32_t id) -> std::optional<uint64_t> {
      const btf_type* other = resolved_type(kernel_, id);
      for (uint32_t i = 0; btf_is_any_enum(other) && i < btf_vlen(other); ++i) {
        const auto [name, value] = enumerator(kernel_, other, i);
        if (name == name_) return exists ? 1 : value;
      }
      return std::nullopt;
    });
  }

  BpfImport about_type() const {
    switch (question_.kind) {
      case BPF_CORE_TYPE_ID_LOCAL: return {Kind::number, name_, question_.type};
      case BPF_CORE_TYPE_ID_TARGET:
        return {Kind::type_id, name_, ask(false, std::identity()).answer};
      case BPF_CORE_TYPE_EXISTS: return ask(true, [](uint32_t) { return 1; });
      case BPF_CORE_TYPE_SIZE: return ask(false, [&](uint32_t id) { return size_of(kernel_, id); });
      case BPF_CORE_TYPE_MATCHES: return {Kind::whether, "a match for " + name_};
      default: fail_damaged();
    }
  }

 private:
  [[noreturn]] void fail_damaged() const { fail("a CO-RE relocation of {} is damaged", name_); }

  static std::pair<std::string_view, uint64_t> enumerator(const btf* types, const btf_type* type,
                                                          uint32_t index) {
    if (btf_is_enum64(type)) {
      const auto* entry = btf_enum64(type) + index;
      return {essential_name(types, entry->name_off), btf_enum64_value(entry)};
    }
    return {essential_name(types, btf_enum(type)[index].name_off), btf_enum(type)[index].val};
  }

  // `answer_for` gives nothing for a namesake that lacks what is asked about.
  BpfImport ask(bool is_yes_or_no, auto answer_for) const {
    BpfImport import{is_yes_or_no ? Kind::whether : Kind::number, name_};
    for (const uint32_t id : namesakes(kernel_, own_, root_)) {
      import.answer = answer_for(id);
      if (import.answer) break;
      if (is_yes_or_no) import.answer = 0;
    }
    return import;
  }

  const btf* own_;
  const btf* kernel_;
  CoreQuestion question_;
  const btf_type* root_;
  std::string name_;
  std::vector<uint32_t> indexes_;
};

bool has(const btf* types, const std::string& name, uint32_t kind) {
  return types != nullptr && btf__find_by_name_kind(types, name.c_str(), kind) > 0;
}

// The type of a variable that the object declares in a section.
std::optional<uint32_t> declared_in(const btf* own, const char* section, std::string_view name) {
  if (!has(own, section, BTF_KIND_DATASEC)) return std::nullopt;
  const btf_type* list =
      btf__type_by_id(own, btf__find_by_name_kind(own, section, BTF_KIND_DATASEC));
  for (const btf_var_secinfo& entry : std::span(btf_var_secinfos(list), btf_vlen(list))) {
    const btf_type* variable = btf__type_by_id(own, entry.type);
    if (btf__name_by_offset(own, variable->name_off) == name) return variable->type;
  }
  return std::nullopt;
}

}  // namespace

BpfImport import_answer(const btf* own, const btf* kernel, const CoreQuestion& question) {
  Inquiry inquiry(own, kernel, question);
  if (question.kind <= BPF_CORE_FIELD_RSHIFT_U64) return inquiry.about_field();
  const bool of_enum =
      question.kind == BPF_CORE_ENUMVAL_EXISTS || question.kind == BPF_CORE_ENUMVAL_VALUE;
  return of_enum ? inquiry.about_enumerator() : inquiry.about_type();
}

BpfImport import_symbol(const btf* own, const btf* kernel, const std::string& name, bool is_weak) {
  if (const std::optional<uint32_t> id = declared_in(own, ".kconfig", name)) {
    const btf_type* type = resolved_type(own, *id);
    const bool is_flag = btf_is_int(type) && btf_int_encoding(type) == BTF_INT_BOOL;
    return {is_flag ? Kind::flag : Kind::setting, name};
  }
  BpfImport import{Kind::symbol, name};
  if (!is_weak || has(kernel, name, BTF_KIND_FUNC) || has(kernel, name, BTF_KIND_VAR))
    import.answer = 1;
  return import;
}

BpfImport import_function(const btf* own, const std::string& name) {
  const btf_type* prototype = find_prototype(own, name);
  if (prototype == nullptr) fail("it calls {}, and does not describe it in .BTF", name);
  BpfImport import{Kind::function, name};
  import.arguments = describe_arguments(own, prototype);
  const btf_type* result = resolved_type(own, prototype->type);
  if (btf_is_ptr(result)) {
    const bool is_object = btf_is_composite(resolved_type(own, result->type));
    import.result = is_object ? BpfImport::Result::object : BpfImport::Result::memory;
  }
  return import;
}

}  // namespace unspool
