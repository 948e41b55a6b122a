#include <llvm/ADT/StringRef.h>
#include <llvm/Support/MemoryBuffer.h>

#include <filesystem>
#include <map>

#include "cli/inputs.h"
#include "cli/output.h"
#include "walker/modules/symbolizer.h"

namespace unspool::cli {
namespace {

struct Options {
  std::string log;
  std::vector<std::string> executables;
  DebugSearch debug;
};

class NamedBinary {
 public:
  NamedBinary(const std::string& path, const DebugSearch& debug)
      : binary_(in_context(path, [&] { return open_binary(open_input(path), debug); })),
        symbolizer_(binary_, debug, {}) {}

  std::string build_id() const { return to_hex(binary_.build_id()); }

  bool has_trampoline_at(Address address) const {
    return binary_.arch().find_trampoline(binary_.elf().bytes_at(address)) != nullptr;
  }

  // A line for each function at `address`, innermost first.
  std::string describe(Address address) {
    Place place;
    symbolizer_.add_source(address, nullptr, place);
    std::string text;
    const auto add = [&](std::string_view function, SourcePosition at, std::string_view note) {
      text += fmt::format("    {}{}", function.empty() ? "??" : printable(function), note);
      text += at.file.empty() ? "\n" : fmt::format(" at {}:{}\n", printable(at.file), at.line);
    };
    for (const InlinedCall& call : place.inlined) add(call.function, call.inside, " (inlined)");
    const Symbol* symbol = symbolizer_.symbol_at(address, std::nullopt);
    add(symbol != nullptr ? symbolizer_.name_of(*symbol) : "", place.own_source(), "");
    return text;
  }

 private:
  Binary binary_;
  Symbolizer symbolizer_;
};

class Binaries {
 public:
  explicit Binaries(const Options& options) : debug_(options.debug) {
    for (const std::string& path : options.executables) {
      auto binary = std::make_unique<NamedBinary>(path, debug_);
      const std::string key = key_of(path, binary->build_id());
      given_[key] = std::move(binary);
    }
  }

  // Throws the first time that a module is missing or of another build, and then gives null.
  NamedBinary* find(const std::string& path, const std::string& build_id) {
    if (const auto given = given_.find(key_of(path, build_id)); given != given_.end())
      return given->second.get();
    const auto [found, is_new] = at_paths_.try_emplace({path, build_id});
    if (!is_new) return found->second.get();
    auto binary = std::make_unique<NamedBinary>(path, debug_);
    if (key_of(path, binary->build_id()) != key_of(path, build_id))
      fail("{}: the log is of another build; give that one with --exe", path);
    if (build_id.empty())
      fail("{}: it has no build id; if it is the file that ran, give it with --exe", path);
    found->second = std::move(binary);
    return found->second.get();
  }

 private:
  // A log has only the start of a long id. A module without one goes by its name.
  static std::string key_of(const std::string& path, const std::string& build_id) {
    constexpr size_t kLoggedDigits = 64;
    return build_id.empty() ? "/" + std::filesystem::path(path).filename().string()
                            : build_id.substr(0, kLoggedDigits);
  }

  DebugSearch debug_;
  std::map<std::string, std::unique_ptr<NamedBinary>> given_;  // by key_of()
  std::map<std::pair<std::string, std::string>, std::unique_ptr<NamedBinary>> at_paths_;
};

struct LoggedFrame {
  bool is_first;
  std::string module;
  Address address;
  std::string build_id;  // may be empty
};

// "#N MODULE+0xADDRESS BUILD-ID", after whatever the logger puts before it.
std::optional<LoggedFrame> parse_frame(llvm::StringRef line) {
  constexpr size_t kMostDigits = 16;
  const auto is_hex = [](llvm::StringRef text) {
    return text.find_first_not_of("0123456789abcdef") == llvm::StringRef::npos;
  };
  auto [head, tail] = line.rsplit("+0x");
  const auto [address, build_id] = tail.split(' ');
  if (address.empty() || address.size() > kMostDigits || !is_hex(address) || !is_hex(build_id))
    return std::nullopt;
  while (!(head = head.split('#').second).empty()) {
    const llvm::StringRef number = head.substr(0, head.find_first_not_of("0123456789"));
    llvm::StringRef module = head.drop_front(number.size());
    if (!number.empty() && module.consume_front(" ") && !module.empty())
      return LoggedFrame{number == "0", module.str(), *parse_hex(address), build_id.str()};
  }
  return std::nullopt;
}

Exit run(const Options& options) {
  const auto file = llvm::MemoryBuffer::getFileOrSTDIN(options.log);
  if (!file) fail("{}: {}", options.log, file.getError().message());
  const std::string_view log = (*file)->getBuffer();
  in_context(options.log, [&] { refuse_utf16(log); });
  Binaries binaries(options);
  Exit exit = Exit::ok;
  bool has_frames = false;
  bool is_trampoline = false;
  for (std::string_view rest = log; !rest.empty();) {
    const std::string_view line = take_line(rest);
    print(printable(line) + "\n");
    const std::optional<LoggedFrame> frame = parse_frame(trimmed(line));
    if (!frame) continue;
    has_frames = true;
    const Address address = frame->address;
    const bool was_interrupted = std::exchange(is_trampoline, false) || frame->is_first;
    try {
      NamedBinary* binary = binaries.find(frame->module, frame->build_id);
      if (binary == nullptr) continue;
      is_trampoline = binary->has_trampoline_at(address);
      // Any other frame has the address after a call, which may be past the call's line.
      print(binary->describe(was_interrupted || is_trampoline ? address : address - 1));
    } catch (const Error& error) {
      print_error(error.what());
      exit = Exit::bad_input;
    }
  }
  if (!has_frames) fail("{}: no line has the form `#N MODULE+0xADDRESS BUILD-ID`", options.log);
  return exit;
}

}  // namespace

Command symbolize_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "symbolize",
      .summary = "Add names and source lines to the frames in a crash handler's log",
      .example = "unspool symbolize crash.log",
      .formats = {"text"},
      .options = {{"LOG",
                   &options->log,
                   "Has lines of the form #N MODULE+0xADDRESS BUILD-ID; - is standard input",
                   "",
                   {},
                   true},
                  {"--exe", &options->executables,
                   "A binary that stands for the module with its build id", "FILE"},
                  debug_dir_option(options->debug)},
      .run = [options](const std::string& /*format*/) { return run(*options); },
  };
}

}  // namespace unspool::cli
