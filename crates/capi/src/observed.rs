//! The way into every export, and the detour that it takes under `mpiexec --check` and `--profile`.
//!
//! An export is a test and a jump in assembly, because only there is the caller's address to be had for nothing. The
//! detour is one function for all procedures: it reads their arguments by the table.

use std::ffi::CStr;
use std::sync::{Arc, OnceLock};

use tern_observer::{self as observer, Ending};
use tern_procedures::{Direction, Procedure, Shape, procedures};
use tern_runtime::Communicator;

use crate::argument::Parameter;
use crate::objects::communicator::Comm;
use crate::objects::request;
use crate::{Abi, Handle, Meaning, Object, Reference, Value};

/// How many integer arguments travel in registers.
const REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };
const MOST_ARGUMENTS: usize = 14;
/// Their results are predefined, or were made before.
const MAKE_NOTHING: [&str; 3] = ["comm_get_parent", "type_create_f90", "type_get_value_index"];

/// Defines the export `$name`, which is signature number `$number` of the table. The detour's own arguments go in
/// floating-point registers, which no procedure uses.
#[macro_export]
macro_rules! entrance {
    ($name:ident, $number:literal, $usual:ident, $in_full:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                "cmp byte ptr [rip + {is_on}], 0", "je {usual}",
                "mov eax, {number}", "movq xmm0, rax",
                "movq xmm1, [rip + {abi}@GOTPCREL]", "movq xmm2, [rip + {in_full}@GOTPCREL]",
                "movq xmm3, [rsp]", "lea rax, [rsp + 8]", "movq xmm4, rax", "jmp {detour}",
                is_on = sym $crate::export::IS_ON, usual = sym $usual, number = const $number, abi = sym ABI,
                in_full = sym $in_full, detour = sym $crate::export::detour,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "adrp x9, {is_on}", "ldrb w9, [x9, :lo12:{is_on}]", "cbnz w9, 2f", "b {usual}",
                "2: mov x9, {number}", "fmov d0, x9",
                "adrp x9, {abi}", "add x9, x9, :lo12:{abi}", "fmov d1, x9",
                "adrp x9, {in_full}", "add x9, x9, :lo12:{in_full}", "fmov d2, x9",
                "fmov d3, x30", "mov x9, sp", "fmov d4, x9", "b {detour}",
                is_on = sym $crate::export::IS_ON, usual = sym $usual, number = const $number, abi = sym ABI,
                in_full = sym $in_full, detour = sym $crate::export::detour,
            );
        }
    };
}

struct Row {
    procedure: Procedure,
    parameters: Vec<(Parameter, Shape, Direction)>,
}

