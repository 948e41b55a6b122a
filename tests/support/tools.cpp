#include "tests/support/tools.h"

#include <llvm/Support/FileSystem.h>

#include <filesystem>

#include "base/text.h"

namespace unspool::test {
namespace {

namespace fs = std::filesystem;

class ScratchDirectory {
 public:
  ScratchDirectory() {
    llvm::SmallString<128> made;
    if (llvm::sys::fs::createUniqueDirectory("unspool-test", made)) fail("cannot make a directory");
    path = made.str().str();
  }
  ~ScratchDirectory() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
  fs::path path;
};

const llvm::json::Value& field(const llvm::json::Object& object, const char* key) {
  const llvm::json::Value* value = object.get(key);
  if (value == nullptr) fail("the object has no \"{}\"", key);
  return *value;
}

template <class Pointer>
auto& typed(const Pointer& value, const char* key) {
  if (!value) fail("\"{}\" has another type", key);
  return *value;
}

}  // namespace

std::string scratch(const std::string& name) {
  static const ScratchDirectory directory;
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  const fs::path own = directory.path / test->test_suite_name() / test->name();
  fs::create_directories(own);
  return own / name;
}

std::string source_path(const std::string& relative) {
  return fs::path(UNSPOOL_SOURCE_DIR) / relative;
}

std::string write_file(const std::string& name, std::string_view contents) {
  write_atomically(scratch(name), bytes_of(contents));
  return scratch(name);
}

std::string read_file(const std::string& path) {
  return std::string(as_text(map_file(scratch(path)).bytes));
}

Ran run(const std::string& command) {
  const std::string line = fmt::format(
      "cd '{}' && export PATH='{}:{}':\"$PATH\" && ({}\n) >../.out 2>../.err </dev/null",
      scratch(""), fs::path(UNSPOOL_PROGRAM).parent_path().string(), UNSPOOL_LLVM_TOOLS, command);
  const int status = std::system(line.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file("../.out"), read_file("../.err")};
}

std::string must_run(const std::string& command) {
  const Ran ran = run(command);
  if (ran.exit != 0)
    fail("`{}` exited with {}: {}{}", command, ran.exit, ran.err, ran.out.substr(0, 4000));
  return ran.out;
}

std::string dump_in_browser(const std::string& name) {
  return must_run(fmt::format(R"(chromium --headless $([ $(id -u) = 0 ] && echo --no-sandbox) \
    --user-data-dir=profile --host-resolver-rules='MAP * ~NOTFOUND' --dump-dom "file://$PWD/{}")",
                              name));
}

std::vector<llvm::json::Object> parse_json_lines(const std::string& text) {
  std::vector<llvm::json::Object> objects;
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(text).rtrim(), '\n')) {
    if (line.empty()) continue;
    auto value = llvm::json::parse(line);
    if (!value) fail("not JSON: {}: {}", toString(value.takeError()), line.str());
    objects.push_back(typed(value->getAsObject(), "line"));
  }
  return objects;
}

std::vector<llvm::json::Object> unspool_json(const std::string& arguments) {
  const Ran ran = run("unspool --format json " + arguments);
  if (ran.exit != 0 && ran.exit != 1)
    fail("`unspool {}` exited with {}: {}", arguments, ran.exit, ran.err);
  return parse_json_lines(ran.out);
}

std::string text_at(const llvm::json::Object& object, const char* key) {
  return typed(field(object, key).getAsString(), key).str();
}

double number_at(const llvm::json::Object& object, const char* key) {
  return typed(field(object, key).getAsNumber(), key);
}

Address address_at(const llvm::json::Object& object, const char* key) {
  return typed(parse_hex(text_at(object, key)), key);
}

const llvm::json::Object& object_at(const llvm::json::Object& object, const char* key) {
  return typed(field(object, key).getAsObject(), key);
}

std::vector<llvm::json::Object> objects_at(const llvm::json::Object& object, const char* key) {
  std::vector<llvm::json::Object> objects;
  for (const llvm::json::Value& each : typed(field(object, key).getAsArray(), key))
    objects.push_back(typed(each.getAsObject(), key));
  return objects;
}

const std::vector<Target>& targets() {
  static const std::vector<Target> all{
      {"x86_64", "x86_64-linux-gnu", "x86_64-linux-gnu-", "/usr/lib/x86_64-linux-gnu/",
       "qemu-x86_64"},
      {"i386", "i686-linux-gnu", "i686-linux-gnu-", "/usr/i686-linux-gnu/lib/", "qemu-i386"},
      {"aarch64", "aarch64-linux-gnu", "aarch64-linux-gnu-", "/usr/aarch64-linux-gnu/lib/",
       "qemu-aarch64"},
      {"arm", "armv7a-linux-gnueabihf", "arm-linux-gnueabihf-", "/usr/arm-linux-gnueabihf/lib/",
       "qemu-arm"},
      {"riscv64", "riscv64-linux-gnu", "riscv64-linux-gnu-", "/usr/riscv64-linux-gnu/lib/",
       "qemu-riscv64"}};
  return all;
}

const Target& target(std::string_view name) {
  return *std::ranges::find(targets(), name, &Target::name);
}

std::string assemble(const Target& target, const std::string& source, const std::string& flags) {
  static int count = 0;
  const std::string name = fmt::format("case{}", ++count);
  write_file(name + ".s", source + "\n");
  must_run(fmt::format("clang --target={0} -shared -nostdlib -fuse-ld=lld {2} {1}.s -o {1}.so",
                       target.triple, name, flags));
  return scratch(name + ".so");
}

Address address_of(const Binary& binary, std::string_view symbol) {
  const std::vector<Symbol> found = binary.find_symbols(symbol);
  if (found.empty()) fail("no symbol is named {}", symbol);
  return found[0].range.begin;
}

}  // namespace unspool::test
