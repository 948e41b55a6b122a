// Each decoder's effects against execution, opcode by opcode: whatever an instruction changes must
// be within what we say it may, and what we model must be exact.
//
// This is a slice. With UNSPOOL_EVERY_OPCODE set, as by scripts/sweep-instructions, it is the
// whole.
#include <unicorn/unicorn.h>

#include <filesystem>

#include "base/text.h"
#include "emulator/decode/decoder.h"
#include "tests/support/encodings.h"
#include "tests/support/prediction.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

struct Processor {
  std::string name;
  std::string target;
  std::string command;  // that runs the runner; see also run_on_cortex_m()
  Mode mode = Mode::standard;
  std::vector<std::string> extensions{};

  friend std::ostream& operator<<(std::ostream& out, const Processor& processor) {
    return out << processor.name;
  }
};

// x86 runs natively: qemu has no AVX-512, and takes some encodings for others.
const std::vector<Processor> kProcessors{
    {"x86_64", "x86_64", ""},
    {"i386", "i386", ""},
    {"aarch64", "aarch64", "qemu-aarch64 -cpu max,pauth-impdef=on,sve-default-vector-length=32"},
    {"arm", "arm", "qemu-arm -cpu max"},
    {"thumb", "arm", "qemu-arm -cpu max", Mode::alternate},
    {"cortex_m", "arm", "", Mode::alternate, {"mclass"}},
    {"riscv64", "riscv64",
     "qemu-riscv64 -cpu $(qemu-riscv64 -cpu help | grep -ow max || echo "
     "rv64,v=on,vext_spec=v1.0,Zfh=on,zk=on,zks=on),vlen=256"},
};

// These would ask something of the system, wait for it, or stop the runner from going on.
bool must_not_run(llvm::StringRef opcode, const Located& located) {
  if (!opcode.consume_front("t2")) opcode.consume_front("t");
  for (const char* start :
       {"SYS",    "INT",    "SVC",  "ECALL", "HVC",    "SMC",      "VMCALL", "VMMCALL",
        "VMFUNC", "TDCALL", "SEAM", "ENCL",  "GETSEC", "SENDUIPI", "IN8",    "IN16",
        "IN32",   "INSB",   "INSW", "INSL",  "OUT",    "RDMSR",    "WRMSR",  "MWAIT",
        "UMWAIT", "TPAUSE", "WFI",  "WRS_",  "WRPKRU", "XRSTOR",   "SETEND"}) {
    if (opcode.starts_with(start)) return true;
  }
  // Unicorn's Cortex-M is older than MVE, and takes some of that for other instructions.
  return located->flow >= Flow::trap || opcode.starts_with("MVE_");
}

// One memory is full of pointers into itself, for returns to go to, and the other is noise.
trial_memories make_memories(const Arch& arch, std::mt19937_64& random) {
  trial_memories memories{};
  const auto pointer = [&] { return TRIAL_DATA + random() % (TRIAL_DATA_SIZE / 8) * 8; };
  for (uint64_t& word : memories.words[0])
    word = pointer() | (arch.word_size == 4 ? pointer() << 32 : 0);
  for (uint64_t& word : memories.words[1]) word = random();
  return memories;
}

// An address needs a pointer, and perhaps a small index. Arithmetic is tried better with any bits.
trial_registers draw_registers(const Arch& arch, unsigned round, std::mt19937_64& random) {
  trial_registers registers{};
  for (const Register reg : arch.all()) {
    const uint64_t pointer = TRIAL_DATA + TRIAL_DATA_SIZE / 4 + random() % 128 * 64;
    const uint64_t small = random() % 48;
    const uint64_t noise = low_bits(random(), arch.size_of(reg) * 8);
    uint64_t value = pointer;
    if (round % 4 != 0 && reg != kSp && random() % 2 == 0) value = small;
    if ((round % 4 == 3 && reg != kSp && random() % 4 != 0) || reg >= arch.general_count)
      value = noise;
    value_of(arch, registers, reg) = value;
  }
  registers.flags = random() % 16;
  return registers;
}

