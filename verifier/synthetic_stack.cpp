#include "verifier/synthetic_stack.h"

namespace unspool {
namespace {

constexpr uint64_t kStackBottom = 0x4000'0000;

// A row whose CFA is not based on SP does not say how large its frame is.
constexpr uint64_t kUnknownFrameSize = 128;

}  // namespace

SyntheticStack::SyntheticStack(const Sidecar& sidecar) : sidecar_(sidecar) {
  for (uint32_t id = 0; id < sidecar.opcodes().size(); ++id) rows_.push_back(sidecar.row_of(id));
}

bool SyntheticStack::suits_outer_frames(const Sidecar& sidecar, uint32_t opcode) {
  const Row row = sidecar.row_of(opcode);
  const RegisterSet known = sidecar.tracked() | RegisterSet::of(kSp) | RegisterSet::of(kCfa);
  // A slot below SP, which a stale rule names, would be in the callee's frame.
  const auto is_stale = [&](Register reg) {
    return row.cfa.base == kSp && row[reg].base == kCfa &&
           row[reg].offset < -int64_t{row.cfa.offset};
  };
  for (const Register reg : row.moved()) {
    if (is_stale(reg)) return false;
  }
  return row.cfa.has_base() && known.contains(row.cfa.base) &&
         row.ra.kind == Location::Kind::memory && known.contains(row.ra.base) &&
         row.ra.addend == 0 && !row.signal_frame && !row.moved().contains(kSp);
}

void SyntheticStack::begin(Range row, uint32_t opcode) {
  page_numbers_.clear();
  pages_.clear();
  innermost_ = {row.begin,
                sidecar_.header().pc_mask,
                static_cast<uint32_t>(sidecar_.arch().general().bits()),
                0,
                {kStackBottom},
                0};
  if (sidecar_.arch().signs_return_addresses) innermost_.pc_mask |= uwt_mask_up_to(row.end);
  for (Register reg = kFp; reg < UWT_REGISTERS; ++reg)
    origins_[reg] = {Origin::Kind::innermost, reg};
  outermost_ = innermost_;
  lay_out(opcode);
}

bool SyntheticStack::add_caller(Range row, uint32_t opcode) {
  const Register base = rows_[opcode].cfa.base;
  const uint64_t pc = outermost_.after_call != 0 ? row.end : row.begin;
  if (return_address_.kind == Origin::Kind::fixed || (pc & outermost_.pc_mask) != pc) return false;
  if (base != kSp && origins_[base].kind == Origin::Kind::fixed) return false;
  set(return_address_, outermost_.pc = pc);
  lay_out(opcode);
  return true;
}

void SyntheticStack::set(Origin origin, uint64_t value) {
  if (origin.kind == Origin::Kind::innermost) innermost_.values[origin.where] = value;
  if (origin.kind != Origin::Kind::slot) return;
  const unsigned size = sidecar_.header().word_size;
  for (unsigned done = 0; done < size;) {
    const uint64_t address = origin.where + done;
    const auto [page, is_new] = page_numbers_.try_emplace(address / kPageSize, pages_.size());
    if (is_new) pages_.emplace_back();
    const unsigned count = std::min<uint64_t>(size - done, kPageSize - address % kPageSize);
    std::memcpy(&pages_[page->second][address % kPageSize],
                bytes_of(std::span(&value, 1)).data() + done, count);
    done += count;
  }
}

bool SyntheticStack::read(uint64_t address, std::span<uint8_t> buffer) const {
  while (!buffer.empty()) {
    const size_t count = std::min(buffer.size(), kPageSize - address % kPageSize);
    const auto page = page_numbers_.find(address / kPageSize);
    if (page == page_numbers_.end()) {
      std::memset(buffer.data(), 0, count);
    } else {
      std::memcpy(buffer.data(), &pages_[page->second][address % kPageSize], count);
    }
    address += count;
    buffer = buffer.subspan(count);
  }
  return true;
}

void SyntheticStack::choose(Register reg, uint64_t value) {
  if (reg >= UWT_REGISTERS || origins_[reg].kind == Origin::Kind::fixed) return;
  set(std::exchange(origins_[reg], {}), outermost_.values[reg] = value);
}

uint64_t SyntheticStack::address_of(const Location& location, uint64_t cfa) {
  choose(location.base, outermost_.values[kSp] + kUnknownFrameSize / 2);
  const uint64_t base = location.base < UWT_REGISTERS ? outermost_.values[location.base] : cfa;
  return low_bits(base + location.offset, sidecar_.header().word_size * 8);
}

SyntheticStack::Origin SyntheticStack::origin_of(const Location& location, uint64_t cfa) {
  if (location.kind == Location::Kind::memory)
    return {Origin::Kind::slot, address_of(location, cfa)};
  const bool is_copy = location.base < UWT_REGISTERS && location == Location::value(location.base);
  return is_copy ? std::exchange(origins_[location.base], {}) : Origin();
}

// Gives the registers and slots that the row reads values that put the caller just above it.
void SyntheticStack::lay_out(uint32_t opcode) {
  const Row& row = rows_[opcode];
  return_address_ = {};
  if (!row.cfa.has_base()) return;
  const bool loads = row.cfa.kind == Location::Kind::memory;
  constexpr int32_t kStackAlignment = 16;
  const int32_t frame_size = std::max(row.cfa.offset, 0) / kStackAlignment * kStackAlignment;
  uint64_t cfa = outermost_.values[kSp] + kUnknownFrameSize + frame_size;
  if (loads) {
    set(origin_of(row.cfa, 0), cfa - row.cfa.addend);
  } else {
    choose(row.cfa.base, cfa - row.cfa.offset);
    cfa = address_of(row.cfa, 0);
  }
  if (row.moved().contains(kSp)) set(origin_of(row[kSp], cfa), cfa);

  auto origins = origins_;
  for (const Register reg : row.moved() - RegisterSet::of(kSp))
    origins[reg] = origin_of(row[reg], cfa);
  const Origin return_address = origin_of(row.ra, cfa);
  set(return_address, 0);
  if (step(opcode, outermost_) != UWT_OK) return;
  for (Register reg = kFp; reg < UWT_REGISTERS; ++reg) {
    if (row.moved().contains(reg)) origins_[reg] = origins[reg];
    if ((outermost_.valid >> reg & 1) == 0) origins_[reg] = {};
  }
  return_address_ = return_address;
}

uwt_status SyntheticStack::step(uint32_t opcode, uwt_registers& regs) const {
  uwt_memory memory{[](void* self, uint64_t address, void* buffer, size_t size) {
                      return static_cast<const SyntheticStack*>(self)->read(
                          address, {static_cast<uint8_t*>(buffer), size});
                    },
                    const_cast<SyntheticStack*>(this)};
  return uwt_step(&sidecar_.table(), &sidecar_.opcodes()[opcode], &regs, &memory);
}

HostWalk SyntheticStack::walk(size_t max_frames) const {
  HostWalk result{{}, UWT_OK};
  for (uwt_registers regs = innermost_; result.end == UWT_OK;) {
    if (result.pcs.size() == max_frames) return {result.pcs, UWT_DEPTH_LIMIT};
    if (regs.pc == 0 && regs.after_call != 0) return {result.pcs, UWT_ROOT};
    result.pcs.push_back(regs.pc);
    result.end = step(sidecar_.lookup(regs.pc - regs.after_call), regs);
  }
  return result;
}

}  // namespace unspool
