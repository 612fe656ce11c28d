//! The layouts and constants of rdma-core, under its own names. A test checks each against its header.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

/// A field is `name: type`, or `name = "its path in C": type`. `..` ends a structure of which only the start is read.
macro_rules! structures {
    ($($name:ident { $($field:ident $(= $path:literal)?: $type:ty,)* } $(..$partial:ident)?;)*) => {
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type,)* }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: every field is a number, a pointer or an optional function.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        #[cfg(test)]
        fn layout_facts() -> Vec<String> {
            let mut facts = Vec::new();
            $(
                let name = stringify!($name);
                let relation = ["==" $(, { stringify!($partial); ">=" })?];
                facts.push(format!("sizeof(struct {name}) {} {}", relation[relation.len() - 1], size_of::<$name>()));
                $(if !stringify!($field).starts_with('_') {
                    let path = [stringify!($field) $(, $path)?];
                    let (path, offset) = (path[path.len() - 1], std::mem::offset_of!($name, $field));
                    facts.push(format!("offsetof(struct {name}, {path}) == {offset}"));
                    facts.push(format!("sizeof(((struct {name} *)0)->{path}) == {}", size_of::<$type>()));
                })*
            )*
            facts
        }
    };
}

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub const $name: $type = $value;)*

        #[cfg(test)]
        fn constant_facts() -> Vec<String> {
            vec![$(format!("{} == {}", stringify!($name), $name),)*]
        }
    };
}

pub type Gid = [u8; 16];
type Post<Queue, Request> = Option<unsafe extern "C" fn(*mut Queue, *mut Request, *mut *mut Request) -> c_int>;

structures! {
    ibv_device { _ops: [usize; 2], _node_type: c_int, transport_type: c_int, name: [c_char; 64], } ..more;
    ibv_context {
        _before_poll: [usize; 12],
        poll_cq = "ops.poll_cq": Option<unsafe extern "C" fn(*mut c_void, c_int, *mut ibv_wc) -> c_int>,
        req_notify_cq = "ops.req_notify_cq": Option<unsafe extern "C" fn(*mut c_void, c_int) -> c_int>,
        _before_receive: [usize; 7],
        post_srq_recv = "ops.post_srq_recv": Post<ibv_srq, ibv_recv_wr>,
        _before_send: [usize; 4],
        post_send = "ops.post_send": Post<ibv_qp, ibv_send_wr>,
        _after_send: [usize; 6],
        _cmd_fd: c_int,
        async_fd: c_int,
    } ..more;
    ibv_device_attr {
        _identity: [u64; 12], _numbers: [u32; 4], max_qp_wr: c_int, _limits: [c_int; 4], max_cqe: c_int,
        _regions: [c_int; 2], max_qp_rd_atom: c_int, _responders: [c_int; 2], max_qp_init_rd_atom: c_int,
        _others: [c_int; 14], max_srq_wr: c_int, _max_srq_sge: c_int, _keys: [u8; 3], phys_port_cnt: u8,
    };
    ibv_port_attr {
        state: u32, _max_mtu: u32, active_mtu: u32, gid_tbl_len: c_int, _port_cap_flags: u32, max_msg_sz: u32,
        _counters: [u32; 2], _pkey_tbl_len: u16, lid: u16, _manager: [u8; 7], active_width: u8, active_speed: u8,
        _phys_state: u8, link_layer: u8, flags: u8, _port_cap_flags2: u16,
    };
    ibv_gid_entry { _align: [u64; 0], gid: Gid, gid_index: u32, _port_num: u32, gid_type: u32, _ndev_ifindex: u32, };
    ibv_async_event { element: *mut c_void, event_type: u32, };
    ibv_mr { _owners: [usize; 4], _handle: u32, lkey: u32, rkey: u32, };
    ibv_comp_channel { _context: usize, fd: c_int, } ..more;
    ibv_srq { _context: usize, srq_context: *mut c_void, } ..more;
    ibv_srq_attr { max_wr: u32, max_sge: u32, srq_limit: u32, };
    ibv_srq_init_attr { srq_context: *mut c_void, attr: ibv_srq_attr, };
    ibv_qp { _owners: [usize; 6], _handle: u32, qp_num: u32, } ..more;
    ibv_qp_cap { max_send_wr: u32, _max_recv_wr: u32, max_send_sge: u32, _max_recv_sge: u32, max_inline_data: u32, };
    ibv_qp_init_attr {
        _qp_context: usize, send_cq: *mut c_void, recv_cq: *mut c_void, srq: *mut ibv_srq, cap: ibv_qp_cap,
        qp_type: u32, sq_sig_all: c_int,
    };
    ibv_global_route { _align: [u64; 0], dgid: Gid, _flow_label: u32, sgid_index: u8, hop_limit: u8, _class: u8, };
    ibv_ah_attr { grh: ibv_global_route, dlid: u16, _service: [u8; 3], is_global: u8, port_num: u8, };
    ibv_qp_attr {
        qp_state: u32, _cur_qp_state: u32, path_mtu: u32, _path_and_key: [u32; 2], rq_psn: u32, sq_psn: u32,
        dest_qp_num: u32, qp_access_flags: u32, _cap: ibv_qp_cap, ah_attr: ibv_ah_attr, _alt_ah_attr: ibv_ah_attr,
        _partitions: [u16; 2], _draining: [u8; 2], max_rd_atomic: u8, max_dest_rd_atomic: u8, min_rnr_timer: u8,
        port_num: u8, timeout: u8, retry_cnt: u8, rnr_retry: u8, _alternative: [u8; 2], _rate_limit: u32,
    };
    ibv_sge { addr: u64, length: u32, lkey: u32, };
    ibv_send_wr {
        wr_id: u64, _next: usize, sg_list: *mut ibv_sge, num_sge: c_int, opcode: u32, send_flags: u32, _imm_data: u32,
        remote_addr = "wr.rdma.remote_addr": u64, rkey = "wr.rdma.rkey": u32, _other_forms: [u64; 9],
    };
    ibv_recv_wr { wr_id: u64, _next: usize, sg_list: *mut ibv_sge, num_sge: c_int, };
    ibv_wc { wr_id: u64, status: u32, _opcode: u32, _vendor_err: u32, byte_len: u32, _imm_data: u32, qp_num: u32, _source: [u32; 4], };
}

