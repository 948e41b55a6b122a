#include <filesystem>

#include "base/output_file.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "cli/output.h"
#include "compiler/safepoint_table.h"
#include "compiler/store.h"

namespace unspool::cli {
namespace {

struct Options {
  std::vector<std::string> inputs;
  std::string output;
  std::string store;
  TableOptions table;
};

Stored compile_and_write(const Options& options, const Binary& binary) {
  if (!options.store.empty())
    return compile_into_store(options.store, binary, options.table.compile());
  const std::string path =
      options.output.empty() ? binary.elf().file().path + ".uwt" : options.output;
  OutputFile output(path, Output::sidecar);
  Compiled compiled = compile(binary, options.table.compile());
  output.write(compiled.sidecar.bytes());
  output.commit();
  return {std::move(compiled), path, false};
}

std::string as_json(const std::string& file, const Stored& stored) {
  const Sidecar& sidecar = stored.compiled.sidecar;
  const uwt_header& header = sidecar.header();
  return json_line([&](Json& json) {
    json.attribute("file", json_text(file));
    json.attribute("output", json_text(stored.path));
    json.attribute("arch", json_text(sidecar.arch().name));
    json.attribute("build_id", to_hex(sidecar.section(UWT_BUILD_ID)));
    if ((header.flags & UWT_ID_IS_CONTENT_HASH) != 0) json.attribute("content_hash", true);
    json.attribute("bytes", header.size);
    json.attribute("functions", header.functions);
    json.attribute("rows", header.rows);
    json.attribute("unsupported_rows", header.unsupported_rows);
    json.attribute("repaired_functions", header.repaired_functions);
    json.attribute("safepoints", safepoint_count(sidecar));
    json.attribute("safepoint_bytes", safepoint_bytes(sidecar));
    json.attribute("reused", stored.reused);
  });
}

std::string as_text(const Stored& stored) {
  const uwt_header& header = stored.compiled.sidecar.header();
  std::string text =
      fmt::format("{}: {} for {} of {} ({})", printable(stored.path), counted(header.size, "byte"),
                  counted(header.rows, "row"), counted(header.functions, "function"),
                  stored.compiled.sidecar.arch().name);
  if (header.unsupported_rows > 0)
    text += ", " + counted(header.unsupported_rows, "unsupported row");
  if (header.repaired_functions > 0)
    text += ", " + counted(header.repaired_functions, "repaired function");
  if (const size_t count = safepoint_count(stored.compiled.sidecar); count > 0)
    text += ", " + counted(count, "stack-map record");
  return text + (stored.reused ? ", already in the store\n" : "\n");
}

Exit run(const Options& options, const std::string& format) {
  if (!options.output.empty() && !options.store.empty())
    fail("give either -o or --store, not both");
  std::error_code ignored;
  if (!options.output.empty() &&
      (options.inputs.size() > 1 || std::filesystem::is_directory(options.inputs[0], ignored))) {
    fail("-o names one output; for several inputs or a directory, use --store");
  }
  return for_each_input(options.inputs, [&](const File& file) {
    const Stored stored = compile_and_write(options, open_binary(file, options.table.debug));
    return Outcome{format == "json" ? as_json(file.path, stored) : as_text(stored),
                   describe_damage(stored.compiled.damage)};
  });
}

}  // namespace

Command compile_command() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "compile",
      .summary = "Compile a binary's unwind information into a sidecar",
      .example = "unspool compile /lib/x86_64-linux-gnu/libc.so.6 -o libc.uwt",
      .options =
          std::vector<Option>{
              {"ELF", &options->inputs, "Binaries, or directories of them", "", {}, true},
              {"-o,--output", &options->output, "Write here, not to ELF.uwt", "OUT"},
              {"--store", &options->store, "Keep sidecars here by build id, and reuse them",
               "DIR"}} +
          options->table.all_options(),
      .run = [options](const std::string& format) { return run(*options, format); },
  };
}

}  // namespace unspool::cli
