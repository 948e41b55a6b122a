#include "fuzz/process_files.h"

#include <linux/perf_event.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Compression.h>

#include "fuzz/elf_builder.h"

namespace unspool::fuzz {
namespace {

constexpr uint64_t kBias = 0x4000'0000;
constexpr uint64_t kStack = 0x7000'0000;
constexpr uint64_t kStackSize = 256;
constexpr uint32_t kPid = 0x7fff'0000;  // above any real one, whose files would be looked for

// From perf's own part of the format.
constexpr uint32_t kAttr = 64, kBuildId = 67, kFinishedRound = 68, kFeature = 80, kCompressed = 81;
constexpr uint64_t kArchFeature = 6, kFileHeaderSize = 104;

std::string padded(std::string text, size_t alignment) {
  return text.append(llvm::alignTo(text.size(), alignment) - text.size(), '\0');
}

std::string words(unsigned size, std::initializer_list<uint64_t> values) {
  std::string text;
  for (const uint64_t value : values) text += raw(value).substr(0, size);
  return text;
}

std::string quads(std::initializer_list<uint64_t> values) { return words(8, values); }

struct Process {
  const Arch& arch;
  std::string path;
  Range code;
  uint64_t code_offset;

  explicit Process(const ElfFile& library)
      : arch(library.arch()),
        path(library.file().path + '\0'),
        code{library.code().at(0).range.begin + kBias, library.code()[0].range.end + kBias},
        code_offset(library.code()[0].bytes.data() - library.file().bytes.data()) {}

  uint64_t value_of(Register reg) const {
    return reg <= kFp ? kStack + 32 * reg : code.begin + code.size() / 8 * 4;
  }

  std::string stack() const {
    std::string text;
    for (uint64_t i = 0; text.size() < kStackSize; i += 16)
      text += words(arch.word_size, {kStack + text.size() + 32, code.begin + i % code.size()});
    return text;
  }
};

std::string perf_record(uint32_t type, const std::string& body) {
  const uint16_t size = sizeof(perf_event_header) + body.size();
  return raw(perf_event_header{type, PERF_RECORD_MISC_USER, size}) + body;
}

std::string perf_events(const Process& process) {
  const std::string ids = raw(kPid) + raw(kPid);
  uint64_t time = 0;
  const auto event = [&](uint32_t type, const std::string& body) {
    return perf_record(type, padded(body, 8) + ids + raw(++time));
  };
  const std::string mapping =
      ids + quads({process.code.begin, process.code.size(), process.code_offset});
  std::string text = event(PERF_RECORD_COMM, ids + "name" + '\0');
  text += event(PERF_RECORD_MMAP, mapping + process.path);
  text += event(PERF_RECORD_MMAP2, mapping + quads({0, 0, 0, PF_R | PF_X}) + process.path);
  text += event(PERF_RECORD_FORK, ids + ids + raw(time));

  std::string registers;
  const std::vector<Register>& order = process.arch.perf_order;
  for (const unsigned index : RegisterSet(process.arch.perf_mask))
    registers += raw(index < order.size() ? process.value_of(order[index]) : 0);
  text += perf_record(PERF_RECORD_SAMPLE,
                      raw(process.code.begin) + ids + quads({++time, process.arch.word_size / 4U}) +
                          registers + raw(kStackSize) + process.stack() + raw(kStackSize));
  text += event(PERF_RECORD_LOST, quads({0, 1}));
  return text + event(PERF_RECORD_EXIT, ids + ids + raw(time));
}

std::string note(uint32_t type, const std::string& body) {
  return words(4, {5, body.size(), type}) + padded("CORE", 8) + padded(body, 4);
}

}  // namespace

std::vector<std::string> recordings_of(const ElfFile& library) {
  const Process process(library);
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
                     PERF_SAMPLE_STACK_USER;
  attr.sample_id_all = 1;
  attr.sample_regs_user = process.arch.perf_mask;
  attr.sample_stack_user = kStackSize;
  const std::string events = perf_events(process) + perf_record(kFinishedRound, "");
  const std::string arch = raw(16) + padded(std::string(process.arch.name), 16);

  const std::string attrs = raw(attr) + quads({0, 0});
  const uint64_t data = kFileHeaderSize + attrs.size();
  const std::string file = "PERFILE2" +
                           quads({kFileHeaderSize, attrs.size(), kFileHeaderSize, attrs.size(),
                                  data, events.size(), 0, 0, 1 << kArchFeature, 0, 0, 0}) +
                           attrs + events + quads({data + events.size() + 16, arch.size()}) + arch;

  const std::string pipe =
      "PERFILE2" + quads({16}) + perf_record(kAttr, raw(attr) + quads({1})) +
      perf_record(kFeature, raw(kArchFeature) + arch) +
      perf_record(kBuildId, raw(kPid) + padded("an id", 24) + padded("/other", 8));
  llvm::SmallVector<uint8_t> compressed;
  llvm::compression::zstd::compress(llvm::arrayRefFromStringRef(events), compressed);
  return {file, pipe + events, pipe + perf_record(kCompressed, std::string(as_text(compressed)))};
}

std::string core_of(const ElfFile& library) {
  const Process process(library);
  const unsigned word_size = process.arch.word_size;
  std::string status(process.arch.core_registers_offset, '\0');
  for (const Register reg : process.arch.core_order)
    status += words(word_size, {process.value_of(reg)});
  const std::string notes =
      note(NT_PRSTATUS, status) + note(NT_PRPSINFO, padded(raw(kPid), 96 + 16)) +
      note(NT_AUXV, words(word_size, {AT_ENTRY, kBias + library.entry(), AT_PHDR, kBias, AT_EXECFN,
                                      kStack + kStackSize, AT_SYSINFO_EHDR, 0})) +
      note(NT_FILE,
           words(word_size, {1, 1, process.code.begin, process.code.end, process.code_offset}) +
               process.path);
  std::string core = build_elf(
      {&process.arch,
       {{"", 0, notes, 0, SHT_NOTE, PT_NOTE}, {"", kStack, process.stack() + process.path}}});
  return core.replace(offsetof(Elf64_Ehdr, e_type), sizeof(uint16_t), raw<uint16_t>(ET_CORE));
}

}  // namespace unspool::fuzz
