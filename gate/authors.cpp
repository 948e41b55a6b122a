#include "gate/authors.h"

#include <elf.h>

#include "base/text.h"
#include "formats/object/linked_objects.h"
#include "gate/startup_code.h"

namespace unspool {
namespace {

bool is_assembly_file(std::string_view name) {
  return matches_any(name, {"*.[sS]", "*.sx", "*.asm", "*.ASM", "*.nasm"});
}

bool is_compiled_file(std::string_view name) {
  return matches_any(name, {"*.[cCmdf]", "*.cc", "*.c[px][px]", "*.c++", "*.mm", "*.rs", "*.ll",
                            "*.f90", "*.adb", "*.zig", "*.swift", "*-cgu.*"});
}

bool is_startup_file(const std::string& path) {
  return matches_any("/" + path, {"*/crt[1in].[cSs]", "*/[rS]crt1.c", "*/crtstuff.c",
                                  "*/crtbegin.c", "*/sysdeps/*/start.S"});
}

// "GNU C17 12.2.0" of "GNU C17 12.2.0 -O2", and rustc of "clang LLVM (rustc version 1.63.0)".
std::string compiler_in(std::string_view producer) {
  if (const size_t rustc = producer.find("rustc version"); rustc != std::string_view::npos)
    producer.remove_prefix(rustc);
  for (const std::string_view end : {" -", " (", ")", ";"})
    producer = producer.substr(0, producer.find(end));
  return std::string(producer);
}

bool overlaps(std::span<const Range> ranges, Range function) {
  return std::ranges::any_of(ranges, [&](Range each) { return each.contains(function.begin); });
}

// A compiler names its source in the symbol table, and CMake and Meson in the object's name.
std::optional<Author> author_of_object(const ObjectFile& object, const Compilers& compilers) {
  const auto file = std::ranges::find(object.symbols(), STT_FILE, &ObjectSymbol::type);
  const std::string name = file == object.symbols().end() ? "" : std::string(file->name);
  if (is_startup_file(name)) return Author{Origin::startup, "", name};
  if (is_assembly_file(name)) return Author{Origin::assembly, "", name};
  if (is_compiled_file(name)) return Author{Origin::compiler, compilers.of(name), name};
  if (matches_any(object.file().member.empty() ? object.file().path : object.file().member,
                  {"*.[sS].o", "*.asm.o"}))
    return Author{Origin::assembly};
  return std::nullopt;
}

}  // namespace

const std::string& Compilers::of(std::string_view source) const {
  return matches_any(source, {"*.rs", "*-cgu.*"}) ? of_rust : of_the_rest;
}

Authors::Authors(const Binary& binary, std::span<const CheckedFunction> functions,
                 SourceLines& lines)
    : binary_(binary),
      lines_(lines),
      stubs_(binary.stub_sections()),
      startup_(find_startup_code(binary, functions)) {
  for (const std::string& name : read_compilers(binary.elf())) {
    std::string& names = name.starts_with("rustc") ? compilers_.of_rust : compilers_.of_the_rest;
    names += (names.empty() ? "" : " or ") + name;
  }
  if (compilers_.of_rust.empty()) compilers_.of_rust = "rustc";
}

bool Authors::is_linkers(Range function, const Symbol* symbol) const {
  if (overlaps(stubs_, function)) return true;
  // What GNU ld and lld call the stubs that lengthen a branch or change its mode.
  return binary_.arch().link_register && symbol != nullptr && !symbol->global &&
         symbol->name.starts_with("__") &&
         matches_any(symbol->name, {"__*_veneer", "__*_from_thumb", "__*_from_arm",
                                    "__AArch64*Thunk_*", "__ARMv*Thunk_*", "__Thumb*Thunk_*"});
}

bool Authors::is_startup(Range function) const { return overlaps(startup_, function); }

bool Authors::is_go(Range function) const {
  return std::ranges::any_of(binary_.sources(), [&](const RowSource* source) {
    return source->kind() == Source::gopclntab &&
           find_containing(source->entries(), function.begin) != nullptr;
  });
}

std::optional<Author> Authors::from_debug_information(Range function) {
  const std::optional<SourceUnit> unit = lines_.unit_at(function.begin);
  if (!unit) return std::nullopt;
  if (is_startup_file(unit->path)) return Author{Origin::startup, "", unit->path};
  if (unit->is_assembly || is_assembly_file(unit->name))
    return Author{Origin::assembly, "", unit->path};
  if (unit->producer.empty() && !is_compiled_file(unit->name)) return std::nullopt;
  return Author{Origin::compiler, compiler_in(unit->producer), unit->path};
}

std::optional<Author> Authors::from_file_symbol(Range function) {
  if (const LinkedObjects* objects = binary_.objects()) {
    const std::optional<LinkedObjects::Place> place = objects->place_of(function.begin);
    return place ? author_of_object(objects->members()[place->member].object, compilers_)
                 : std::nullopt;
  }
  if (!locals_) {
    locals_ = read_local_symbols(binary_.elf());
    if (locals_->empty() && binary_.debug_file() != nullptr)
      locals_ = read_local_symbols(*binary_.debug_file());
  }
  const auto local = std::ranges::lower_bound(*locals_, function.begin, {}, &LocalSymbol::address);
  if (local == locals_->end() || !function.contains(local->address)) return std::nullopt;
  const std::string file(local->file);
  if (is_assembly_file(file)) return Author{Origin::assembly, "", file};
  if (!local->is_certain) return std::nullopt;
  if (is_startup_file(file)) return std::nullopt;  // or else is_startup() would have said
  if (is_compiled_file(file)) return Author{Origin::compiler, compilers_.of(file), file};
  return std::nullopt;
}

Author Authors::author_of(Range function, const Symbol* symbol) {
  if (is_linkers(function, symbol)) return {Origin::linker};
  // Go's toolchain writes the rows of its assembly too.
  if (is_go(function)) return {Origin::compiler, "Go's toolchain"};
  if (std::optional<Author> author = from_debug_information(function)) return *author;
  if (is_startup(function)) return {Origin::startup};
  if (std::optional<Author> author = from_file_symbol(function)) return *author;
  if (symbol != nullptr && matches_any(symbol->name, {"_R[A-Z]*", "_ZN*17h????????????????E*"}))
    return {Origin::compiler, compilers_.of_rust};
  if (symbol != nullptr && symbol->name.starts_with("_Z"))
    return {Origin::compiler, compilers_.of_the_rest};
  return {Origin::unknown};
}

bool Authors::is_toolchain(Range function, const Symbol* symbol) {
  if (is_linkers(function, symbol)) return true;
  return is_startup(function) && author_of(function, symbol).origin == Origin::startup;
}

}  // namespace unspool
