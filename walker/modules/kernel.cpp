#include "walker/modules/kernel.h"

#include <llvm/Support/MemoryBuffer.h>

#include <filesystem>

#include "arch/host.h"
#include "walker/modules/file_search.h"

namespace unspool {
namespace {

// Files under /proc and /sys have no size, and cannot be mapped. Empty if it cannot be read.
File read_whole(const std::string& path) {
  auto buffer = llvm::MemoryBuffer::getFileAsStream(path);
  if (!buffer) return {};
  const std::shared_ptr<llvm::MemoryBuffer> owner = std::move(*buffer);
  return {path, bytes_of(owner->getBuffer()), owner};
}

bool is_running(Bytes build_id, const perf::Description& recording) {
  if (!build_id.empty())
    return as_text(read_whole("/sys/kernel/notes").bytes).contains(as_text(build_id));
  return recording.kinds.empty() || recording.kernel_release == running_kernel_release();
}

}  // namespace

KernelNames::KernelNames(const std::string& path) {
  if (!path.empty())
    symbols_.emplace(in_context(
        path, [&] { return path == "/proc/kallsyms" ? read_whole(path) : map_file(path); }));
}

void KernelNames::prepare(const perf::Description& recording) {
  if (symbols_ || reading_.valid()) return;
  const auto recorded = recording.build_ids.find(perf::kKernelName);
  const Bytes id = recorded == recording.build_ids.end() ? Bytes() : recorded->second;
  const std::string cached = id.empty() ? "" : in_build_id_cache(id) + "/kallsyms";
  reading_ = std::async(
      std::launch::async, [cached, anchor = anchor_, is_this_kernel = is_running(id, recording),
                           is_unnamed = id.empty() && recording.kernel_release.empty()] {
        // perf's copy is from its first recording of that kernel, and may lack the modules of this
        // one.
        if (is_this_kernel || is_unnamed) {
          Kallsyms running(read_whole("/proc/kallsyms"));
          // A recording that was cut short has only the kernel's random address to tell it by.
          if (is_this_kernel ? !running.empty() : running.address_of(anchor.first) == anchor.second)
            return running;
        }
        std::error_code ignored;
        return Kallsyms(std::filesystem::is_regular_file(cached, ignored) ? read_whole(cached)
                                                                          : File());
      });
}

const Place& KernelNames::place_at(uint64_t pc, bool after_call) {
  const auto [known, is_new] = places_[after_call].try_emplace(pc, Place{perf::kKernelName});
  Place& place = known->second;
  if (!is_new) return place;
  if (reading_.valid()) symbols_.emplace(reading_.get());
  if (!symbols_) return place;
  if (!shift_)
    shift_ = symbols_->address_of(anchor_.first).value_or(anchor_.second) - anchor_.second;
  const Kallsyms::Symbol* symbol = symbols_->function_at(pc - after_call + *shift_);
  // After a reboot the kernel has moved as a whole, but each module on its own.
  if (symbol == nullptr || (!symbol->module.empty() && *shift_ != 0)) return place;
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
