#include "report/stacks/listing.h"

#include <fmt/compile.h>

#include "base/json.h"
#include "base/text.h"

namespace unspool {
namespace {

// A run of the same frame that is longer than this is shown once, with its count.
constexpr size_t kLongestListedRun = 8;

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string quoted(std::string_view text) {
  if (text.empty()) return "null";
  std::string result;
  llvm::raw_string_ostream(result) << json_text(text);
  return result;
}

std::string quoted(std::optional<uint64_t> address) {
  return address ? fmt::format("\"{:#x}\"", *address) : "null";
}

std::string place_as_json(const Frame& frame) {
  const Place& place = frame.known_place();
  return fmt::format(R"("module":{},"address":{},"function":{})", quoted(place.module),
                     quoted(place.address), quoted(frame.function()));
}

std::string place_as_text(const Frame& frame) {
  std::string text = frame.function().empty() ? "?" : printable(frame.function());
  if (frame.place == nullptr || frame.place->module.empty()) return text;
  const std::string offset = frame.place->address ? "+" + hex(*frame.place->address) : "";
  return fmt::format("{} ({}{})", text, printable(file_name(frame.place->module)), offset);
}

void add_place(const Frame& frame, std::string (*describe)(const Frame&),
               llvm::DenseMap<const Place*, std::string>& described, std::string& out) {
  if (!frame.managed_name.empty()) return void(out += describe(frame));
  std::string& known = described[frame.place];
  if (known.empty()) known = describe(frame);
  out += known;
}

template <class... Args>
void append(std::string& out, const auto& format, const Args&... args) {
  std::array<char, 160> buffer;
  out.append(buffer.data(), fmt::format_to(buffer.data(), format, args...));
}

}  // namespace

std::string label_of(const Frame& frame) {
  if (!frame.function().empty()) return printable(frame.function());
  if (frame.managed_method)
    return fmt::format("[{} {:#x}]", name_of(frame.kind), *frame.managed_method);
  if (frame.place == nullptr || frame.place->module.empty())
    return fmt::format("[{}]", frame.kind == FrameKind::native ? "unknown" : name_of(frame.kind));
  const std::string name = printable(file_name(frame.place->module));
  if (frame.place->function_start)
    return fmt::format("{}+{:#x}", name, *frame.place->function_start);
  return name.starts_with('[') ? name : fmt::format("[{}]", name);
}

void StackFormatter::add_text(const Stack& stack, std::string& out) {
  out += fmt::format("process {}, thread {}", stack.pid, stack.tid);
  if (stack.time != 0)
    out += fmt::format(", at {}.{:09}", stack.time / 1'000'000'000, stack.time % 1'000'000'000);
  if (stack.arch != nullptr) out += fmt::format(", {}", stack.arch->name);
  if (stack.event != nullptr)
    out += fmt::format(", {} {}", stack.period, printable(stack.event->name));
  out += '\n';
  for (auto frame = stack.frames.begin(); frame != stack.frames.end(); ++frame) {
    append(out, FMT_COMPILE("  #{:<3} "), frame - stack.frames.begin());
    frame->pc ? append(out, FMT_COMPILE("{:#14x} "), *frame->pc) : void(out.append(15, ' '));
    add_place(*frame, place_as_text, described_, out);
    if (frame->kind != FrameKind::native) append(out, FMT_COMPILE(" [{}]"), name_of(frame->kind));
    if (frame->method == Method::repaired || frame->method == Method::frame_pointer)
      append(out, FMT_COMPILE(" [{}]"), name_of(frame->method));
    if (frame->managed_method) append(out, FMT_COMPILE(" method {:#x}"), *frame->managed_method);
    if (frame->bytecode_offset) append(out, FMT_COMPILE(", bytecode {}"), *frame->bytecode_offset);
    out += '\n';

    const auto end = std::find_if(frame, stack.frames.end(), [&](const Frame& other) {
      return other.pc != frame->pc || other.kind != FrameKind::native;
    });
    if (std::cmp_less_equal(end - frame, kLongestListedRun)) continue;
    out += fmt::format("       and {} like it\n", counted(end - frame - 1, "more frame"));
    frame = end - 1;
  }
  append(out, FMT_COMPILE("  end: {}\n\n"), name_of(stack.end));
}

// A large recording has millions of frames, which is too many for a general JSON writer.
void StackFormatter::add_json(const Stack& stack, std::string& out) {
  append(out, FMT_COMPILE(R"({{"pid":{},"tid":{},"time":{},"arch":{},"end":"{}",)"),
         stack.pid, stack.tid, stack.time,
         quoted(stack.arch != nullptr ? stack.arch->name : std::string_view()), name_of(stack.end));
  if (!stack.process_name.empty()) out += R"("process_name":)" + quoted(stack.process_name) + ',';
  if (!stack.thread_name.empty()) out += R"("thread_name":)" + quoted(stack.thread_name) + ',';
  if (stack.event != nullptr)
    out += fmt::format(R"("event":{},"period":{},)", quoted(stack.event->name), stack.period);
  out += R"("frames":[)";
  for (const Frame& frame : stack.frames) {
    if (&frame != stack.frames.data()) out += ',';
    frame.pc ? append(out, FMT_COMPILE(R"({{"pc":"{:#x}",)"), *frame.pc)
             : void(out += R"({"pc":null,)");
    add_place(frame, place_as_json, described_, out);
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

}  // namespace unspool
