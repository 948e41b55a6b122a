#include "walker/modules/kernel.h"

#include <llvm/Support/MemoryBuffer.h>

#include "arch/host.h"
#include "walker/modules/file_search.h"

namespace unspool {
namespace {

constexpr const char* kRunning = "/proc/kallsyms";

// Files under /proc and /sys have no size, and cannot be mapped. Empty if it cannot be read.
File read_whole(const std::string& path) {
  auto buffer = llvm::MemoryBuffer::getFileAsStream(path);
  if (!buffer) return {};
  const std::shared_ptr<llvm::MemoryBuffer> owner = std::move(*buffer);
  return {path, bytes_of(owner->getBuffer()), owner};
}

File perfs_copy(Bytes build_id) try {
  return build_id.empty() ? File() : map_file(in_build_id_cache(build_id) + "/kallsyms");
} catch (const Error&) {
  return {};
}

bool is_running(Bytes build_id, const perf::Description& recording) {
  if (!build_id.empty())
    return as_text(read_whole("/sys/kernel/notes").bytes).contains(as_text(build_id));
  return recording.kinds.empty() || recording.kernel_release == running_kernel_release();
}

}  // namespace

KernelNames::KernelNames(const std::string& path) {
  if (path.empty()) return;
  in_context(path, [&] {
    symbols_ =
        path == kRunning ? Kallsyms(read_whole(path)) : Kallsyms::of_any_order(map_file(path));
    if (symbols_->empty())
      fail("it has no symbols with addresses; copy /proc/kallsyms as root, who alone sees them");
  });
}

void KernelNames::prepare(const perf::Description& recording) {
  if (symbols_ || reading_.valid()) return;
  const auto recorded = recording.build_ids.find(perf::kKernelName);
  const Bytes id = recorded == recording.build_ids.end() ? Bytes() : recorded->second;
  const bool is_this_kernel = is_running(id, recording);
  const bool is_unnamed = id.empty() && recording.kernel_release.empty();
  Kallsyms copy(perfs_copy(id));
  // The kernel takes longer to list its symbols than a small recording takes to walk.
  if (!(is_this_kernel || is_unnamed) || copy.address_of(anchor_.first)) {
    symbols_ = std::move(copy);
    has_newer_list_ = is_this_kernel;
    return;
  }
  reading_ = std::async(std::launch::async, [copy, anchor = anchor_, is_this_kernel] {
    Kallsyms running(read_whole(kRunning));
    // A recording that was cut short has only the kernel's random address to tell it by.
    const bool is_right =
        is_this_kernel ? !running.empty() : running.address_of(anchor.first) == anchor.second;
    return is_right ? running : copy;
  });
}

std::optional<Kallsyms::Symbol> KernelNames::symbol_at(Address address) {
  const auto look_up = [&] {
    if (!shift_)
      shift_ = symbols_->address_of(anchor_.first).value_or(anchor_.second) - anchor_.second;
    return symbols_->function_at(address + *shift_);
  };
  const std::optional<Kallsyms::Symbol> symbol = look_up();
  // perf's copy is from its first recording of that kernel, and may have other modules.
  if ((symbol && symbol->module.empty()) || !std::exchange(has_newer_list_, false)) return symbol;
  Kallsyms running(read_whole(kRunning));
  if (running.empty()) return symbol;
  replaced_ = std::exchange(symbols_, std::move(running));
  shift_.reset();
  return look_up();
}

const Place& KernelNames::place_at(uint64_t pc, bool after_call) {
  const auto [known, is_new] = places_[after_call].try_emplace(pc, Place{perf::kKernelName});
  Place& place = known->second;
  if (!is_new) return place;
  if (reading_.valid()) symbols_.emplace(reading_.get());
  if (!symbols_) return place;
  const std::optional<Kallsyms::Symbol> symbol = symbol_at(pc - after_call);
  // After a reboot the kernel has moved as a whole, but each module on its own.
  if (!symbol || (!symbol->module.empty() && *shift_ != 0)) return place;
  if (!symbol->module.empty()) place.module = symbol->module;
  place.address = pc;
  place.function = symbol->name;
  place.function_start = symbol->address - *shift_;
  return place;
}

void KernelNames::add_frames(Bytes chain, std::vector<Frame>& frames) {
  for (ByteReader reader(chain); reader.remaining() >= sizeof(uint64_t);) {
    const bool after_call = reader.offset() > 0;
    const uint64_t pc = reader.u64();
    frames.push_back({pc, &place_at(pc, after_call)});
  }
}

std::string KernelNames::problem() const {
  if (places_[0].empty() || (symbols_ && !symbols_->empty())) return "";
  return "kernel frames have no names; pass --kallsyms a copy of that machine's /proc/kallsyms, "
         "made as root";
}

}  // namespace unspool
