#include "report/stacks/listing.h"

#include <fmt/compile.h>

#include "base/json.h"
#include "base/text.h"
#include "report/stacks/labels.h"

namespace unspool {
namespace {

using Lines = std::vector<std::string>;

constexpr uint64_t kNanosecondsInSecond = 1'000'000'000;

// A run of the same frame that is longer than this is shown once, with its count.
constexpr size_t kLongestListedRun = 8;

// For formats whose text is short whatever the input.
template <class... Args>
void append(std::string& out, const auto& format, const Args&... args) {
  std::array<char, 160> buffer;
  out.append(buffer.data(), fmt::format_to(buffer.data(), format, args...));
}

std::string quoted(std::string_view text) {
  if (text.empty()) return "null";
  std::string result;
  llvm::raw_string_ostream(result) << json_text(text);
  return result;
}

std::string quoted(std::optional<uint64_t> address) {
  return address ? fmt::format("\"{:#x}\"", *address) : "null";
}

void add_field(std::string& out, std::string_view key, std::string_view text) {
  if (!text.empty()) out += fmt::format(R"("{}":{},)", key, quoted(text));
}

std::string position_as_json(const SourcePosition& position, std::string_view prefix = "") {
  if (position.file.empty()) return "";
  return fmt::format(R"(,"{0}file":{1},"{0}line":{2})", prefix, quoted(position.file),
                     position.line);
}

Lines place_as_json(const Frame& frame) {
  const Place& place = frame.known_place();
  std::string text =
      fmt::format(R"("module":{},"address":{},"function":{}{})", quoted(place.module),
                  quoted(place.address), quoted(frame.function()), position_as_json(place.source));
  for (const InlinedCall& call : place.inlined) {
    text += &call == place.inlined.data() ? R"(,"inlined":[)" : ",";
    text += fmt::format(R"({{"function":{}{}{}}})", quoted(call.function),
                        position_as_json(call.inside), position_as_json(call.call, "call_"));
  }
  if (!place.inlined.empty()) text += ']';
  return {text};
}

std::string position_as_text(const SourcePosition& position) {
  return position.file.empty() ? ""
                               : fmt::format(" at {}:{}", printable(position.file), position.line);
}

// A line for each inlined call, and then the frame's own.
Lines place_as_text(const Frame& frame) {
  const Place& place = frame.known_place();
  Lines lines;
  for (const InlinedCall& call : place.inlined)
    lines.push_back(label_of(call) + position_as_text(call.inside));
  std::string text = frame.function().empty() ? "?" : printable(frame.function());
  if (!place.module.empty()) {
    const bool has_offset = place.address && place.address != frame.pc;
    text += fmt::format(" ({}{})", printable(file_name(place.module)),
                        has_offset ? "+" + hex(*place.address) : "");
  }
  lines.push_back(text + position_as_text(place.own_source()));
  return lines;
}

Lines place_as_perf_script(const Frame& frame) {
  const Place& place = frame.known_place();
  const uint64_t address = place.address.value_or(frame.pc.value_or(0));
  const uint64_t offset = address - place.function_start.value_or(address);
  const auto line = [&](const std::string& name, std::string_view module) {
    return fmt::format("\t{:16x} {}+{:#x} ({})\n", address, name, offset, module);
  };
  std::string text;
  for (const InlinedCall& call : place.inlined) text += line(label_of(call), "inlined");
  return {text +
          line(label_of(frame), place.module.empty() ? "[unknown]" : printable(place.module))};
}

std::string heading_of(const Stack& stack) {
  const auto with_name = [](uint32_t id, std::string_view name) {
    return name.empty() ? std::to_string(id) : fmt::format("{} ({})", id, printable(name));
  };
  std::string text = fmt::format(
      "process {}, thread {}", with_name(stack.pid, stack.process_name),
      with_name(stack.tid, stack.thread_name == stack.process_name ? "" : stack.thread_name));
  if (stack.time != 0) {
    text += fmt::format(", at {}.{:09}", stack.time / kNanosecondsInSecond,
                        stack.time % kNanosecondsInSecond);
  }
  if (stack.arch != nullptr) text += fmt::format(", {}", stack.arch->name);
  if (stack.event != nullptr)
    text += fmt::format(", {} {}", stack.period, printable(stack.event->name));
  if (!stack.signal.empty()) text += fmt::format(", took {}", stack.signal);
  if (stack.fault_address) text += fmt::format(" at address {:#x}", *stack.fault_address);
  return text + '\n';
}

}  // namespace

const Lines& StackListing::described(const Frame& frame, Lines (*describe)(const Frame&)) {
  if (!is_labelled_by_place(frame)) return latest_ = describe(frame);
  Lines& known = described_[frame.place];
  if (known.empty()) known = describe(frame);
  return known;
}

void StackListing::add_text_frame(const Frame& frame, std::string_view number, std::string& out) {
  const Lines& lines = described(frame, place_as_text);
  for (const std::string& line : std::span(lines).first(lines.size() - 1)) {
    append(out, FMT_COMPILE("  {:<4} {:>18} "), "", "inlined");
    out += line;
    out += '\n';
  }
  if (frame.pc) {
    append(out, FMT_COMPILE("  {:<4} {:#18x} "), number, *frame.pc);
  } else {
    append(out, FMT_COMPILE("  {:<4} {:18} "), number, "");
  }
  out += lines.back();
  if (frame.kind != FrameKind::native) append(out, FMT_COMPILE(" [{}]"), name_of(frame.kind));
  if (frame.method == Method::repaired || frame.method == Method::frame_pointer)
    append(out, FMT_COMPILE(" [{}]"), name_of(frame.method));
  if (frame.managed_method) append(out, FMT_COMPILE(" method {:#x}"), *frame.managed_method);
  if (frame.bytecode_offset) append(out, FMT_COMPILE(", bytecode {}"), *frame.bytecode_offset);
  out += '\n';
}

void StackListing::add_text(const Stack& stack, std::string& out) {
  out += heading_of(stack);
  for (const Frame& frame : stack.kernel_frames) add_text_frame(frame, "k", out);
  for (auto frame = stack.frames.begin(); frame != stack.frames.end(); ++frame) {
    add_text_frame(*frame, fmt::format(FMT_COMPILE("#{}"), frame - stack.frames.begin()), out);
    const auto end = std::find_if(frame, stack.frames.end(), [&](const Frame& other) {
      return other.pc != frame->pc || other.kind != FrameKind::native;
    });
    if (std::cmp_less_equal(end - frame, kLongestListedRun)) continue;
    out += fmt::format("       and {} like it\n", counted(end - frame - 1, "more frame"));
    frame = end - 1;
  }
  append(out, FMT_COMPILE("  end: {}"), name_of(stack.end));
  if (stack.false_return)
    append(out, FMT_COMPILE(", with {:#x} for a return address"), *stack.false_return);
  out += "\n\n";
}

// A general JSON writer would take several times as long as the walk.
void StackListing::add_json(const Stack& stack, std::string& out) {
  append(out, FMT_COMPILE(R"({{"pid":{},"tid":{},"time":{},"arch":{},"end":"{}",)"), stack.pid,
         stack.tid, stack.time,
         quoted(stack.arch != nullptr ? stack.arch->name : std::string_view()), name_of(stack.end));
  add_field(out, "process_name", stack.process_name);
  add_field(out, "thread_name", stack.thread_name);
  if (stack.event != nullptr) {
    add_field(out, "event", stack.event->name);
    append(out, FMT_COMPILE(R"("period":{},)"), stack.period);
  }
  add_field(out, "signal", stack.signal);
  if (stack.fault_address) add_field(out, "fault_address", hex(*stack.fault_address));
  if (stack.false_return) add_field(out, "false_return_address", hex(*stack.false_return));

  const auto open_frame = [&](const Frame& frame, bool is_first) {
    if (!is_first) out += ',';
    if (frame.pc) {
      append(out, FMT_COMPILE(R"({{"pc":"{:#x}",)"), *frame.pc);
    } else {
      out += R"({"pc":null,)";
    }
    out += described(frame, place_as_json)[0];
  };
  if (!stack.kernel_frames.empty()) {
    out += R"("kernel_frames":[)";
    for (const Frame& frame : stack.kernel_frames) {
      open_frame(frame, &frame == stack.kernel_frames.data());
      out += '}';
    }
    out += "],";
  }
  out += R"("frames":[)";
  for (const Frame& frame : stack.frames) {
    open_frame(frame, &frame == stack.frames.data());
    append(out, FMT_COMPILE(R"(,"kind":"{}","method":"{}")"), name_of(frame.kind),
           name_of(frame.method));
    if (frame.managed_method)
      append(out, FMT_COMPILE(R"(,"managed_method":"{:#x}")"), *frame.managed_method);
    if (frame.bytecode_offset)
      append(out, FMT_COMPILE(R"(,"bytecode_offset":{})"), *frame.bytecode_offset);
    out += '}';
  }
  out += "]}\n";
}

// As `perf script -F +pid` does. Its readers need a name and an event on every sample.
void StackListing::add_perf_script(const Stack& stack, std::string& out) {
  const std::string_view name = stack.thread_name.empty() ? stack.process_name : stack.thread_name;
  out += fmt::format("{} {}/{} {}.{:06}: {:10} {}: \n",
                     name.empty() ? fmt::format(":{}", stack.tid) : printable(name), stack.pid,
                     stack.tid, stack.time / kNanosecondsInSecond,
                     stack.time % kNanosecondsInSecond / 1000, stack.period,
                     stack.event != nullptr ? printable(stack.event->name) : "threads");
  for (const std::span<const Frame> frames : {stack.kernel_frames, std::span(stack.frames)}) {
    for (const Frame& frame : frames) out += described(frame, place_as_perf_script)[0];
  }
  out += '\n';
}

}  // namespace unspool
