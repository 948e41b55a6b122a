// Teaches the eBPF unwinder what the host's walks have found, so that it can finish such stacks
// alone.
#pragma once

#include "loader/kernel_unwinder.h"
#include "walker/walk/one_stack.h"

namespace unspool {

class Publisher {
 public:
  explicit Publisher(KernelUnwinder& unwinder) : unwinder_(unwinder) {}

  // Gives each module that the stack goes through its plain table, unless it has one.
  void add_tables(const Arch& arch, const Trail& trail);

  // From a stack that the kernel did not finish, or finished wrongly.
  void learn(const Stack& stack, const Trail& trail);

  // Changes whenever something is learnt.
  uint64_t version() const { return version_; }

  // If the process has a managed runtime with a layout, its generated code is left to the host.
  void publish(uint32_t pid, uint64_t image, const Arch& arch, const AddressSpace& space,
               bool has_layout);

  // The kernel has found `file_address` for `pc`. From then on it can walk that file in a process
  // that has not been published, once publish_strangers() has been called.
  void learn_file(const AddressSpace& space, uint64_t pc, uint64_t file_address);
  void publish_strangers();

  // The rules that the kernel had for the frames of a stack.
  void find_rules(uint32_t generation, const AddressSpace& space, std::span<WalkedFrame> frames);

  // Returns whether the kernel had any of its rules. Every process that maps it is published anew.
  bool forget(Module& module);

 private:
  // Where the kernel finds the rules of one module: mappings at link-time addresses.
  struct Plan {
    std::map<Address, uwt_mapping> mappings;                   // disjoint, and by their ends
    std::map<const uwt_header*, uint32_t> tables;              // their offsets in the arena
    std::map<Address, std::optional<int64_t>> switch_offsets;  // nothing once two have been seen
    std::vector<uint64_t> origins;  // the file addresses of its first byte
    bool tracks_all = false;
  };

  // A cache of the kernel's rules, as the kernel has one.
  struct Found {
    uint64_t address = 0;
    uint32_t generation = 0;
    const uwt_opcode* rule = nullptr;
  };
  static constexpr size_t kFoundRules = 4096;

  Plan& plan_of(Module& module, const Arch& arch);
  void learn(const Arch& arch, const Trail::Step& step, Method method, bool is_root);
  void learn_rule(const Arch& arch, const Site& site, const Rule& rule, bool finds_null);
  void use_table(Module& module, const Sidecar& sidecar, Range range);
  void use_rule(const Arch& arch, const Site& site, const Lowered& rule);
  void replace(Plan& plan, Range range, std::span<const uwt_mapping> mappings);
  const uwt_opcode* rule_at(const Plan& plan, Address address) const;

  void place(const Mapping& mapping, const Arch& arch, std::vector<uwt_mapping>& all) const;
  const uwt_opcode* rule_for_stranger(std::span<const uwt_mapping> list, const AddressSpace& space,
                                      uint64_t address) const;

  KernelUnwinder& unwinder_;
  std::unordered_map<Module*, Plan> plans_;
  std::vector<Found> found_rules_{kFoundRules};
  uint64_t version_ = 0;
  std::optional<uint64_t> strangers_version_;
};

}  // namespace unspool
