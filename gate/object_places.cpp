#include "gate/object_places.h"

namespace unspool {

void restate_in_section(const LinkedObjects& objects, ReportedFault& reported,
                        Explanation& explanation) {
  Fault& fault = reported.fault;
  const Address address = fault.first.range.begin;
  const std::optional<LinkedObjects::Place> place = objects.place_of(address);
  if (!place) return;
  reported.section = objects.section_at(*place).name;
  const Address base = address - place->offset;
  const auto shift = [&](Address& each) { each -= std::min(each, base); };
  const auto shift_range = [&](Range& each) {
    shift(each.begin);
    shift(each.end);
  };
  shift_range(fault.function);
  shift_range(fault.first.range);
  for (Finding& other : fault.others) shift_range(other.range);
  shift(reported.function_address);

  for (ListedText& line : explanation.listing) {
    shift(line.address);
    line.text = objects.with_own_addresses(line.text, address);
  }
  for (std::string* text : {&explanation.reason, &explanation.fix})
    *text = objects.with_own_addresses(*text, address);
}

}  // namespace unspool
