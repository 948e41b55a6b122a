// Checking an output before it replaces anything, with the readers that every command uses. They
// share no code with the encoder. Each function throws if the output is not what was meant.
#pragma once

#include "patcher/plan.h"

namespace unspool {

// Where an address of the input is in the output, if it is anywhere.
using Translate = FunctionRef<std::optional<Address>(Address)>;

// That every FDE is there, with its personality routine, its LSDA and the right rows.
void read_back_cfi(const Plan& plan, const SectionPlan& section, const RowSource* output,
                   Translate translate);
void read_back_cfi(const Plan& plan, const SectionPlan& section, const RowSource* output);

// That .eh_frame_hdr leads to each FDE.
void read_back_index(const Binary& output);

// That all which is loaded, but for unwind tables, is what it was and where it was.
void read_back_image(const Binary& input, const Binary& output);

// That each row of .sframe says what .eh_frame does.
void read_back_sframe(const Binary& output);

}  // namespace unspool
