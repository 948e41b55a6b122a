// The floor plan. A room is a folder, and includes only what is listed for it here.
#include <filesystem>
#include <map>
#include <set>

#include "tests/support/tools.h"

namespace unspool::test {
namespace {

namespace fs = std::filesystem;
using testing::IsEmpty;

struct Room {
  std::string folder;
  std::set<std::string> uses;  // rooms or single headers, besides base/ and arch/
};

// Each room comes after those that it uses.
const std::vector<Room> kRooms{
    {"base", {}},
    {"arch", {}},
    {"runtime", {}},
    {"runtime/bpf", {"runtime"}},
    {"formats", {}},
    {"formats/inputs", {"formats/decompress.h"}},
    {"formats/object", {"formats/elf/elf_file.h", "formats/elf/elf_llvm.h"}},
    {"formats/unwind", {"formats", "formats/elf/elf_file.h"}},
    {"formats/elf", {"formats", "formats/object", "formats/unwind"}},
    {"formats/bpf", {"formats/elf"}},
    {"formats/process", {"formats", "formats/elf"}},
    {"formats/write", {"formats/unwind"}},
    {"emulator", {}},
    {"emulator/decode", {"formats"}},
    {"emulator/domain", {"formats", "emulator", "emulator/decode"}},
    {"emulator/flow", {"formats", "emulator/decode", "emulator/domain"}},
    {"emulator/discover", {"emulator/domain", "emulator/flow"}},
    {"emulator/check",
     {"formats", "formats/unwind", "emulator/domain", "emulator/flow", "emulator/discover"}},
    {"emulator/repair", {"formats", "emulator/flow", "emulator/check"}},
    {"emulator/explain",
     {"formats", "formats/write/cfi_rules.h", "emulator/decode", "emulator/domain", "emulator/flow",
      "emulator/check", "emulator/repair"}},
    {"compiler",
     {"runtime", "formats", "formats/unwind", "emulator/check", "emulator/repair",
      "emulator/explain"}},
    {"self", {"runtime", "formats/unwind", "compiler/opcode.h"}},
    {"loader/c", {"runtime", "runtime/bpf"}},
    {"loader", {"runtime", "runtime/bpf", "formats/elf", "formats/bpf", "compiler", "loader/c"}},
    {"verifier/model", {"formats/bpf", "verifier/operations.h"}},
    {"verifier", {"formats/elf", "formats/bpf", "compiler", "loader", "verifier/model"}},
    {"walker", {"runtime"}},
    {"walker/tables",
     {"formats", "formats/elf", "emulator", "emulator/decode", "emulator/repair", "compiler"}},
    {"walker/modules",
     {"formats/unwind", "formats/elf", "formats/process", "walker", "walker/tables"}},
    {"walker/step", {"formats/process", "walker/modules"}},
    {"walker/managed", {"walker", "walker/step"}},
    {"walker/walk", {"formats/process", "walker/modules", "walker/step", "walker/managed"}},
    {"walker/live",
     {"runtime/bpf", "formats/unwind", "formats/elf", "formats/process", "compiler", "loader/c",
      "loader", "walker", "walker/modules", "walker/walk"}},
    {"walker/replay", {"formats/process", "walker/modules", "walker/managed", "walker/walk"}},
    {"report", {}},
    {"report/budget", {"loader", "verifier"}},
    {"report/check", {"formats/inputs", "formats/elf", "emulator/explain", "report"}},
    {"report/stacks", {"walker"}},
    {"fix/source", {}},
    {"fix/plan",
     {"formats/object", "formats/elf", "emulator/domain", "emulator/check", "fix/source"}},
    {"fix", {"formats/object", "emulator/check", "emulator/explain", "fix/source", "fix/plan"}},
    {"report/fix", {"report/check", "fix"}},
    {"gate",
     {"formats/object", "formats/unwind", "formats/elf", "emulator/decode", "emulator/check",
      "emulator/explain", "report/check"}},
    {"patcher",
     {"formats", "formats/object", "formats/unwind", "formats/elf", "formats/write",
      "emulator/repair"}},
    {"report/tables",
     {"formats", "formats/object", "formats/unwind", "formats/elf", "emulator/explain", "compiler",
      "report", "patcher"}},
};

// These are C, and stand alone.
bool is_runtime(const std::string& folder) {
  return folder.starts_with("runtime") || folder == "loader/c";
}

std::vector<fs::path> sources_in(const std::string& folder) {
  std::vector<fs::path> sources;
  for (const auto& entry : fs::directory_iterator(source_path(folder))) {
    const fs::path extension = entry.path().extension();
    if (extension == ".h" || extension == ".c" || extension == ".cpp") sources.push_back(entry);
  }
  return sources;
}

// What the room's files include from other rooms, but for text that the build generates.
std::set<std::string> headers_used_by(const std::string& folder) {
  std::set<std::string> headers;
  for (const fs::path& source : sources_in(folder)) {
    const std::string text = read_file(source);
    for (llvm::StringRef line : llvm::split(text, '\n')) {
      if (!line.consume_front("#include \"")) continue;
      const fs::path header = line.split('"').first.str();
      if (header.parent_path() != folder && header.extension() == ".h") headers.insert(header);
    }
  }
  return headers;
}

TEST(Layers, EachRoomUsesAllThatIsListedForItAndNothingElse) {
  for (const auto& [folder, uses] : kRooms) {
    std::set<std::string> unused = uses;
    for (const std::string& header : headers_used_by(folder)) {
      const std::string room = fs::path(header).parent_path();
      const bool is_common = room == "base" || (room == "arch" && folder != "base");
      if (is_common && !is_runtime(folder)) continue;
      EXPECT_TRUE(uses.contains(room) || uses.contains(header)) << folder << " includes " << header;
      unused.erase(room);
      unused.erase(header);
    }
    EXPECT_THAT(unused, IsEmpty()) << folder << " no longer needs these";
  }
}

TEST(Layers, RoomsAreInOrder) {
  std::set<std::string> earlier;
  for (const auto& [folder, uses] : kRooms) {
    for (const std::string& used : uses)
      EXPECT_TRUE(used.ends_with(".h") || earlier.contains(used)) << folder << " uses " << used;
    earlier.insert(folder);
  }
}

TEST(Layers, EveryFolderOfALibraryIsARoomOfModestSize) {
  constexpr size_t kMostUnits = 16;
  for (const Room& room : kRooms) {
    std::set<fs::path> units;
    for (const fs::path& source : sources_in(room.folder)) units.insert(source.stem());
    EXPECT_LE(units.size(), kMostUnits) << room.folder;
    for (const auto& entry : fs::directory_iterator(source_path(room.folder))) {
      const std::string inner = room.folder + "/" + entry.path().filename().string();
      if (!entry.is_directory() || sources_in(inner).empty()) continue;
      EXPECT_EQ(std::ranges::count(kRooms, inner, &Room::folder), 1) << inner << " is not listed";
    }
  }
}

}  // namespace
}  // namespace unspool::test
