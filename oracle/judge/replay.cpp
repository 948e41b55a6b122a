#include "oracle/judge/replay.h"

namespace unspool::oracle {
namespace {

using trace::Tag;

std::string_view read_name(ByteReader& reader) {
  return as_text(reader.bytes(reader.read<trace::Name>().size));
}

}  // namespace

Replay::Replay(File file) : file_(std::move(file)) {
  ByteReader reader(file_.bytes);
  if (reader.read<Tag>() == Tag::machine) machine_ = find_machine(read_name(reader));
  if (machine_ == nullptr) fail("not a trace");
  arch_ = find_arch(machine_->name);
  for (const std::string_view name : machine_->registers)
    ours_.push_back(name.empty() ? kNoRegister : arch_->find_register(name).value());
  kept_in_calls_ = arch_->callee_saved | RegisterSet::of(kSp);
  for (const unsigned link : machine_->links) kept_in_calls_.insert(ours_[link]);
  read_all(nullptr);
}

void Replay::for_each_state(FunctionRef<void(const State&)> visit) { read_all(&visit); }

// How a frame ends comes after its samples, so a first pass, without `visit`, reads all but those.
void Replay::read_all(const FunctionRef<void(const State&)>* visit) {
  const bool is_first_pass = visit == nullptr;
  Values values{};
  for (ByteReader reader(file_.bytes);;) {
    switch (reader.read<Tag>()) {
      case Tag::machine: read_name(reader); break;
      case Tag::file: {
        const std::string_view path = read_name(reader);
        if (is_first_pass) files_.emplace_back(path);
        break;
      }
      case Tag::site: {
        const auto site = reader.read<trace::Site>();
        if (site.file >= files_.size()) fail("a site is in no file");
        if (is_first_pass) sites_.push_back(site);
        break;
      }
      case Tag::line: {
        const uint64_t address = reader.u64();
        const Bytes bytes = reader.bytes(trace::kLineSize);
        if (!is_first_pass) lines_[address] = bytes.data();
        break;
      }
      case Tag::caller: {
        const auto record = reader.read<trace::Caller>();
        read_registers(reader, values);
        if (!is_first_pass) break;
        Caller& caller = caller_of(record.frame);
        caller = {
            Caller::Fate::never_left, record.in_hindsight != 0, record.pc, record.sp, {}, values};
        caller.values[kSp] = record.sp;
        break;
      }
      case Tag::exit: {
        const auto exit = reader.read<trace::Exit>();
        if (is_first_pass) note(exit);
        break;
      }
      case Tag::sample: {
        const auto sample = reader.read<trace::Sample>();
        read_registers(reader, values);
        if (sample.site >= sites_.size()) fail("a sample is of no site");
        if (is_first_pass) {
          caller_of(std::ranges::max(sample.frames));
        } else {
          (*visit)(state_of(sample, values));
        }
        break;
      }
      case Tag::end: instructions_ = reader.read<trace::End>().instructions; return;
      default: fail("an unknown record is at offset {:#x}", reader.offset());
    }
  }
}

void Replay::read_registers(ByteReader& reader, Values& values) const {
  for (const unsigned number : RegisterSet(reader.read<trace::RegisterMask>())) {
    if (number >= ours_.size() || ours_[number] == kNoRegister) fail("an unknown register");
    values[ours_[number]] = reader.u64();
  }
}

void Replay::note(const trace::Exit& exit) {
  Caller& caller = caller_of(exit.frame);
  caller.fate =
      exit.way == trace::Exit::Way::returned ? Caller::Fate::returned : Caller::Fate::jumped_away;
  caller.sp_on_return = exit.sp;
  for (unsigned number = 0; number < ours_.size(); ++number) {
    if ((exit.changed >> number & 1) != 0) caller.changed.insert(ours_[number]);
  }
}

Caller& Replay::caller_of(uint64_t frame) {
  if (frame > file_.bytes.size()) fail("a frame's number is too large");
  if (frame >= callers_.size()) callers_.resize(frame + 1);
  return callers_[frame];
}

State Replay::state_of(const trace::Sample& sample, const Values& values) {
  State state{sample.site, sample.during_call, values, arch_->general(), {}, {}};
  if (sample.during_call) state.valid = state.valid & kept_in_calls_;
  for (unsigned i = 0; i < state.frames.size(); ++i)
    state.frames[i] = {&callers_[sample.frames[i]], (sample.doubted >> i & 1) != 0};

  const auto window = [](uint64_t address, uint64_t lines) {
    return Range{trace::line_of(address), trace::line_of(address) + lines * trace::kLineSize};
  };
  state.recorded[0] = window(values[kSp] - trace::kBelowSp, sample.lines);
  const Caller& caller = *state.frames[0].caller;
  if (caller.fate != Caller::Fate::unknown && !caller.in_hindsight)
    state.recorded[1] = window(caller.values[kSp] - trace::kBelowCfa, trace::kLinesAroundCfa);
  return state;
}

bool Replay::read(const State& state, uint64_t address, void* buffer, size_t size) const {
  for (auto* out = static_cast<uint8_t*>(buffer); size > 0;) {
    if (!state.recorded[0].contains(address) && !state.recorded[1].contains(address)) return false;
    const auto line = lines_.find(trace::line_of(address));
    if (line == lines_.end()) return false;
    const uint64_t offset = address % trace::kLineSize;
    const size_t part = std::min(size, trace::kLineSize - offset);
    out = std::copy_n(line->second + offset, part, out);
    address += part;
    size -= part;
  }
  return true;
}

std::optional<uint64_t> Replay::word_at(const State& state, uint64_t address) const {
  uint64_t word = 0;
  if (!read(state, address, &word, arch_->word_size)) return std::nullopt;
  return word;
}

}  // namespace unspool::oracle
