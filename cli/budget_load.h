// The part of `budget` that is about loading a program, ours or someone else's.
#pragma once

#include "base/json.h"
#include "cli/inputs.h"
#include "verifier/model/load.h"
#include "loader/kernel_object.h"

namespace unspool::cli {

// What the model says, and the gates that the user set, taken together.
struct Judgement {
  Exit exit = Exit::ok;
  std::optional<bool> fits = true;
  std::vector<std::string> reasons{};

  void refuse(std::string reason);
  void write(Json& json) const;
  std::string text(std::string_view subject) const;
};

Judgement judge(const LoadEstimate& load);

void write_rounded(Json& json, const char* key, double value);
void write_load(Json& json, const Kernel& kernel, const LoadEstimate& load);
void write_measured(Json& json, const LoadReport& report, std::optional<double> ns_per_frame);

// One line of a text report.
std::string labelled(std::string_view label, std::string_view text);
std::string describe_load(const Kernel& kernel, const LoadEstimate& load);
std::string describe_measured(const LoadReport& report, std::optional<double> ns_per_frame);

struct ProgramRequest {
  const Kernel& kernel;
  const BpfObject* old;  // to compare with, or null
  bool measure;
  bool json;
};

Outcome budget_programs(const File& file, const ProgramRequest& request);

}  // namespace unspool::cli