constants! {
    IBV_TRANSPORT_IB: c_int = 0;
    IBV_PORT_ACTIVE: u32 = 4;
    IBV_LINK_LAYER_ETHERNET: u8 = 2;
    IBV_QPF_GRH_REQUIRED: u8 = 1;
    IBV_GID_TYPE_ROCE_V2: u32 = 2;
    IBV_MTU_256: u32 = 1;
    IBV_FORK_DISABLED: c_int = 0;
    IBV_FORK_UNNEEDED: c_int = 2;

    IBV_EVENT_CQ_ERR: u32 = 0;
    IBV_EVENT_DEVICE_FATAL: u32 = 8;
    IBV_EVENT_PORT_ERR: u32 = 10;
    IBV_EVENT_SRQ_ERR: u32 = 14;
    IBV_EVENT_SRQ_LIMIT_REACHED: u32 = 15;

    IBV_ACCESS_LOCAL_WRITE: u32 = 1;
    IBV_ACCESS_REMOTE_WRITE: u32 = 2;
    IBV_ACCESS_REMOTE_READ: u32 = 4;

    IBV_SRQ_LIMIT: c_int = 2;
    IBV_QPT_RC: u32 = 2;
    IBV_QPS_INIT: u32 = 1;
    IBV_QPS_RTR: u32 = 2;
    IBV_QPS_RTS: u32 = 3;

    IBV_QP_STATE: c_int = 1 << 0;
    IBV_QP_ACCESS_FLAGS: c_int = 1 << 3;
    IBV_QP_PKEY_INDEX: c_int = 1 << 4;
    IBV_QP_PORT: c_int = 1 << 5;
    IBV_QP_AV: c_int = 1 << 7;
    IBV_QP_PATH_MTU: c_int = 1 << 8;
    IBV_QP_TIMEOUT: c_int = 1 << 9;
    IBV_QP_RETRY_CNT: c_int = 1 << 10;
    IBV_QP_RNR_RETRY: c_int = 1 << 11;
    IBV_QP_RQ_PSN: c_int = 1 << 12;
    IBV_QP_MAX_QP_RD_ATOMIC: c_int = 1 << 13;
    IBV_QP_MIN_RNR_TIMER: c_int = 1 << 15;
    IBV_QP_SQ_PSN: c_int = 1 << 16;
    IBV_QP_MAX_DEST_RD_ATOMIC: c_int = 1 << 17;
    IBV_QP_DEST_QPN: c_int = 1 << 20;

    IBV_WR_RDMA_WRITE: u32 = 0;
    IBV_WR_SEND: u32 = 2;
    IBV_WR_RDMA_READ: u32 = 4;
    IBV_SEND_INLINE: u32 = 8;
    IBV_WC_SUCCESS: u32 = 0;
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    #[test]
    #[ignore = "needs rdma-core's headers, which `cargo xtask rdma` installs"]
    fn the_header_agrees() {
        let mut cc = Command::new("cc");
        cc.args(["-fsyntax-only", "-include", "infiniband/verbs.h", "-xc", "-"]);
        let mut cc = cc.stdin(Stdio::piped()).spawn().unwrap();
        for fact in [super::layout_facts(), super::constant_facts()].concat() {
            writeln!(cc.stdin.as_mut().unwrap(), "_Static_assert({fact}, \"{fact}\");").unwrap();
        }
        assert!(cc.wait().unwrap().success());
    }
}
