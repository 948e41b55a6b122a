#pragma once

#include "formats/object/linked_objects.h"
#include "report/check/checked_file.h"

namespace unspool {

// Turns every address of a finding into an offset in its section, as `objdump -d` prints them.
void restate_in_section(const LinkedObjects& objects, ReportedFault& reported,
                        Explanation& explanation);

}  // namespace unspool
