#include "oracle/record/trace_writer.h"

#include <cstring>

namespace unspool::oracle {

using trace::Tag;

TraceWriter::TraceWriter(const std::string& path, const Machine& machine)
    : out_(path, std::ios::binary) {
  put_name(Tag::machine, machine.name);
}

uint32_t TraceWriter::add_site(trace::Site site, std::string_view path) {
  auto file = files_.find(path);
  if (file == files_.end()) {
    file = files_.emplace(path, files_.size()).first;
    put_name(Tag::file, path);
  }
  site.file = file->second;
  put(Tag::site);
  put(site);
  return site_count_++;
}

void TraceWriter::update_lines(uint64_t first, uint64_t count) {
  constexpr uint64_t kPageSize = 4096;
  const uint8_t* bytes = nullptr;
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t address = first + i * trace::kLineSize;
    if (i == 0 || address % kPageSize == 0) {
      bytes = Guest::memory_at(address);
    } else if (bytes != nullptr) {
      bytes += trace::kLineSize;
    }
    if (bytes == nullptr) continue;
    const auto [found, is_new] = lines_.try_emplace(address);
    trace::Line& line = found->second;
    if (!is_new && std::memcmp(line.bytes.data(), bytes, trace::kLineSize) == 0) continue;
    line.address = address;
    std::memcpy(line.bytes.data(), bytes, trace::kLineSize);
    put(Tag::line);
    put(line);
  }
}

void TraceWriter::write(const trace::Caller& caller, const trace::Registers& registers) {
  put(Tag::caller);
  put(caller);
  put_registers(registers);
}

void TraceWriter::write(const trace::Exit& exit) {
  put(Tag::exit);
  put(exit);
}

void TraceWriter::write(const trace::Sample& sample, const trace::Registers& registers) {
  constexpr size_t kBufferSize = 1 << 20;
  put(Tag::sample);
  put(sample);
  put_registers(registers);
  if (pending_.size() > kBufferSize) flush();
}

void TraceWriter::finish(const trace::End& end) {
  put(Tag::end);
  put(end);
  flush();
}

void TraceWriter::put_name(Tag tag, std::string_view name) {
  put(tag);
  put(trace::Name{static_cast<uint32_t>(name.size())});
  pending_ += name;
}

void TraceWriter::put_registers(const trace::Registers& registers) {
  trace::RegisterMask changed = 0;
  for (unsigned reg = 0; reg < registers.size(); ++reg) {
    if (registers[reg] != last_registers_[reg]) changed |= 1U << reg;
  }
  put(changed);
  for (unsigned reg = 0; reg < registers.size(); ++reg) {
    if (registers[reg] != last_registers_[reg]) put(registers[reg]);
  }
  last_registers_ = registers;
}

void TraceWriter::flush() {
  out_ << pending_ << std::flush;
  pending_.clear();
}

}  // namespace unspool::oracle
