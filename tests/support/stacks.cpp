#include "tests/support/stacks.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"

namespace unspool::test {
namespace {

void read_source(const llvm::json::Object& object, SeenFrame& frame) {
  const auto add = [&](const llvm::json::Object& holder, const char* file, const char* line) {
    const bool is_known = holder.get(file) != nullptr;
    frame.source.push_back(
        is_known ? fmt::format("{}:{}", text_at(holder, file), number_at(holder, line)) : "");
  };
  add(object, "file", "line");
  if (object.get("inlined") == nullptr) return;
  for (const llvm::json::Object& call : objects_at(object, "inlined")) {
    frame.inlined.push_back(call.getString("function").value_or("").str());
    add(call, "call_file", "call_line");
  }
}

}  // namespace

std::string SeenStack::chain_in(std::string_view program) const {
  std::vector<std::string> names;
  for (const SeenFrame& frame : frames) {
    if (frame.kind == "signal") {
      names.emplace_back("<signal>");
    } else if (frame.module == program || frame.module.ends_with(fmt::format("/{}", program))) {
      names.push_back(frame.function);
    }
  }
  return llvm::join(names, " ");
}

size_t Unwound::count_at_root() const {
  return std::ranges::count(stacks, "root", &SeenStack::end);
}

Unwound stacks_from(const std::string& command) {
  const Ran ran = run("unset DEBUGINFOD_URLS; " + command);
  if (ran.exit != 0) fail("`{}` exited with {}: {}", command, ran.exit, ran.err);
  const auto text = [](const llvm::json::Object& object, const char* key) {
    return object.getString(key).value_or("").str();
  };
  Unwound result{{}, ran.err};
  for (const llvm::StringRef line : llvm::split(ran.out, '\n')) {
    if (line.empty()) continue;
    llvm::json::Value value = llvm::cantFail(llvm::json::parse(line));
    const llvm::json::Object& object = *value.getAsObject();
    SeenStack stack{object.getInteger("pid").value(),
                    object.getInteger("tid").value(),
                    object.getInteger("time").value(),
                    text(object, "arch"),
                    text_at(object, "end"),
                    {},
                    object};
    for (const llvm::json::Value& each : *object.getArray("frames")) {
      const llvm::json::Object& frame = *each.getAsObject();
      stack.frames.push_back(
          {text(frame, "function"), text(frame, "module"), text_at(frame, "kind"),
           text_at(frame, "method"), parse_hex(text(frame, "address")),
           parse_hex(text(frame, "managed_method")), frame.getInteger("bytecode_offset")});
      read_source(frame, stack.frames.back());
    }
    result.stacks.push_back(std::move(stack));
  }
  return result;
}

std::string sysroot_of(const Target& target) {
  return target.name == "x86_64" ? "/" : target.libraries + "..";
}

void build(const Target& target, const std::string& sources, const std::string& flags) {
  std::string paths;
  for (const llvm::StringRef name : llvm::split(sources, ' '))
    paths += source_path("corpus/stacks/" + name.str()) + " ";
  const std::string loader =
      target.name != "i386" || flags.contains("-static")
          ? ""
          : fmt::format("-Wl,--dynamic-linker={0}ld-linux.so.2,-rpath={0}", target.libraries);
  must_run(fmt::format("{}gcc -O2 -fno-optimize-sibling-calls -fomit-frame-pointer {} {} {}",
                       target.gnu, paths, loader, flags));
}

void crash_under_qemu(const Target& target, const std::string& command) {
  must_run(fmt::format("ulimit -c unlimited; {} -s 1048576 -L {} {}; mv qemu_*.core core",
                       target.qemu, sysroot_of(target), command));
}

void crash_under_gdb(const std::string& command) {
  must_run("gdb -nx -batch -ex 'handle SIGUSR1 nostop pass' -ex run -ex 'gcore core' --args " +
           command);
}

void WithPerf::SetUp() {
  perf_event_attr clock{};
  clock.type = PERF_TYPE_SOFTWARE;
  clock.size = sizeof clock;
  clock.exclude_kernel = 1;
  const int event = syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0);
  if (event < 0 && (errno == EACCES || errno == EPERM))
    GTEST_SKIP() << "perf events need CAP_PERFMON here";
  close(event);
  if (access("/sys/devices/system/cpu/online", R_OK) != 0)
    GTEST_SKIP() << "perf needs access to /sys";
}

}  // namespace unspool::test
