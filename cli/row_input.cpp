#include "cli/row_input.h"

#include "cli/output.h"
#include "formats/object/linked_objects.h"

namespace unspool::cli {

RowInput::RowInput(std::string path, const TableOptions& options)
    : path_(std::move(path)), options_(options.compile()) {
  in_context(path_, [&] {
    const File file = open_input(path_);
    is_whole_ = has_sidecar_magic(file.bytes);
    if (is_whole_) {
      table_.emplace(file);
    } else {
      binary_.emplace(file, options.debug, Accept::objects);
      if (objects() == nullptr) return;
      for (const UnreadMember& member : objects()->unread())
        print_warning(
            fmt::format("skipped {}: {}", name_of_input(path_, member.name), member.cause));
    }
  });
}

const Sidecar& RowInput::table_for(Range scope) {
  // Each part costs a fraction of the whole. A repair looks at all the code anyway.
  constexpr unsigned kMostParts = 8;
  if (is_whole_) return *table_;
  is_whole_ = scope == kEveryAddress || options_.repair || ++parts_compiled_ > kMostParts;
  options_.scope = is_whole_ ? kEveryAddress : scope;
  Compiled compiled = in_context(path_, [&] { return compile(*binary_, options_); });
  for (const std::string& warning : describe_damage(compiled.damage)) {
    if (warned_.insert(warning).second) print_warning(fmt::format("{}: {}", path_, warning));
  }
  return table_.emplace(std::move(compiled.sidecar));
}

}  // namespace unspool::cli
