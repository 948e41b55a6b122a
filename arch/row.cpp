#include "arch/row.h"

namespace unspool {

std::string_view name_of(Source source) {
  switch (source) {
    case Source::repaired: return "repaired";
    case Source::eh_frame: return "eh_frame";
    case Source::debug_frame: return "debug_frame";
    case Source::gopclntab: return "gopclntab";
    case Source::exidx: return "exidx";
    case Source::sframe: return "sframe";
  }
  return "unknown";
}

std::string_view name_of(Unsupported reason) {
  switch (reason) {
    case Unsupported::expression: return "expression";
    case Unsupported::offset_too_large: return "offset-too-large";
    case Unsupported::scalable_frame: return "scalable-frame";
    case Unsupported::register_not_general: return "register-not-general";
    case Unsupported::no_cfa_rule: return "no-cfa-rule";
    case Unsupported::no_return_address_rule: return "no-return-address-rule";
    case Unsupported::corrupt_entry: return "corrupt-entry";
    case Unsupported::too_many_opcodes: return "too-many-opcodes";
  }
  return "unknown";
}

}  // namespace unspool
