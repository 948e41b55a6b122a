#include "verifier/model/helpers.h"

#include <linux/bpf.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace unspool::model {

const Helper& find_helper(int32_t id) {
  using enum Helper::Result;
  static constexpr auto kHelpers = std::to_array<Helper>({
      {BPF_FUNC_map_lookup_elem, "mk", map_value},
      {BPF_FUNC_map_lookup_percpu_elem, "mkx", map_value},
      {BPF_FUNC_map_update_elem, "mkvx"},
      {BPF_FUNC_map_delete_elem, "mk"},
      {BPF_FUNC_map_push_elem, "mvx"},
      {BPF_FUNC_map_pop_elem, "mv"},
      {BPF_FUNC_map_peek_elem, "mv"},
      {BPF_FUNC_task_storage_get, "mxvx", map_value},
      {BPF_FUNC_task_storage_delete, "mx"},
      {BPF_FUNC_spin_lock, "x"},
      {BPF_FUNC_spin_unlock, "x"},

      {BPF_FUNC_probe_read, "wsx"},
      {BPF_FUNC_probe_read_user, "wsx"},
      {BPF_FUNC_probe_read_kernel, "wsx"},
      {BPF_FUNC_copy_from_user, "wsx"},
      {BPF_FUNC_copy_from_user_task, "wsxxx"},
      {BPF_FUNC_probe_read_str, "wsx", length},
      {BPF_FUNC_probe_read_user_str, "wsx", length},
      {BPF_FUNC_probe_read_kernel_str, "wsx", length},
      {BPF_FUNC_skb_load_bytes, "xxws"},
      {BPF_FUNC_xdp_load_bytes, "xxws"},
      {BPF_FUNC_strncmp, "rsx"},

      {BPF_FUNC_get_stack, "xwsx", length},
      {BPF_FUNC_get_task_stack, "xwsx", length},
      {BPF_FUNC_get_stackid, "xmx"},
      {BPF_FUNC_read_branch_records, "xwsx"},
      {BPF_FUNC_perf_event_read, "mx"},
      {BPF_FUNC_perf_event_read_value, "mxws"},
      {BPF_FUNC_perf_prog_read_value, "xws"},

      {BPF_FUNC_ktime_get_ns, ""},
      {BPF_FUNC_ktime_get_boot_ns, ""},
      {BPF_FUNC_ktime_get_coarse_ns, ""},
      {BPF_FUNC_ktime_get_tai_ns, ""},
      {BPF_FUNC_jiffies64, ""},
      {BPF_FUNC_get_prandom_u32, ""},
      {BPF_FUNC_get_smp_processor_id, ""},
      {BPF_FUNC_get_numa_node_id, ""},
      {BPF_FUNC_get_current_pid_tgid, ""},
      {BPF_FUNC_get_ns_current_pid_tgid, "xxws"},
      {BPF_FUNC_get_current_uid_gid, ""},
      {BPF_FUNC_get_current_cgroup_id, ""},
      {BPF_FUNC_get_current_comm, "ws"},
      {BPF_FUNC_get_current_task, ""},
      {BPF_FUNC_get_current_task_btf, "", kernel_object},
      {BPF_FUNC_task_pt_regs, "x", kernel_object},
      {BPF_FUNC_get_attach_cookie, "x"},
      {BPF_FUNC_get_func_ip, "x"},

      {BPF_FUNC_perf_event_output, "xmxrs"},
      {BPF_FUNC_ringbuf_output, "mrsx"},
      {BPF_FUNC_ringbuf_reserve, "mpx", memory},
      {BPF_FUNC_ringbuf_submit, "xx"},
      {BPF_FUNC_ringbuf_discard, "xx"},
      {BPF_FUNC_ringbuf_query, "mx"},
      {BPF_FUNC_trace_printk, "rs"},
      {BPF_FUNC_trace_vprintk, "rsrs"},
      {BPF_FUNC_snprintf, "wsxrs"},
      {BPF_FUNC_send_signal, "x"},
      {BPF_FUNC_send_signal_thread, "x"},

      {BPF_FUNC_tail_call, "xmp"},
      {BPF_FUNC_loop, "xxxp"},
  });
  const auto* found = std::ranges::find(kHelpers, id, &Helper::id);
  if (found == kHelpers.end()) fail("it calls helper {}, which the model does not know", id);
  return *found;
}

}  // namespace unspool::model
