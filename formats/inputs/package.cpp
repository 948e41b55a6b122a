#include "formats/inputs/package.h"

#include <archive.h>
#include <archive_entry.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/BinaryFormat/Magic.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <map>
#include <optional>
#include <vector>

#include "base/text.h"
#include "formats/decompress.h"

namespace unspool {
namespace {

using namespace std::literals;

constexpr unsigned kDeepestNesting = 8;
constexpr uint64_t kLargestMember = uint64_t{4} << 30;
// Debug information, which compresses best, shrinks to about a tenth.
constexpr uint64_t kMaxExpansion = 100;
constexpr uint64_t kSpareExpansion = 256 << 20;

constexpr auto kRpmMagic = "\xed\xab\xee\xdb"sv;
constexpr std::array kPackageMagics{"!<arch>\ndebian-binary"sv,
                                    "PK\3\4"sv,  // also .whl, .conda and Android's .apk
                                    kRpmMagic,
                                    "07070"sv,         // cpio
                                    "\x1f\x8b\x08"sv,  // gzip, and Alpine's .apk
                                    "BZh"sv,
                                    "\xfd\x37zXZ\0"sv,
                                    "\x5d\0\0"sv,  // lzma
                                    "LZIP"sv,
                                    "\x04\x22\x4d\x18"sv,   // lz4
                                    "\x28\xb5\x2f\xfd"sv};  // zstd

// libarchive converts names to the thread's locale, and loses those that the locale cannot spell.
class Utf8Locale {
 public:
  Utf8Locale() {
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = uselocale(utf8);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(previous_); }

 private:
  locale_t previous_;
};

std::string without_dot(llvm::StringRef name) {
  name.consume_front("./");
  return name.str();
}

// Of a file's several names, one has its contents: in a tarball the first, and in cpio the last.
bool is_alias(archive_entry* entry) {
  const bool has_links = archive_entry_hardlink(entry) != nullptr || archive_entry_nlink(entry) > 1;
  return has_links && archive_entry_size(entry) == 0;
}

// What follows the lead and the two headers of an .rpm, or all of any other file.
Bytes without_rpm_headers(Bytes bytes) {
  constexpr size_t kLeadSize = 96;
  constexpr uint64_t kIndexEntrySize = 16;
  if (!as_text(bytes).starts_with(kRpmMagic)) return bytes;
  ByteReader reader(bytes, kLeadSize);
  for ([[maybe_unused]] const char* header : {"signature", "tags"}) {
    reader.skip(-reader.offset() % 8 + 8);  // padding and magic
    const uint64_t index_size = std::byteswap(reader.u32()) * kIndexEntrySize;
    reader.skip(index_size + std::byteswap(reader.u32()));
  }
  return reader.bytes(reader.remaining());
}

// The entries of one archive, in order.
class Entries {
 public:
  explicit Entries(Bytes bytes) {
    for (const auto enable : {archive_read_support_format_ar, archive_read_support_format_cpio,
                              archive_read_support_format_tar, archive_read_support_format_zip,
                              archive_read_support_format_raw, archive_read_support_format_empty,
                              archive_read_support_filter_bzip2, archive_read_support_filter_gzip,
                              archive_read_support_filter_lz4, archive_read_support_filter_lzip,
                              archive_read_support_filter_lzma, archive_read_support_filter_rpm,
                              archive_read_support_filter_xz, archive_read_support_filter_zstd}) {
      enable(archive_.get());
    }
    // Or else all but the first of several joined tarballs would go unseen.
    archive_read_set_format_option(archive_.get(), "tar", "read_concatenated_archives", "1");
    if (archive_read_open_memory(archive_.get(), bytes.data(), bytes.size()) != ARCHIVE_OK)
      refuse();
  }

  // Null after the last.
  archive_entry* next() {
    const Utf8Locale locale;
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF) return nullptr;
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) refuse();
    const char* name = archive_entry_pathname(entry);
    const char* first_name = archive_entry_hardlink(entry);
    name_ = without_dot(name == nullptr ? "?" : name);
    first_name_ = first_name == nullptr ? name_ : without_dot(first_name);
    return entry;
  }
  const std::string& name() const { return name_; }
  const std::string& first_name() const { return first_name_; }  // of all the links to its file