void run_on_cortex_m(const trial_memories& memories, std::vector<trial>& trials) {
  uc_engine* engine = nullptr;
  uc_context* fresh = nullptr;
  ASSERT_EQ(uc_open(UC_ARCH_ARM, static_cast<uc_mode>(UC_MODE_THUMB | UC_MODE_MCLASS), &engine), 0);
  uc_mem_map(engine, TRIAL_DATA, TRIAL_DATA_SIZE, UC_PROT_READ | UC_PROT_WRITE);
  uc_mem_map(engine, TRIAL_THUMB_CODE, TRIAL_CODE_SIZE, UC_PROT_ALL);
  uc_context_alloc(engine, &fresh);
  uc_context_save(engine, fresh);
  const auto each_register = [&](trial_registers& registers, auto access) {
    for (int i = 0; i < 13; ++i) access(engine, UC_ARM_REG_R0 + i, &registers.general[i]);
    access(engine, UC_ARM_REG_SP, &registers.general[13]);
    access(engine, UC_ARM_REG_LR, &registers.general[14]);
    for (int i = 0; i < 16; ++i) access(engine, UC_ARM_REG_D0 + i, &registers.floating[i]);
    registers.flags <<= 28;
    access(engine, UC_ARM_REG_APSR_NZCV, &registers.flags);
    registers.flags >>= 28;
  };
  std::vector<uint64_t> data(TRIAL_DATA_SIZE / 8);
  for (trial& each : trials) {
    const uint64_t start = each.before.pc;
    const uint64_t* original = memories.words[each.memory];
    uc_context_restore(engine, fresh);
    uc_mem_write(engine, TRIAL_DATA, original, TRIAL_DATA_SIZE);
    uc_mem_write(engine, start, each.code, each.size);
    uc_ctl_remove_cache(engine, start, start + each.size);
    each_register(each.before, uc_reg_write);
    const bool ran = uc_emu_start(engine, start | 1, start + each.size, 0, 1) == UC_ERR_OK;
    each_register(each.after, uc_reg_read);
    uc_reg_read(engine, UC_ARM_REG_PC, &each.after.pc);
    if (!ran) each.after.pc = start;
    uc_mem_read(engine, TRIAL_DATA, data.data(), TRIAL_DATA_SIZE);
    if (std::memcmp(data.data(), original, TRIAL_DATA_SIZE) == 0) continue;
    for (size_t i = 0; i < data.size() && each.change_count < TRIAL_CHANGES; ++i) {
      if (data[i] != original[i]) each.changes[each.change_count++] = {i * 8, data[i]};
    }
  }
  uc_context_free(fresh);
  uc_close(engine);
}

class Effects : public testing::TestWithParam<Processor> {
 protected:
  struct Tally {
    size_t ran = 0;
    size_t unconfirmed_widths = 0;
    bool is_width_confirmed = false;
    std::string mistake;
  };

  Located decode(const trial& each) {
    return decoder_.decode({each.code, each.size}, {each.before.pc, GetParam().mode});
  }
  Prediction predict(const trial& each) {
    return {arch_, decode(each), each, bytes_of(memories_.words[each.memory])};
  }

  void add_trials(const std::string& opcode, const Code& code, unsigned rounds) {
    const Address area = is_thumb_ ? TRIAL_THUMB_CODE : TRIAL_CODE;
    const Range traps{area, area + TRIAL_CODE_SIZE};
    const Address start = area + TRIAL_CODE_SIZE / 2;
    const Located located = decoder_.decode(code, {start, GetParam().mode});
    if (located->flow == Flow::undecodable) refused_[opcode] = to_hex(code);
    if (must_not_run(opcode, located)) return;
    for (unsigned round = 0; round < rounds; ++round) {
      trial each{};
      std::copy_n(code.begin(), located.size, each.code);
      each.size = located.size;
      each.alternate = is_thumb_ || (arch_.name == "aarch64" && random_() % 3 == 0);
      each.memory = located->flow == Flow::next ? 1 : 0;
      each.before = draw_registers(arch_, round, random_);
      each.before.pc = start;
      // It must leave the traps alone, and come down on one as that was meant to be read.
      const Prediction prediction = predict(each);
      const uint64_t to = prediction.destination().value_or(0);
      const bool changes_mode =
          located->switches_mode ||
          (arch_.has_thumb && to != located.end() &&
           (is_thumb_ ? !located->is_direct() && !located->keeps_mode : to % 4 != 0));
      if (prediction.writes(traps) || Range{start - 16, located.end()}.contains(to) ||
          (changes_mode && traps.contains(to)))
        continue;
      each.number = trials_.size();
      trials_.push_back(each);
      opcodes_.push_back(&tallies_[opcode]);
    }
  }

