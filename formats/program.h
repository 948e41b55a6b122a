// One view of a binary, whatever its format: code, bytes, symbols, pointers and sources of rows.
//
// The emulator and the compiler see nothing else. A new file format is one more class that derives
// from Program, and gives everything an address, as a linker would.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "arch/arch.h"
#include "base/file.h"
#include "formats/row_source.h"

namespace unspool {

struct Segment {
  Range range;  // of the part that is in the file
  Bytes bytes;
  uint32_t type = 0;  // these two are the format's own, and only its reader looks at them
  uint32_t flags = 0;
};

struct Symbol {
  // A mapping symbol names nothing. It says what the bytes from its address on are.
  enum class Kind : uint8_t { function, object, label, mapping };
  Range range;
  std::string_view name;
  Kind kind;
  bool global;
  Mode mode = Mode::standard;  // of a function, or of the code that a mapping symbol starts
  bool starts_data = false;    // of a mapping symbol

  CodeAddress start() const { return {range.begin, mode}; }
};

// What the loader writes to a word of the image.
struct Relocation {
  enum class Kind : uint8_t { pointer, lazy_call, other };
  Address place;
  Address target;  // zero unless the value is a pointer into this program; see Arch::code_address
  std::string_view symbol;
  Kind kind;
  bool resolver;  // the value is what a call to `target` returns
};

// An exception thrown in `range` resumes at `landing_pad`.
struct CallSite {
  Range range;
  Address landing_pad;
};

// Every method may be called from any thread.
class Program {
 public:
  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  virtual ~Program() = default;

  const Arch& arch() const { return *arch_; }
  virtual const File& file() const = 0;
  virtual Bytes build_id() const = 0;      // empty if it has none
  virtual Address image_base() const = 0;  // where the file's first byte is, once loaded

  // Of the instruction set, as the file's attributes name them: RISC-V's, such as "zcmp", and
  // "mclass" for a Cortex-M. Some give encodings other meanings.
  std::span<const std::string> extensions() const { return extensions_; }

  // If so, a pointer always has a relocation. If not, any number may be an address.
  bool position_independent() const { return position_independent_; }

  // Both are sorted and disjoint. `code` is as narrow as the file allows, and lies in `segments`.
  std::span<const Segment> segments() const { return segments_; }
  std::span<const Segment> code() const { return code_; }

  // From `address` to the end of its segment, or of its stretch of code. Empty if it is in none.
  Bytes bytes_at(Address address) const { return rest_of(segments_, address); }
  Bytes code_at(Address address) const { return rest_of(code_, address); }
  virtual bool is_read_only(Address address) const = 0;  // once relocated

  // Pointers to where the system starts a process, and to the functions that its loader calls.
  virtual std::optional<Address> entry_point() const = 0;
  virtual std::vector<Address> initialisers() const = 0;

  // The stubs through which imports are called, by address, and the table that they jump through.
  virtual std::vector<Range> stub_sections() const = 0;
  virtual std::optional<Address> import_table() const = 0;

  virtual const std::vector<Symbol>& symbols() const = 0;  // by address

  // The best name for the function that holds `address`, or null.
  const Symbol* function_at(Address address) const;

  // A symbol without a size is taken to end with its entry, or else at the next symbol.
  Range extent_of(const Symbol& symbol) const;

  virtual const std::vector<Relocation>& relocations() const = 0;  // by place
  virtual const Relocation* relocation_at(Address place) const = 0;

  // The word at `place` after relocation, for a program loaded at its link-time address.
  virtual std::optional<Address> pointer_at(Address place) const = 0;

  // Most precise first.
  std::span<const RowSource* const> sources() const { return source_pointers_; }

  // Those that have a landing pad, by address, from what RowSource::find_lsda gave. Throws if the
  // table is corrupt.
  virtual std::vector<CallSite> call_sites(Address lsda, Range function) const = 0;

  virtual std::vector<Segment> stack_map_sections() const = 0;

 protected:
  // Null and empty sources are dropped.
  void add_source(std::unique_ptr<RowSource> source);

  // The emulator asks for these at every instruction, so a reader fills them in once.
  const Arch* arch_ = nullptr;
  std::vector<std::string> extensions_;
  bool position_independent_ = false;
  std::span<const Segment> segments_;
  std::span<const Segment> code_;

 private:
  static Bytes rest_of(std::span<const Segment> segments, Address address) {
    const Segment* segment = find_containing(segments, address);
    return segment == nullptr ? Bytes() : segment->bytes.subspan(address - segment->range.begin);
  }

  std::vector<std::unique_ptr<RowSource>> sources_;
  std::vector<const RowSource*> source_pointers_;
};

}  // namespace unspool
