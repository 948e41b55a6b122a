#include "oracle/judge/claims.h"

#include <llvm/Support/JSON.h>
#include <llvm/Support/Program.h>

#include <filesystem>

#include "base/hash.h"
#include "base/text.h"

namespace unspool::oracle {
namespace {

using Object = llvm::json::Object;

std::string text_at(const Object& object, const char* key) {
  return object.getString(key).value_or("").str();
}

Address address_at(const Object& object, const char* key) {
  const std::optional<Address> address = parse_hex(text_at(object, key));
  if (!address) fail("a finding has no {}", key);
  return *address;
}

std::vector<const Object*> objects_at(const Object& object, const char* key) {
  std::vector<const Object*> objects;
  if (const llvm::json::Array* array = object.getArray(key)) {
    for (const llvm::json::Value& value : *array) objects.push_back(value.getAsObject());
  }
  std::erase(objects, nullptr);
  return objects;
}

Finding::Stretch stretch_of(const Object& object, const Arch& arch) {
  const std::string name = text_at(object, "register");
  Register reg = arch.find_register(name).value_or(kNoRegister);
  if (name == "cfa") reg = kCfa;
  if (name == "ra") reg = kPc;
  return {{address_at(object, "address"), address_at(object, "end")}, reg};
}

std::multimap<Address, Finding> read_findings(const File& json, const Arch& arch) {
  llvm::Expected<llvm::json::Value> parsed = llvm::json::parse(as_text(json.bytes));
  if (!parsed) fail("{}: {}", json.path, llvm::toString(parsed.takeError()));
  const Object* report = parsed->getAsObject();
  if (report == nullptr || report->getArray("findings") == nullptr)
    fail("{}: not a report of `check`", json.path);

  std::multimap<Address, Finding> findings;
  for (const Object* object : objects_at(*report, "findings")) {
    Finding finding{text_at(*object, "verdict"),
                    text_at(*object, "cause"),
                    text_at(*object, "source"),
                    text_at(*object, "actual"),
                    {stretch_of(*object, arch)}};
    for (const Object* other : objects_at(*object, "also"))
      finding.stretches.push_back(stretch_of(*other, arch));
    findings.emplace(address_at(*object, "function_start"), std::move(finding));
  }
  return findings;
}

}  // namespace

ProgramUnderTest::ProgramUnderTest(std::string path, std::string cache)
    : path_(std::move(path)),
      cache_(std::move(cache)),
      hash_(in_context(path_, [&] { return hash_bytes(map_file(path_).bytes); })) {
  std::filesystem::create_directories(cache_);
}

Claims ProgramUnderTest::claims_about(const File& file, const Arch& arch) const {
  const std::string stem = fmt::format("{}/{:016x}-{:016x}", cache_, hash_, hash_bytes(file.bytes));
  // The table is written last, and whole or not at all.
  if (!std::filesystem::exists(stem + ".uwt")) {
    run({"check", file.path, "--format", "json"}, stem + ".json");
    run({"compile", file.path, "--repair", "--registers", "all", "-o", stem + ".uwt"}, "");
  }
  return {read_findings(map_file(stem + ".json"), arch), Sidecar(map_file(stem + ".uwt"))};
}

// An empty `output` discards it. Exit code 1 only says that a gate failed.
void ProgramUnderTest::run(const std::vector<std::string>& arguments,
                           const std::string& output) const {
  std::vector<llvm::StringRef> command{path_};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const std::string errors = fmt::format("{}/{:016x}.errors", cache_, hash_);
  std::filesystem::remove(output);
  std::filesystem::remove(errors);
  const int status = llvm::sys::ExecuteAndWait(path_, command, std::nullopt, {"", output, errors});
  if (status != 0 && status != 1) {
    fail("`unspool {}` ended with status {}: {}", arguments[0], status,
         as_text(map_file(errors).bytes));
  }
}

}  // namespace unspool::oracle
