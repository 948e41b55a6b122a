#include "self/image.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "arch/arch.h"
#include "runtime/loaded.h"

namespace unspool::self {
namespace {

// Unlike getauxval(), it keeps `errno`.
uintptr_t auxiliary_value(unsigned long type) {
  const int saved = errno;
  const uintptr_t value = getauxval(type);
  errno = saved;
  return value;
}

const link_map* map_at(unsigned long type) {
  dl_find_object object;
  return find_object(auxiliary_value(type), object) ? object.dlfo_link_map : nullptr;
}

// dlopen() adds to the end of the list, so all that is before the dynamic linker is there to stay.
bool is_permanent(const link_map* wanted) {
  for (const link_map* map = map_at(AT_BASE); map != nullptr; map = map->l_prev) {
    if (map == wanted) return true;
  }
  return wanted == map_at(AT_ENTRY) || wanted == map_at(AT_SYSINFO_EHDR);
}

void read_build_id(const ElfW(Phdr) & notes, uintptr_t bias, Image& image) {
  Window window(image.fixed_bias.has_value());
  const Bytes bytes = window.at(bias + notes.p_vaddr, notes.p_memsz);
  size_t size = 0;
  const size_t offset = uwt_find_build_id(bytes.data(), bytes.size(), notes.p_align, &size);
  if (size == 0) return;
  size = std::min(size, image.id.bytes.size());
  std::memcpy(image.id.bytes.data(), &bytes[offset], size);
  image.id.size = size;
  image.id_end = notes.p_vaddr + offset + size;
}

bool copy_string(std::span<char> to, uintptr_t from, Window& window) {
  for (char& letter : to) {
    const Bytes byte = window.at(from++, 1);
    if (byte.empty()) return false;
    letter = byte[0];
    if (letter == '\0') return true;
  }
  return false;
}

// Libraries are loaded by a link that has their soname.
void follow_links(std::span<char> path) {
  constexpr int kMostLinks = 8;
  for (int links = 0; links < kMostLinks; ++links) {
    const std::span<char> spare = path.subspan(std::strlen(path.data()) + 1);
    const long size =
        system_call(SYS_readlinkat, AT_FDCWD, path.data(), spare.data(), spare.size());
    if (size <= 0 || std::cmp_equal(size, spare.size())) return;
    char* slash = spare[0] == '/' ? nullptr : std::strrchr(path.data(), '/');
    char* name = slash != nullptr ? slash + 1 : path.data();
    std::memmove(name, spare.data(), size);
    name[size] = '\0';
  }
}

// The kernel's name for the file that is mapped at `address`. Unlike the loader's, it is absolute.
bool copy_mapped_path(std::span<char> to, uintptr_t address) {
  const int maps = system_call(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
  if (maps < 0) return false;
  // Each line starts with a range in hexadecimal, and the first slash starts its path.
  std::array<uintptr_t, 2> range{};
  size_t field = 0;
  size_t length = 0;
  bool is_done = false;
  const auto take = [&](char letter) {
    if (letter == '\n') {
      is_done = length > 0;
      range = {};
      field = 0;
    } else if (field < range.size() && (letter == '-' || letter == ' ')) {
      ++field;
    } else if (field < range.size()) {
      range[field] = range[field] << 4 | (letter <= '9' ? letter - '0' : letter - 'a' + 10);
    } else if (range[0] <= address && address < range[1] && (length > 0 || letter == '/') &&
               length < to.size()) {
      to[length++] = letter;
    }
  };
  std::array<char, 256> buffer;
  for (long count = 1; count > 0 && !is_done;) {
    count = system_call(SYS_read, maps, buffer.data(), buffer.size());
    for (long i = 0; i < count && !is_done; ++i) take(buffer[i]);
  }
  system_call(SYS_close, maps);
  if (!is_done || length == to.size()) return false;
  to[length] = '\0';
  return true;
}

// As by `ld.so PROGRAM`. To the kernel, the dynamic linker is then the program.
bool was_started_by_loader() {
  const std::span segments(pointer_to<const ElfW(Phdr)>(auxiliary_value(AT_PHDR)),
                           auxiliary_value(AT_PHNUM));
  return auxiliary_value(AT_BASE) == 0 &&
         std::ranges::count(segments, PT_INTERP, &ElfW(Phdr)::p_type) != 0;
}

// An upgrade may have put the same build in its place, which its build id will show.
void drop_deleted_mark(std::span<char> path) {
  constexpr std::string_view kMark = " (deleted)";
  const std::string_view text = path.data();
  if (text.ends_with(kMark)) path[text.size() - kMark.size()] = '\0';
}

}  // namespace

// dlclose() clears an entry in place, and a lookup that has already matched it does not start
// again.
bool find_object(uintptr_t address, dl_find_object& object) {
  return _dl_find_object(pointer_to(address), &object) == 0 && object.dlfo_link_map != nullptr;
}

std::optional<Image> Image::read(const dl_find_object& object) {
  Image image;
  if (is_permanent(object.dlfo_link_map)) image.fixed_bias = object.dlfo_link_map->l_addr;
  Window window(image.fixed_bias.has_value());
  const uintptr_t start = address_of(object.dlfo_map_start);
  uintptr_t segments = auxiliary_value(AT_PHDR);
  size_t count = auxiliary_value(AT_PHNUM);
  // The kernel maps a program in pieces, and `object` may be only one of them.
  if (object.dlfo_link_map != map_at(AT_ENTRY)) {
    const Bytes bytes = window.at(start, sizeof(ElfW(Ehdr)));
    if (!as_text(bytes).starts_with(ELFMAG)) return std::nullopt;
    const auto header = ByteReader(bytes).read<ElfW(Ehdr)>();
    segments = start + header.e_phoff;
    count = header.e_phnum;
  }

  size_t loaded = 0;
  for (size_t index = 0; index < count; ++index) {
    const Bytes bytes = window.at(segments + index * sizeof(ElfW(Phdr)), sizeof(ElfW(Phdr)));
    if (bytes.empty()) return std::nullopt;
    const auto segment = ByteReader(bytes).read<ElfW(Phdr)>();
    const Range range{segment.p_vaddr, segment.p_vaddr + segment.p_memsz};
    if (segment.p_type == PT_LOAD) {
      if (loaded == 0) image.header = segment.p_vaddr - segment.p_offset;
      if ((segment.p_flags & PF_R) != 0 && loaded < image.readable.size())
        image.readable[loaded] = range;
      if ((segment.p_flags & PF_X) != 0)
        image.code = {image.code.empty() ? range.begin : image.code.begin, range.end};
      ++loaded;
    } else if (segment.p_type == (kThisArch.throws_by_exidx ? PT_ARM_EXIDX : PT_GNU_EH_FRAME)) {
      image.index = range;
    } else if (segment.p_type == PT_NOTE && image.id.size == 0) {
      read_build_id(segment, image.bias_in(object), image);
    }
  }
  return image;
}

bool find_path(const dl_find_object& object, std::span<char> path) {
  Window window(is_permanent(object.dlfo_link_map));
  uintptr_t name = 0;
  if (object.dlfo_link_map == map_at(AT_ENTRY)) {
    name = address_of("/proc/self/exe");
  } else if (object.dlfo_link_map == map_at(AT_SYSINFO_EHDR)) {
    name = address_of("[vdso]");
  } else {
    const Bytes field =
        window.at(address_of(object.dlfo_link_map) + offsetof(link_map, l_name), sizeof name);
    if (!field.empty()) name = ByteReader(field).read<uintptr_t>();
  }
  if (!copy_string(path, name, window)) return false;
  // The process may have left the directory to which a name was relative.
  const bool is_unsure = object.dlfo_link_map == map_at(AT_ENTRY)
                             ? was_started_by_loader()
                             : path[0] != '/' && path[0] != '[';
  if (!is_unsure || !copy_mapped_path(path, address_of(object.dlfo_map_start))) {
    if (is_unsure && !copy_string(path, name, window)) return false;
    follow_links(path);
  }
  drop_deleted_mark(path);
  return true;
}

}  // namespace unspool::self
