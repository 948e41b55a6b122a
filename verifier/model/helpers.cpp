#include "verifier/model/helpers.h"

#include <linux/bpf.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace unspool::model {

namespace {

const Helper* look_up(int32_t id) {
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
      {BPF_FUNC_loop, "xfcp", number, "nc"},
      {BPF_FUNC_for_each_map_elem, "mfcx", number, "mkvc"},
      {BPF_FUNC_find_vma, "xxfcx", number, "ooc"},
      {BPF_FUNC_user_ringbuf_drain, "mfcx", number, "oc"},
      {BPF_FUNC_dynptr_read, "wsxxx"},
      {BPF_FUNC_dynptr_data, "xxp", memory},

      {BPF_FUNC_current_task_under_cgroup, "mx"},
      {BPF_FUNC_get_current_ancestor_cgroup_id, "x"},
      {BPF_FUNC_override_return, "xx"},
      {BPF_FUNC_probe_write_user, "xrs"},
      {BPF_FUNC_d_path, "xrs"},
      {BPF_FUNC_get_func_arg_cnt, "x"},
      {BPF_FUNC_per_cpu_ptr, "xx", kernel_object_or_null},
      {BPF_FUNC_this_cpu_ptr, "x", kernel_object},
      {BPF_FUNC_seq_printf, "xrsrs"},
      {BPF_FUNC_seq_write, "xrs"},

      {BPF_FUNC_redirect, "xx"},
      {BPF_FUNC_redirect_map, "mxx"},
      {BPF_FUNC_clone_redirect, "xxx"},
      {BPF_FUNC_xdp_adjust_head, "xx"},
      {BPF_FUNC_xdp_adjust_meta, "xx"},
      {BPF_FUNC_xdp_adjust_tail, "xx"},
      {BPF_FUNC_xdp_get_buff_len, "x"},
      {BPF_FUNC_xdp_store_bytes, "xxrs"},
      {BPF_FUNC_xdp_output, "xmxrs"},
      {BPF_FUNC_skb_output, "xmxrs"},
      {BPF_FUNC_skb_store_bytes, "xxrsx"},
      {BPF_FUNC_skb_pull_data, "xx"},
      {BPF_FUNC_skb_adjust_room, "xxxx"},
      {BPF_FUNC_l3_csum_replace, "xxxxx"},
      {BPF_FUNC_l4_csum_replace, "xxxxx"},
      {BPF_FUNC_csum_diff, "rsrsx"},
      {BPF_FUNC_fib_lookup, "xrsx"},
      {BPF_FUNC_get_socket_cookie, "x"},
      {BPF_FUNC_sk_storage_get, "mxvx", map_value},
  });
  const auto* found = std::ranges::find(kHelpers, id, &Helper::id);
  return found == kHelpers.end() ? nullptr : found;
}

}  // namespace

const Helper& find_helper(int32_t id) {
  const Helper* helper = look_up(id);
  if (helper == nullptr) fail("it calls helper {}, which the model does not know", id);
  return *helper;
}

bool takes_callback(int32_t id) {
  const Helper* helper = look_up(id);
  return helper != nullptr && !helper->callback.empty();
}

}  // namespace unspool::model
