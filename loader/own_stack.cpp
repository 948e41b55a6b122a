#include "loader/own_stack.h"

#include <link.h>
#include <ucontext.h>
#include <unistd.h>

#include <chrono>

#include "compiler/compile.h"
#include "formats/elf/binary.h"
#include "runtime/unspool.h"

namespace unspool {
namespace {

constexpr unsigned kLinks = 128;
constexpr size_t kDeepestOwnStack = 8 * UWT_MAX_FRAMES;
constexpr uint64_t kRoomForMappings = 1 << 20;

using Link = void (*)(unsigned depth, FunctionRef<void()> work);
Link link_at(unsigned depth);

// Frames of 32 to 272 bytes, as in ordinary code.
template <unsigned kIndex>
[[gnu::noinline]] void link(unsigned depth, FunctionRef<void()> work) {
  std::array<uint8_t, 16 + kIndex * 7 % 16 * 16> locals;
  if (depth <= 1) {
    work();
  } else {
    link_at(depth - 1)(depth - 1, work);
  }
  asm volatile("" : : "r"(locals.data()), "n"(kIndex) : "memory");
}

Link link_at(unsigned depth) {
  static constexpr auto kAll =
      []<unsigned... kIndices>(std::integer_sequence<unsigned, kIndices...>) {
        return std::array<Link, kLinks>{link<kIndices>...};
      }(std::make_integer_sequence<unsigned, kLinks>());
  return kAll[depth % kLinks];
}

// Slots of other frames lie between a sanitizer's guards, so it must not watch this.
[[gnu::no_sanitize_address]] bool read_own_memory(void* /*context*/, uint64_t address, void* buffer,
                                                  size_t size) {
  const auto* source = std::bit_cast<const volatile uint8_t*>(static_cast<uintptr_t>(address));
  for (size_t i = 0; i < size; ++i) static_cast<uint8_t*>(buffer)[i] = source[i];
  return true;
}

}  // namespace

KernelUnwinder unwinder_for_self(std::span<const OwnModule> modules, uint64_t spare_bytes) {
  uint64_t bytes = kRoomForMappings + spare_bytes;
  for (const OwnModule& module : modules) bytes += arena_bytes_for(module.sidecar);
  KernelUnwinder unwinder(KernelUnwinder::Trigger::request, bytes);
  std::vector<uwt_mapping> mappings;
  for (const OwnModule& module : modules) {
    const uint32_t offset = unwinder.add_table(module.sidecar);
    std::ranges::copy(mappings_of(module.sidecar, offset, module.bias, module.mapped),
                      std::back_inserter(mappings));
  }
  unwinder.set_process(getpid(), modules[0].sidecar.arch(), mappings);
  return unwinder;
}

std::vector<OwnModule> compile_own_modules() {
  std::vector<std::pair<std::string, uint64_t>> loaded;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* list) {
        static_cast<decltype(loaded)*>(list)->emplace_back(info->dlpi_name, info->dlpi_addr);
        return 0;
      },
      &loaded);
  loaded[0].first = "/proc/self/exe";
  std::vector<OwnModule> modules;
  for (const auto& [path, bias] : loaded) {
    const Binary binary(open_input(path.contains('/') ? path : "[vdso]"));
    const std::vector<Segment>& code = binary.elf().code();
    if (code.empty()) continue;
    modules.push_back({compile(binary, {}).sidecar,
                       bias,
                       {code.front().range.begin + bias, code.back().range.end + bias}});
  }
  return modules;
}

void call_at_depth(unsigned depth, FunctionRef<void()> work) { link_at(depth)(depth, work); }

[[gnu::noinline]] std::vector<uint64_t> walk_own_stack(std::span<const OwnModule> modules) {
  std::vector<std::shared_ptr<unspool_table>> tables;
  std::vector<unspool_module> mapped;
  for (const OwnModule& module : modules) {
    const Bytes bytes = module.sidecar.bytes();
    tables.emplace_back(unspool_open_memory(bytes.data(), bytes.size(), nullptr), unspool_close);
    mapped.push_back({module.mapped.begin, module.mapped.end, module.bias, tables.back().get()});
  }
  std::ranges::sort(mapped, {}, &unspool_module::start);
  const unspool_space space{mapped.data(), mapped.size(), read_own_memory, nullptr};

  std::vector<uint64_t> pcs(kDeepestOwnStack);
  ucontext_t context;
  getcontext(&context);
  unspool_registers registers;
  unspool_registers_from_context(&registers, &context);
  pcs.resize(unspool_walk(&space, &registers, pcs.data(), pcs.size(), nullptr));
  pcs.erase(pcs.begin());  // this function's own frame
  return pcs;
}

[[gnu::noinline]] std::vector<uint64_t> sample_and_compare(KernelUnwinder& unwinder,
                                                           std::span<const OwnModule> modules) {
  std::vector<uint64_t> pcs;
  unwinder.object().run();
  unwinder.drain([&](const uwt_stack& stack, std::span<const uint64_t> /*kernel_pcs*/) {
    pcs.assign(stack.pcs, stack.pcs + (stack.end == UWT_ROOT ? stack.depth : 0));
  });
  if (pcs.empty()) {
    fail("the unwinder did not reach the root of our own stack");
  }
  // The two walks leave this function from different calls.
  const std::vector<uint64_t> host = walk_own_stack(modules);
  if (host.size() < 2 || host.size() > pcs.size() ||
      !std::equal(host.rbegin(), host.rend() - 1, pcs.rbegin())) {
    fail("the kernel and the host runtime disagree on our own stack");
  }
  return pcs;
}

[[gnu::noinline]] double nanoseconds_per_run(const KernelObject& object,
                                             FunctionRef<void()> reset) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times(1001);
  for (double& time : times) {
    reset();
    const Clock::time_point start = Clock::now();
    object.run();
    time = std::chrono::duration<double, std::nano>(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

Measurement measure_unwinder(uint64_t table_bytes) {
  constexpr unsigned kDepth = 100;
  const std::vector<OwnModule> modules = compile_own_modules();
  KernelUnwinder unwinder = unwinder_for_self(modules, table_bytes);
  Measurement measurement{unwinder.report(), 0, 0};
  call_at_depth(kDepth, [&] {
    measurement.frames = sample_and_compare(unwinder, modules).size();
    const double time = nanoseconds_per_run(unwinder.object(), [&] { unwinder.drain(); });
    measurement.ns_per_frame = time / static_cast<double>(measurement.frames);
  });
  return measurement;
}

}  // namespace unspool
