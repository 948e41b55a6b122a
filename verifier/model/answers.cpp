#include "verifier/model/answers.h"

#include <algorithm>

namespace unspool::model {

std::optional<uint64_t> Answers::to(const BpfImport& question) {
  using enum BpfImport::Kind;
  if (question.answer) return question.answer;
  if (question.name == "LINUX_KERNEL_VERSION") return kernel_.version_code;
  if (question.name == "LINUX_HAS_BPF_COOKIE") return 1;
  // Programs test for these to choose between an iterator and an older kind of loop.
  if (question.name.starts_with("bpf_iter_num_")) return kernel_.has_open_loops ? 1 : 0;
  if (question.kind != whether && question.kind != flag && question.kind != symbol) return {};
  return suppose(question.name) ? 1 : 0;
}

bool Answers::suppose(const std::string& name) {
  const auto known = std::ranges::find(supposed_, name, &std::pair<std::string, bool>::first);
  return known != supposed_.end() ? known->second : supposed_.emplace_back(name, true).second;
}

bool Answers::try_others() {
  constexpr uint32_t kMostCombinations = 256;
  while (!supposed_.empty() && !supposed_.back().second) supposed_.pop_back();
  if (supposed_.empty()) return false;
  if (++combinations_ > kMostCombinations)
    fail("it asks too many questions about the kernel; give its types with --btf");
  supposed_.back().second = false;
  return true;
}

std::string Answers::suppositions() const {
  std::string text;
  for (const auto& [name, present] : supposed_)
    text += fmt::format("{}{} {}", text.empty() ? "" : " and ", present ? "with" : "without", name);
  return text;
}

}  // namespace unspool::model