  // Appends the entry's bytes until there are `most`, or it ends.
  void read(std::vector<uint8_t>& bytes, uint64_t most) {
    constexpr uint64_t kChunkSize = 1 << 18;
    for (la_ssize_t count = 1; count > 0 && bytes.size() < most;) {
      const size_t before = bytes.size();
      bytes.resize(std::min(most, before + kChunkSize));
      count = archive_read_data(archive_.get(), &bytes[before], bytes.size() - before);
      if (count < 0) refuse();
      bytes.resize(before + count);
    }
  }

  // A lone file, compressed or not, shows as an archive with one nameless entry.
  bool is_lone_file() const { return archive_format(archive_.get()) == ARCHIVE_FORMAT_RAW; }
  bool is_empty_file() const { return archive_format(archive_.get()) == ARCHIVE_FORMAT_EMPTY; }
  bool is_tar() const {
    return (archive_format(archive_.get()) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
  }
  bool is_compressed() const { return archive_filter_count(archive_.get()) > 1; }
  uint64_t bytes_decompressed() const { return archive_filter_bytes(archive_.get(), 0); }

 private:
  [[noreturn]] void refuse() const {
    const char* cause = archive_error_string(archive_.get());
    fail("damaged package: {}", cause == nullptr ? "it is cut short" : cause);
  }

  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
  std::string name_;
  std::string first_name_;
};

bool is_named_as_package(std::string_view name) {
  return matches_any(
      name, {"*.deb", "*.rpm", "*.whl", "*.zip", "*.apk", "*.conda", "*.pyz", "*.pex", "*.tar",
             "*.t[gx]z", "*.tar.[glx]z", "*.tar.bz2", "*.tar.zst"});
}

// A .deb or a .conda keeps its files in a tarball, whose name means nothing to its users.
bool is_payload(std::string_view name) {
  const bool is_tarball = name.contains(".tar") && !name.contains('/');
  return is_tarball && (name.starts_with("data.tar") || name.starts_with("pkg-"));
}

// libarchive does not miss it, so a tarball that is cut between two members would seem whole.
bool has_end_of_tar(Bytes tar) {
  constexpr size_t kBlockSize = 512;
  return tar.size() >= kBlockSize && std::ranges::count(tar.last(kBlockSize), 0) == kBlockSize;
}

class PackageReader {
 public:
  PackageReader(const File& package, const MemberVisitor& visitor)
      : path_(package.path),
        visitor_(visitor),
        limit_(kSpareExpansion + kMaxExpansion * package.bytes.size()) {}

  // `name` is that of `bytes`, and `prefix` goes before those of its members.
  void read(Bytes bytes, const std::string& name, const std::string& prefix, unsigned depth) {
    if (depth > kDeepestNesting) fail("packages nest more than {} deep", kDeepestNesting);
    Entries entries(bytes);
    bool awaits_payload = false;
    std::map<std::string, Links> links;
    while (archive_entry* entry = entries.next()) {
      spend(kBytesToClassify);
      if (entries.bytes_decompressed() > limit_) refuse_expansion();
      if (entries.is_lone_file()) {
        if (is_named_as_package(name)) fail("damaged package: it holds no archive that is known");
        if (entries.is_compressed() && read_member(entries, prefix.empty() ? "" : name, 0, depth))
          verify_checksums(bytes);
        return;
      }
      const std::string& member = entries.name();
      if (is_alias(entry)) {
        std::string& alias = links[entries.first_name()].alias;
        if (alias.empty() || is_better(prefix + member, alias)) alias = prefix + member;
        continue;
      }
      if (archive_entry_filetype(entry) != AE_IFREG) continue;
      if (member != entries.first_name()) links[entries.first_name()].holder = prefix + member;
      if (member == "debian-binary") awaits_payload = true;
      if (is_payload(member)) awaits_payload = false;
      read_member(entries, prefix + member, archive_entry_size(entry), depth,
                  is_payload(member) ? std::optional(prefix) : std::nullopt);
    }
    const bool is_cut_in_header = entries.is_empty_file() && is_named_as_package(name);
    const bool lacks_end = entries.is_tar() && !entries.is_compressed() && !has_end_of_tar(bytes);
    if (awaits_payload || is_cut_in_header || lacks_end) fail("damaged package: it is cut short");
    verify_checksums(bytes);
    read_under_better_names(bytes, prefix, depth, std::move(links));
  }

 private:
  // The names of one file.
  struct Links {
    std::string holder{};  // of its contents, unless that is the first
    std::string alias{};   // the one of most interest among the rest
  };

  void verify_checksums(Bytes package) const {
    in_context("damaged package", [&] { verify_gzip(without_rpm_headers(package), limit_); });
  }

