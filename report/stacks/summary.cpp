#include "report/stacks/summary.h"

#include "base/text.h"
#include "report/stacks/labels.h"

namespace unspool {
namespace {

constexpr size_t kMostCulprits = 8;

// The most that perf can ask for.
constexpr uint32_t kLargestCopy = 65528;

bool is_fault_of_function(const Stack& stack) {
  return stack.end != UWT_ROOT && stack.end != UWT_NO_USER_STATE && !stack.frames.empty() &&
         (stack.shortfall == Shortfall::unknown || stack.shortfall == Shortfall::overwritten ||
          stack.shortfall == Shortfall::other_stack);
}

}  // namespace

// For ends that are not the fault of the function in which they happen.
std::string StackSummary::advice_for(uwt_status end, Shortfall shortfall,
                                     const SamplingReport& report) const {
  switch (shortfall) {
    case Shortfall::copy_full:
      if (report.copied >= kLargestCopy)
        return "the stack is deeper than perf can copy; use `unspool record`, which walks it in "
               "place";
      return fmt::format(
          "the stack is deeper than the {} bytes copied; record with `--call-graph dwarf,{}`, or "
          "with `unspool record`",
          report.copied, kLargestCopy);
    case Shortfall::copy_short:
      return "the kernel copied only part of the stack, as it does during a page fault; a larger "
             "copy would not help";
    case Shortfall::other_stack:
      if (origin_ == Origin::live) return "the caller is on another stack, which was not found";
      return "the caller is on another stack, as at a switch of goroutines or fibers, and a "
             "sample copies only one";
    case Shortfall::just_returned:
      return "a precise sample of a return has lost its caller; record without :p to avoid that";
    case Shortfall::chain_ended:
      return "the recorded chain ends where code keeps no frame pointer, and may skip callers; "
             "record with `--call-graph dwarf` for whole stacks";
    case Shortfall::no_chain:
      return "the event has no call graph; record with `--call-graph dwarf`";
    case Shortfall::overwritten:
    case Shortfall::unknown: break;
  }
  if (end == UWT_DEPTH_LIMIT && origin_ == Origin::live)
    return "the stack has over 1,024 frames, and the rest is more than the 512 KiB that are copied";
  if (end == UWT_DEPTH_LIMIT) return "look for runaway recursion";
  if (end == UWT_NO_USER_STATE && origin_ == Origin::live)
    return "the thread had no user stack, as in the middle of exec or exit";
  if (end == UWT_NO_USER_STATE)
    return "the thread had no user stack, as in the kernel's own threads";
  if (end != UWT_STACK_TRUNCATED) return "";
  if (origin_ == Origin::core)
    return "the core lacks that memory; check `ulimit -c` and coredump_filter";
  if (origin_ == Origin::live)
    return "the stack was too deep to copy or was swapped out, or the kernel had an outdated rule";
  return "the stack could not be read, as when a process exits or a page is swapped out";
}

// For the function in which the stack ends.
std::string StackSummary::advice_at(const Stack& stack) const {
  const Frame& frame = stack.frames.back();
  const Place& place = frame.known_place();
  const std::string module = printable(place.module);
  if (stack.end == UWT_STACK_TRUNCATED || stack.end == UWT_DEPTH_LIMIT) return "";
  if (stack.shortfall == Shortfall::overwritten) {
    return "its rows are proved right, so its return address or a saved register was overwritten; "
           "look for a buffer overflow";
  }
  if (frame.method == Method::runtime) return "its frame does not fit the runtime's layout";
  if (frame.place == nullptr) return "no code was known to be mapped there";
  if (module.empty() && origin_ == Origin::live)
    return "it is generated code without a frame pointer; for Java, pass -XX:+PreserveFramePointer";
  if (module.empty()) return "it is generated code; describe its frames to `unwind --runtime`";
  if (!place.address && origin_ == Origin::live) return "its file could not be read";
  if (!place.address) return "its file is missing or was refused; pass --sysroot or --exe";
  if (stack.end == UWT_NO_MODULE && !stack.false_return && origin_ != Origin::live)
    return "it was sampled just after it was mapped";
  if (frame.method == Method::frame_pointer || stack.end == UWT_NO_RULE) {
    return repairs_ ? "it has no rows; build it with -fasynchronous-unwind-tables, or add CFI"
                    : "it has no rows; try without --no-repair";
  }
  if (stack.end == UWT_UNSUPPORTED_RULE)
    return fmt::format("a table cannot hold its row; see `unspool lookup {} {:#x}`", module,
                       *place.address);
  if (stack.end == UWT_REGISTER_UNKNOWN)
    return "its row needs a register that was not recorded, or that a callee did not save";
  return fmt::format("the stack was overwritten, or its row is wrong; {}`unspool check {}`",
                     repairs_ ? "run " : "try without --no-repair, or run ", module);
}

StackSummary::Culprit StackSummary::blame(const Stack& stack) const {
  const Frame& frame = stack.frames.back();
  std::string function = fmt::format("{:.100}", label_of(frame));
  if (!frame.known_place().module.empty() && !frame.function().empty())
    function += " in " + printable(frame.place->module);
  return {stack.end, function, advice_at(stack)};
}

void StackSummary::add(const Stack& stack) {
  ++count_;
  if (stack.end == UWT_ROOT) ++roots_;
  const bool is_of_end = stack.shortfall != Shortfall::overwritten;
  ++ends_[{stack.end, is_of_end ? stack.shortfall : Shortfall::unknown}];
  const auto uses = [&](Method method) {
    return std::ranges::find(stack.frames, method, &Frame::method) != stack.frames.end() ? 1 : 0;
  };
  with_repairs_ += uses(Method::repaired);
  with_frame_pointers_ += uses(Method::frame_pointer);
  if (is_fault_of_function(stack)) ++culprits_[blame(stack)];
}

std::string StackSummary::text(const SamplingReport& report) const {
  // Rounded down, so that 100% means all.
  const auto share = [&](uint64_t part) {
    const uint64_t thousandths = part * 1000 / std::max<uint64_t>(count_, 1);
    return thousandths / 10.0;
  };
  std::string text =
      fmt::format("{}: {:.1f}% reached the root",
                  counted(count_, origin_ == Origin::core ? "thread" : "sample"), share(roots_));
  if (with_repairs_ > 0) text += fmt::format(", {} through repaired rows", with_repairs_);
  if (with_frame_pointers_ > 0) text += fmt::format(", {} by frame pointers", with_frame_pointers_);
  if (report.lost > 0 || origin_ == Origin::live) text += fmt::format("; {} lost", report.lost);
  if (report.lost > 0) text += ", so lower the rate with -F";
  text += '\n';
  for (const auto& [cause, count] : ends_) {
    const auto [end, shortfall] = cause;
    if (end == UWT_ROOT) continue;
    const std::string advice = advice_for(end, shortfall, report);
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
  std::string text =
      fmt::format("The profile is of {}. Choose another with --event:", report.event);
  for (const auto& [name, count] : report.other_events)
    text += fmt::format(" {} ({})", name, counted(count, "sample"));
  return printable(text) + '\n';
}

}  // namespace unspool
