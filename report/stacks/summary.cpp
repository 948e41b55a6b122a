#include "report/stacks/summary.h"

#include "base/text.h"
#include "report/stacks/listing.h"

namespace unspool {
namespace {

constexpr size_t kMostCulprits = 8;

}  // namespace

// For ends that are not the fault of the function in which they happen.
std::string StackSummary::advice_for(uwt_status end) const {
  if (end == UWT_DEPTH_LIMIT) return "look for runaway recursion";
  if (end == UWT_NO_USER_STATE)
    return "the thread had no user stack, or its event did not copy one";
  if (end == UWT_NO_MODULE && origin_ == Origin::live)
    return "JIT code, or a process or library that had only just begun";
  if (end != UWT_STACK_TRUNCATED) return "";
  switch (origin_) {
    case Origin::recording:
      return "the copy lacks that part of the stack; record with `--call-graph dwarf,65528`, or "
             "with `unspool record`";
    case Origin::core: return "the core lacks that memory; check `ulimit -c` and coredump_filter";
    case Origin::live: break;
  }
  return "the stack could not be read, as when a process exits or a page is swapped out";
}

StackSummary::Culprit StackSummary::blame(const Stack& stack) const {
  // A return address that leads nowhere is the fault of the frame before.
  const bool is_lost = stack.frames.back().place == nullptr && stack.frames.size() > 1;
  const Frame& frame = stack.frames.end()[is_lost ? -2 : -1];
  const Place& place = frame.known_place();
  const std::string module = printable(place.module);
  const auto advice = [&]() -> std::string {
    if (stack.end == UWT_STACK_TRUNCATED || stack.end == UWT_DEPTH_LIMIT) return "";
    if (frame.method == Method::runtime) return "its frame does not fit the runtime's layout";
    if (frame.place == nullptr) return "no code was known to be mapped there yet";
    if (module.empty()) return "it is generated code; describe its frames to `unwind --runtime`";
    if (!place.address && origin_ == Origin::live) return "its file could not be read";
    if (!place.address) return "its file is missing or was refused; pass --sysroot or --exe";
    if (stack.end == UWT_NO_MODULE && !is_lost) return "it was sampled just after it was mapped";
    if (frame.method == Method::frame_pointer || stack.end == UWT_NO_RULE) {
      return repairs_ ? "it has no rows; build it with -fasynchronous-unwind-tables, or add CFI"
                      : "it has no rows; try without --no-repair";
    }
    if (stack.end == UWT_UNSUPPORTED_RULE)
      return fmt::format("a table cannot hold its row; see `unspool lookup {} {:#x}`", module,
                         *place.address);
    if (stack.end == UWT_REGISTER_UNKNOWN)
      return "its row needs a register that was not recorded, or that a callee did not save";
    return fmt::format("its row or the stack is wrong; {}`unspool check {}`",
                       repairs_ ? "run " : "try without --no-repair, or run ", module);
  };
  const bool shows_module = !module.empty() && !frame.function().empty();
  return {stack.end,
          fmt::format("{:.100}{}{}", label_of(frame), shows_module ? " in " : "",
                      shows_module ? module : ""),
          advice()};
}

void StackSummary::add(const Stack& stack) {
  ++count_;
  ++ends_[stack.end];
  const auto uses = [&](Method method) {
    return std::ranges::find(stack.frames, method, &Frame::method) != stack.frames.end() ? 1 : 0;
  };
  with_repairs_ += uses(Method::repaired);
  with_frame_pointers_ += uses(Method::frame_pointer);
  if (stack.end != UWT_ROOT && stack.end != UWT_NO_USER_STATE && !stack.frames.empty())
    ++culprits_[blame(stack)];
}

std::string StackSummary::text(const SamplingReport& report) const {
  // Rounded down, so that 100% means all.
  const auto share = [&](uint64_t part) {
    const uint64_t thousandths = part * 1000 / std::max<uint64_t>(count_, 1);
    return thousandths / 10.0;
  };
  const auto roots = ends_.find(UWT_ROOT);
  std::string text = fmt::format("{}: {:.1f}% reached the root",
                                 counted(count_, origin_ == Origin::core ? "thread" : "sample"),
                                 share(roots == ends_.end() ? 0 : roots->second));
  if (with_repairs_ > 0) text += fmt::format(", {} through repaired rows", with_repairs_);
  if (with_frame_pointers_ > 0) text += fmt::format(", {} by frame pointers", with_frame_pointers_);
  if (report.lost > 0 || origin_ == Origin::live) text += fmt::format("; {} lost", report.lost);
  if (report.lost > 0) text += ", so lower the rate with -F";
  text += '\n';
  for (const auto& [end, count] : ends_) {
    if (end == UWT_ROOT) continue;
    const std::string advice = advice_for(end);
    text += fmt::format("  {:5.1f}% {} ({}){}{}\n", share(count), name_of(end), count,
                        advice.empty() ? "" : ": ", advice);
  }

  std::vector<std::pair<Culprit, uint64_t>> worst(culprits_.begin(), culprits_.end());
  std::ranges::stable_sort(worst, std::greater(), [](const auto& each) {
    return std::pair(!each.first.advice.empty(), each.second);
  });
  if (!worst.empty()) text += "Where the most stacks end early:\n";
  for (const auto& [culprit, count] : worst | std::views::take(kMostCulprits)) {
    text += fmt::format("  {:6} {}: {}\n", count, name_of(culprit.end), culprit.function);
    if (!culprit.advice.empty()) text += fmt::format("         {}\n", culprit.advice);
  }
  return text;
}

std::string describe_events(const SamplingReport& report) {
  if (report.other_events.empty()) return "";
  std::string text = fmt::format("The profile is of {}. Choose another with --event:", report.event);
  for (const auto& [name, count] : report.other_events)
    text += fmt::format(" {} ({})", name, counted(count, "sample"));
  return printable(text) + '\n';
}

}  // namespace unspool