  bool is_better(const std::string& name, const std::string& other) const {
    return visitor_.interest_in(name) > visitor_.interest_in(other);
  }

  // An alias may come after the contents, so this takes a second reading. `links` is by first name.
  void read_under_better_names(Bytes bytes, const std::string& prefix, unsigned depth,
                               std::map<std::string, Links> links) {
    std::erase_if(links, [&](const auto& each) {
      const auto& [holder, alias] = each.second;
      return alias.empty() || !is_better(alias, holder.empty() ? prefix + each.first : holder);
    });
    if (links.empty()) return;
    Entries entries(bytes);
    while (archive_entry* entry = entries.next()) {
      const auto found = links.find(entries.first_name());
      if (found != links.end() && !is_alias(entry))
        read_member(entries, found->second.alias, archive_entry_size(entry), depth);
    }
  }

  // Returns whether it was worth reading.
  bool read_member(Entries& entries, const std::string& name, uint64_t stated_size, unsigned depth,
                   const std::optional<std::string>& payload_prefix = std::nullopt) {
    // Even to pass over a member, it has to be decompressed.
    spend(stated_size);
    const auto bytes = std::make_shared<std::vector<uint8_t>>();
    entries.read(*bytes, kBytesToClassify);
    const Contents contents = payload_prefix ? Contents::package : classify_contents(name, *bytes);
    if (contents == Contents::other) return false;

    const uint64_t most = std::min(kLargestMember, limit_ - spent_ + stated_size);
    if (stated_size <= most) {
      bytes->reserve(stated_size + 1);
      entries.read(*bytes, stated_size == 0 ? most + 1 : stated_size + 1);
    }
    if (std::max(stated_size, bytes->size()) > kLargestMember)
      fail("{} is larger than the limit of 4 GiB for a member", name);
    if (stated_size == 0) spend(bytes->size());

    if (contents == Contents::code) {
      visitor_.code({.path = path_, .bytes = *bytes, .owner = bytes, .member = name});
    } else if (payload_prefix) {
      in_context(name, [&] { read(*bytes, name, *payload_prefix, depth + 1); });
    } else {
      read_inner_package(*bytes, name, depth + 1);
    }
    return true;
  }

  // Its damage does not hide the members after it.
  void read_inner_package(Bytes bytes, const std::string& name, unsigned depth) try {
    read(bytes, name, name.empty() ? "" : name + "/", depth);
  } catch (const Error& error) {
    if (spent_ > limit_) throw;
    visitor_.damaged_package(name, error);
  }

  void spend(uint64_t bytes) {
    spent_ += std::min(bytes, limit_ + 1);
    if (spent_ > limit_) refuse_expansion();
  }

  [[noreturn]] static void refuse_expansion() {
    fail("it unpacks to more than the limit of 256 MiB and {} times its size", kMaxExpansion);
  }

  const std::string& path_;
  const MemberVisitor& visitor_;
  uint64_t limit_;
  uint64_t spent_ = 0;
};

}  // namespace

Contents classify_contents(std::string_view name, Bytes start) {
  constexpr size_t kTarMagicOffset = 257;
  const std::string_view text = as_text(start);
  const bool is_tar = text.substr(std::min(kTarMagicOffset, text.size())).starts_with("ustar");
  const auto has_magic = [&](std::string_view magic) { return text.starts_with(magic); };
  if (has_magic("\177ELF")) return Contents::code;
  if (is_tar || std::ranges::any_of(kPackageMagics, has_magic)) return Contents::package;
  // What is cut short or overwritten has only its name to show that it should be looked at.
  if (is_named_as_package(name)) return Contents::package;
  if (matches_any(name, {"*.so", "*.so.[0-9]", "*.so.*.[0-9]", "*.so.[0-9][0-9]"}))
    return Contents::code;
  // A static library stays whole, since its members call each other.
  if (has_magic("!<arch>") || has_magic("!<thin>")) return Contents::code;
  const llvm::file_magic magic = llvm::identify_magic(text);
  const bool is_foreign =
      magic == llvm::file_magic::pecoff_executable || magic == llvm::file_magic::bitcode ||
      (magic >= llvm::file_magic::macho_object && magic <= llvm::file_magic::macho_file_set);
  return is_foreign ? Contents::code : Contents::other;
}

void read_package(const File& package, const MemberVisitor& visitor) {
  PackageReader(package, visitor).read(package.bytes, package.path, "", 1);
}

}  // namespace unspool