fn rows(abi: &'static Abi) -> &'static [Row] {
    static ROWS: OnceLock<Vec<Row>> = OnceLock::new();
    ROWS.get_or_init(|| {
        let describe = |&tern_procedures::Parameter { name, meaning, shape, direction, .. }: &_| {
            (Parameter { abi, name, meaning, width: meaning.width(abi.interface) }, shape, direction)
        };
        let procedures = procedures();
        let signatures = procedures.iter().flat_map(Procedure::signatures);
        let row = |it: tern_procedures::Signature| Row {
            procedure: it.procedure.clone(),
            parameters: it.parameters().map(describe).collect(),
        };
        signatures.map(row).collect()
    })
}

/// # Safety
/// Only [`entrance`] jumps here.
pub unsafe extern "C" fn detour(
    a: i64,
    b: i64,
    c: i64,
    d: i64,
    e: i64,
    f: i64,
    #[cfg(target_arch = "aarch64")] g: i64,
    #[cfg(target_arch = "aarch64")] h: i64,
    number: f64,
    abi: f64,
    in_full: f64,
    caller: f64,
    stack: f64,
) -> i32 {
    #[rustfmt::skip]
    type Export = unsafe extern "C" fn(i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64) -> i32;
    let [number, abi, in_full, caller, stack] = [number, abi, in_full, caller, stack].map(|it| it.to_bits() as usize);
    let registers: [_; REGISTERS] = [
        a,
        b,
        c,
        d,
        e,
        f,
        #[cfg(target_arch = "aarch64")]
        g,
        #[cfg(target_arch = "aarch64")]
        h,
    ];
    // SAFETY: the entrance has passed its library's ABI and function. In both calling conventions a function ignores
    // arguments beyond its own, and each integer takes 8 bytes of the stack.
    let (row, in_full) =
        unsafe { (&rows(&*(abi as *const Abi))[number], std::mem::transmute::<usize, Export>(in_full)) };
    let mut raw = [0; MOST_ARGUMENTS];
    for (index, raw) in raw[..row.parameters.len()].iter_mut().enumerate() {
        // SAFETY: as above.
        *raw =
            registers.get(index).copied().unwrap_or_else(|| unsafe { *(stack as *const i64).add(index - REGISTERS) });
    }
    let (arguments, mut code) = (Arguments { row, raw }, 0);
    observer::observe(row.procedure.name, caller, || {
        let before = arguments.before();
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = raw;
        // SAFETY: these are the application's arguments.
        code = unsafe { in_full(a, b, c, d, e, f, g, h, i, j, k, l, m, n) };
        arguments.note_if_freed(before);
        if code == 0 { arguments.note_outputs() } else { Ending::Failed }
    });
    code
}

struct Arguments {
    row: &'static Row,
    raw: [i64; MOST_ARGUMENTS],
}

/// A handle that the call may free, with its communicator if it is one.
type Freeable = Option<(Handle, Option<Arc<Communicator>>)>;

fn communicator(value: Value) -> Option<Arc<Communicator>> {
    let inspect = || Comm::table().inspect(value.handle(), |comm| comm.communicator().shared());
    (value.meaning() == Meaning::Comm).then(inspect).flatten()
}

impl Arguments {
    fn all(&self, shape: Shape, direction: Direction) -> impl Iterator<Item = (&'static Parameter, i64)> {
        let arguments = self.row.parameters.iter().zip(self.raw);
        arguments.filter(move |(it, _)| (it.1, it.2) == (shape, direction)).map(|(it, raw)| (&it.0, raw))
    }

    fn given(&self, wanted: impl Fn(&Parameter) -> bool) -> Option<Value<'_>> {
        let (parameter, raw) = self.all(Shape::Value, Direction::In).find(|(parameter, _)| wanted(parameter))?;
        // SAFETY: the application has passed it. The rest of a narrow argument's register means nothing.
        Some(unsafe { Value::new(parameter, if parameter.width == 4 { (raw as i32).into() } else { raw }) })
    }

    /// What the handles that are passed by address now hold.
    fn handles(&self, direction: Direction) -> impl Iterator<Item = Value<'_>> {
        let handles = self.all(Shape::Reference, direction).filter(|(parameter, _)| parameter.meaning.is_handle());
        // SAFETY: the application has passed it.
        handles.filter_map(|(parameter, raw)| unsafe { Reference::new(parameter, raw) }.value().ok())
    }

    fn parent(&self) -> Option<Arc<Communicator>> {
        self.given(|parameter| parameter.meaning == Meaning::Comm).and_then(communicator)
    }

    fn before(&self) -> Freeable {
        let mut outputs = self.all(Shape::Reference, Direction::Out);
        let is_constructor = outputs.any(|(parameter, _)| parameter.meaning.has_errhandler());
        if is_constructor
            && self.row.procedure.function != "comm_create_group"
            && let Some(parent) = self.parent()
        {
            observer::meeting(&parent);
        }
        let freeable = self.handles(Direction::InOut).find(|value| value.meaning() != Meaning::Request)?;
        Some((Handle::from_bits(freeable.raw())?, communicator(freeable)))
    }

    fn note_if_freed(&self, freeable: Freeable) {
        if let Some((handle, comm)) = freeable
            && self.handles(Direction::InOut).all(|value| value.raw() != handle.bits())
        {
            observer::freed_handle(handle.0);
            comm.inspect(|comm| observer::freed_communicator(comm));
        }
    }

    fn note_outputs(&self) -> Ending {
        let (mut ending, Procedure { name, function, .. }) = (Ending::Done, &self.row.procedure);
        for value in self.handles(Direction::Out) {
            match (value.meaning(), Handle::from_bits(value.raw())) {
                (Meaning::Request, _) => {
                    let made = if name.ends_with("_init") { Ending::Prepared } else { Ending::Started };
                    ending = request::peek(value).map_or(ending, made);
                }
                // These may be freed after `MPI_Finalize`. The launcher sees to a session that is left open.
                (Meaning::Info | Meaning::Errhandler | Meaning::Session, _) | (_, None) => {}
                _ if MAKE_NOTHING.iter().any(|start| function.starts_with(start)) => {}
                (meaning, Some(handle)) => {
                    observer::made_handle(handle.0, meaning.c_type());
                    if let Some(made) = communicator(value) {
                        observer::made_communicator(&made, self.parent().as_deref(), &self.mark(&made));
                    }
                }
            }
        }
        ending
    }

    /// The tag with which a communicator is made, if all its members have given one.
    fn mark(&self, made: &Communicator) -> Vec<u8> {
        match self.given(|parameter| parameter.name.ends_with("tag")).filter(|_| !made.is_inter()) {
            Some(tag) if tag.meaning() == Meaning::Tag => tag.raw().to_le_bytes().into(),
            tag => tag.and_then(|tag| tag.get::<&CStr>().ok()).map_or(Vec::new(), |tag| tag.to_bytes().into()),
        }
    }
}
