#include "patcher/signature.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <filesystem>

#include "formats/object/object_file.h"

namespace unspool {
namespace {

namespace fs = std::filesystem;

constexpr std::array kSignatureSections{".codesign", ".module_sig",     ".note.sig",
                                        ".sig",      ".sha256_sig",     ".signature",
                                        "signature", ".SUNW_signature", ".note.fdo.integrity"};

bool has_ima_signature(const File& file) {
  // The first byte says what the attribute is. The others are hashes, which the kernel renews.
  constexpr char kDigitalSignature = 3;
  constexpr char kVeritySignature = 6;
  std::string value(XATTR_SIZE_MAX, '\0');
  return fgetxattr(file.descriptor, "security.ima", value.data(), value.size()) > 0 &&
         (value[0] == kDigitalSignature || value[0] == kVeritySignature);
}

std::optional<std::string> find_signature(const File& file, const ElfFile& elf) {
  if (as_text(file.bytes).ends_with("~Module signature appended~\n"))
    return "it ends in a signature, as a kernel module does";
  if (has_ima_signature(file)) return "it has an IMA signature";
  // A FIPS module checks itself against such a file when it is loaded.
  const fs::path path = file.path;
  for (const fs::path& beside : {path.parent_path() / ("." + path.filename().string() + ".hmac"),
                                 fs::path(path).replace_extension(".chk")}) {
    std::error_code ignored;
    if (fs::exists(beside, ignored)) return fmt::format("{} vouches for it", beside.string());
  }
  for (const char* name : kSignatureSections) {
    if (elf.find_section(name) != nullptr) return fmt::format("it has the section {}", name);
  }
  return std::nullopt;
}

}  // namespace

void refuse_signed(const File& file, const ElfFile& elf) {
  if (const std::optional<std::string> reason = find_signature(file, elf)) {
    fail("is signed: {}. Patch it before it is signed{}", *reason,
         is_object_file(file.bytes) ? "" : ", or use `export --to debug-file`");
  }
}

}  // namespace unspool