  void run_in_runner() {
    if (!std::filesystem::exists(scratch("runner"))) {
      must_run(fmt::format("{}gcc -O1 -static -fno-pic -fno-stack-protector {} {} -o runner",
                           target(GetParam().target).gnu,
                           arch_.has_thumb ? "-marm" : "-Wl,--no-relax",
                           source_path("corpus/effects/runner.c")));
    }
    write_file("memories", as_text(bytes_of(std::span(&memories_, 1))));
    write_file("trials", as_text(bytes_of(trials_)));
    must_run(fmt::format(
        "ulimit -c 0; (for start in $(seq 1000); do {} ./runner memories && exit; done; false) "
        "<trials >results",
        GetParam().command));
    const std::string results = read_file("results");
    trials_.resize(results.size() / sizeof(trial));
    std::memcpy(trials_.data(), results.data(), bytes_of(trials_).size());
  }

  void run_trials() {
    if (GetParam().extensions.empty()) {
      run_in_runner();
    } else {
      run_on_cortex_m(memories_, trials_);
    }
    for (const trial& each : trials_) {
      if (each.after.pc == each.before.pc) continue;  // it faulted
      Tally& tally = *opcodes_.at(each.number);
      ++tally.ran;
      const Prediction prediction = predict(each);
      if (const std::optional<bool> is_confirmed = prediction.is_width_confirmed(each)) {
        tally.is_width_confirmed |= *is_confirmed;
        ++tally.unconfirmed_widths;
      }
      if (const std::string mistake = prediction.mistake_in(each); !mistake.empty()) {
        const Bytes code(each.code, each.size);
        tally.mistake = fmt::format("{} ({}): {}", disassembler_.text_of(code, decode(each)),
                                    to_hex(code), mistake);
      }
    }
    trials_.clear();
    opcodes_.clear();
    decoder_.trim();
  }

  const Arch& arch_ = target(GetParam().target).arch();
  const bool is_thumb_ = GetParam().mode == Mode::alternate;
  std::mt19937_64 random_{7};
  Decoder decoder_{arch_, GetParam().extensions};
  Disassembler disassembler_{arch_, GetParam().extensions};
  trial_memories memories_ = make_memories(arch_, random_);
  std::vector<trial> trials_;
  std::vector<Tally*> opcodes_;  // of each trial
  std::map<std::string, Tally> tallies_;
  std::map<std::string, std::string> refused_;  // an encoding that LLVM decodes, and we do not
};
INSTANTIATE_TEST_SUITE_P(All, Effects, testing::ValuesIn(kProcessors),
                         [](const auto& each) { return each.param.name; });

TEST_P(Effects, CoverWhatEachOpcodeReallyDoes) {
  constexpr size_t kTrialsAtOnce = 20'000;
  const bool is_whole = std::getenv("UNSPOOL_EVERY_OPCODE") != nullptr;
  const EncodingSearch search =
      is_whole ? EncodingSearch{3'000'000, 12, true} : EncodingSearch{40'000, 1, false};
  const LlvmMc llvm(arch_, GetParam().extensions, is_thumb_);
  const auto encodings = find_encodings(arch_, llvm, is_thumb_, search, random_);
  for (const auto& [opcode, codes] : encodings) {
    for (const Code& code : codes) add_trials(opcode, code, is_whole ? 4 : 2);
    if (trials_.size() >= kTrialsAtOnce) run_trials();
  }
  run_trials();

  size_t opcodes_run = 0;
  size_t trials_run = 0;
  for (const auto& [opcode, tally] : tallies_) {
    opcodes_run += tally.ran > 0 ? 1 : 0;
    trials_run += tally.ran;
    EXPECT_TRUE(tally.mistake.empty()) << opcode << ": " << tally.mistake;
    // One store in 256 happens to leave its last byte as it was.
    EXPECT_TRUE(tally.is_width_confirmed || tally.unconfirmed_widths < 3)
        << opcode << ": it stores less than we say";
  }
  fmt::print("figure: instructions on {}: {} opcodes found, {} ran, in {} trials; {} refused\n",
             GetParam().name, encodings.size(), opcodes_run, trials_run, refused_.size());
  for (const auto& [opcode, code] : refused_) {
    if (is_whole) fmt::print("refused: {} ({})\n", opcode, code);
  }
  EXPECT_GT(opcodes_run, 100);
}

}  // namespace
}  // namespace unspool::test
