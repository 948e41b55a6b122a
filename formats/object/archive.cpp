// LLVM's reader of archives would bring all of its IR into the program, and slow every start.
#include "formats/object/archive.h"

#include <ar.h>
#include <llvm/ADT/StringRef.h>

#include <filesystem>
#include <set>

namespace unspool {
namespace {

constexpr std::string_view kThinMagic = "!<thin>\n";

template <size_t Size>
llvm::StringRef field(const char (&text)[Size]) {  // NOLINT(*-avoid-c-arrays): from <ar.h>
  return llvm::StringRef(text, Size).rtrim(' ');
}

uint64_t decimal(llvm::StringRef text) {
  uint64_t number = 0;
  if (text.getAsInteger(10, number)) fail("\"{}\" is not a number", text.str());
  return number;
}

class ArchiveReader {
 public:
  ArchiveReader(const File& archive, std::vector<UnreadMember>& unread)
      : archive_(archive),
        unread_(unread),
        is_thin_(as_text(archive.bytes).starts_with(kThinMagic)) {}

  std::vector<File> read() {
    if (is_thin_ && !archive_.member.empty())
      fail("is a thin archive, whose members are files that only its build had");
    for (ByteReader reader(archive_.bytes, SARMAG); !reader.done();) {
      in_context(fmt::format("damaged archive: the member at offset {:#x}", reader.offset()),
                 [&] { read_member(reader); });
    }
    return std::move(members_);
  }

 private:
  void read_member(ByteReader& reader) {
    const auto header = reader.read<ar_hdr>();
    if (field(header.ar_fmag) != ARFMAG) fail("it has no header");
    llvm::StringRef name = field(header.ar_name);
    const bool is_index = name == "/" || name == "/SYM64/";
    const bool is_stored = !is_thin_ || is_index || name == "//";
    Bytes contents = reader.bytes(is_stored ? decimal(field(header.ar_size)) : 0);
    if (reader.offset() % 2 != 0 && !reader.done()) reader.skip(1);
    if (name == "//") long_names_ = as_text(contents);
    if (is_index || name == "//") return;

    if (name.consume_front("#1/")) {
      // BSD puts a long name before the contents.
      name = as_text(slice(contents, 0, decimal(name)));
      contents = contents.subspan(name.size());
      name = name.rtrim('\0');
    } else if (name.consume_front("/")) {
      constexpr size_t kLongestPath = 4096;
      name = long_names_.substr(decimal(name.split(':').first), kLongestPath).split('\n').first;
    }
    name.consume_back("/");
    if (name.starts_with("__.SYMDEF")) return;
    if (is_thin_) {
      add_outside_member(name.str());
    } else {
      add_member(name.str(), contents, archive_.owner);
    }
  }

  void add_outside_member(const std::string& name) try {
    std::error_code ignored;
    const auto path = std::filesystem::path(archive_.path).parent_path() / name;
    const File file = map_file(path);
    if (!outside_paths_.insert(std::filesystem::canonical(path, ignored)).second) return;
    if (is_static_library(file.bytes)) fail("is an archive within a thin one; pass it by itself");
    // A mapping holds a descriptor, and there may be more members than descriptors.
    const auto copy = std::make_shared<std::string>(as_text(file.bytes));
    add_member(name, bytes_of(*copy), copy);
  } catch (const Error& error) {
    unread_.push_back({full_name(name), error.what()});
  }

  void add_member(const std::string& name, Bytes contents, std::shared_ptr<const void> owner) {
    members_.push_back({.path = archive_.path,
                        .bytes = contents,
                        .owner = std::move(owner),
                        .member = full_name(name)});
  }

  std::string full_name(const std::string& name) const {
    return archive_.member.empty() ? name : archive_.member + "/" + name;
  }

  const File& archive_;
  std::vector<UnreadMember>& unread_;
  bool is_thin_;
  llvm::StringRef long_names_;
  std::set<std::filesystem::path> outside_paths_;
  std::vector<File> members_;
};

}  // namespace

bool is_static_library(Bytes start) {
  const std::string_view text = as_text(start);
  return text.starts_with(kThinMagic) ||
         (text.starts_with(ARMAG) && !text.substr(SARMAG).starts_with("debian-binary"));
}

std::vector<File> read_archive(const File& archive, std::vector<UnreadMember>& unread) {
  return ArchiveReader(archive, unread).read();
}

}  // namespace unspool
