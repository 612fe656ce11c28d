//! The source of `mpi` and `mpi_f08`, which `mpifort` compiles for the compiler that the user has.

use tern_procedures::{Direction, Meaning, Parameter, Procedure, Shape, procedures};

use crate::binding::{Binding, bindings};
use crate::constants;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// `mpi_f08` takes buffers by gfortran's array descriptors, and so takes any array section.
    Gfortran,
    /// It takes them by address, as the older bindings do.
    Portable,
}

#[derive(Clone, Copy)]
struct Style {
    is_f08: bool,
    has_descriptors: bool,
    /// `baseptr` is a `c_ptr`.
    has_pointers: bool,
}

const OPENING: &str =
    "use, intrinsic :: iso_c_binding, only: c_char, c_int, c_ptr\nimplicit none\nprivate :: c_char, c_int, c_ptr\n";

pub fn modules(dialect: Dialect) -> String {
    let procedures = procedures();
    let title = "! MPI 5.0 from Tern, in the MPICH ABI. Generated from its tables.\n";
    [title, &common(dialect), &mpi(&procedures), &mpi_f08(&procedures, dialect)].concat()
}

/// What both modules have: integer constants, the handles' types, and `MPI_Sizeof`.
fn common(dialect: Dialect) -> String {
    let mut text = format!("module tern_mpi_common\n{OPENING}{}", constants::integers());
    text += "type, bind(C) :: MPI_Status\n  integer(c_int), private :: internal(2)\n  \
             integer(c_int) :: MPI_SOURCE, MPI_TAG, MPI_ERROR\nend type\n";
    let mut operators = String::new();
    for handle in Meaning::HANDLES.map(Meaning::c_type) {
        text += &format!("type, bind(C) :: {handle}\n  integer(c_int) :: MPI_VAL\nend type\n");
        for (operator, name, negation) in [("==", "eq", ""), ("/=", "ne", ".not. ")] {
            let name = format!("{handle}_{name}");
            text += &format!(
                "private :: {name}\ninterface operator({operator})\n  module procedure {name}\nend interface\n"
            );
            operators += &format!(
                "elemental logical function {name}(left, right)\n  type({handle}), intent(in) :: left, right\n  \
                 {name} = {negation}left%MPI_VAL == right%MPI_VAL\nend function\n"
            );
        }
    }
    let widest: &[usize] = if dialect == Dialect::Gfortran { &[16] } else { &[] };
    let extended: &[usize] = if dialect == Dialect::Gfortran && cfg!(target_arch = "x86_64") { &[10] } else { &[] };
    let (whole, real) = ([&[1, 2, 4, 8], widest].concat(), [&[4, 8], extended, widest].concat());
    let mut specifics = Vec::new();
    for (name, kinds) in
        [("integer", &whole), ("logical", &whole), ("real", &real), ("complex", &real), ("character", &vec![1])]
    {
        for kind in kinds {
            let (specific, length) = (format!("sizeof_{name}{kind}"), if name == "character" { "len=*, " } else { "" });
            operators += &format!(
                "subroutine {specific}(x, size, ierror)\n  {name}({length}kind={kind}), intent(in) :: x(..)\n  \
                 integer, intent(out) :: size\n  integer, optional, intent(out) :: ierror\n  \
                 size = storage_size(x) / 8\n  if (present(ierror)) ierror = MPI_SUCCESS\nend subroutine\n"
            );
            specifics.push(specific);
        }
    }
    let specifics = list(&specifics);
    format!(
        "{text}private :: {specifics}\ninterface MPI_Sizeof\n  module procedure {specifics}\nend interface\n\
         contains\n{operators}end module\n\n"
    )
}

fn mpi(procedures: &[Procedure]) -> String {
    let style = Style { is_f08: false, has_descriptors: false, has_pointers: false };
    let mut text = format!("module mpi\nuse tern_mpi_common\n{OPENING}{}", constants::untyped());
    for binding in bindings(procedures).filter(|binding| !binding.is_large()) {
        let name = binding.row().name;
        if binding.has("baseptr") {
            for name in [name.to_owned(), format!("P{name}")] {
                let with_pointer = interface(binding, &format!("{name}_cptr"), Style { has_pointers: true, ..style });
                text += &format!("interface {name}\n{}{with_pointer}end interface\n", interface(binding, &name, style));
            }
        } else {
            text +=
                &format!("interface\n{}end interface\nprocedure({name}) :: P{name}\n", interface(binding, name, style));
        }
    }
    text + &format!("interface\n{}end interface\nend module\n\n", sync_reg("MPI_F_sync_reg", style))
}

fn mpi_f08(procedures: &[Procedure], dialect: Dialect) -> String {
    let has_descriptors = dialect == Dialect::Gfortran;
    let style = Style { is_f08: true, has_descriptors, has_pointers: true };
    let mut text = format!("module mpi_f08\nuse tern_mpi_common\n{OPENING}");
    for name in ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"] {
        text += &format!("logical, parameter :: {name} = .{has_descriptors}.\n");
    }
    for (kind, handle) in constants::handles() {
        text += &format!("type({0}), parameter :: {1} = {0}({2})\n", kind.c_type(), handle.name, handle.value);
    }
    text += &callbacks();
    for binding in bindings(procedures).filter(|binding| !binding.is_legacy()) {
        let widening = || binding.parameters().filter(|parameter| parameter.widens);
        // Where only addresses widen, the two forms are the same. Where only a callback does, the names differ.
        if binding.is_large() && widening().all(|parameter| parameter.meaning == Meaning::Aint) {
            continue;
        }
        let has_own_name = widening().any(|parameter| parameter.meaning == Meaning::Callback);
        let generic = if has_own_name { binding.0.name() } else { binding.row().name.to_owned() };
        let specific = binding.specific(has_descriptors);
        text += &format!(
            "interface {generic}\n{}end interface\nprocedure({specific}) :: P{specific}\n\
             interface P{generic}\n  procedure P{specific}\nend interface\n",
            interface(binding, &specific, style),
        );
    }
    let specific = if has_descriptors { "MPI_F_sync_reg_f08ts" } else { "MPI_F_sync_reg_f08" };
    text + &format!("interface MPI_F_sync_reg\n{}end interface\nend module\n", sync_reg(specific, style))
}

fn callbacks() -> String {
    let mut text = include_str!("../templates/f08.f90").to_owned();
    for (form, count) in [("", "integer"), ("_c", "integer(MPI_COUNT_KIND)")] {
        text += &include_str!("../templates/counted.f90").replace("{form}", form).replace("{count}", count);
    }
    for (stem, handle) in [("MPI_Comm", "MPI_Comm"), ("MPI_Type", "MPI_Datatype"), ("MPI_Win", "MPI_Win")] {
        text += &include_str!("../templates/attributes.f90").replace("{stem}", stem).replace("{handle}", handle);
    }
    for handle in Meaning::HANDLES.into_iter().filter(|handle| handle.has_errhandler()) {
        text += &include_str!("../templates/errhandler.f90").replace("{handle}", handle.c_type());
    }
    text
}

/// Continues the line as often as its length needs.
fn list(names: &[impl AsRef<str>]) -> String {
    let line = |names: &[_]| names.iter().map(AsRef::as_ref).collect::<Vec<&str>>().join(", ");
    names.chunks(4).map(line).collect::<Vec<_>>().join(", &\n      ")
}

fn sync_reg(name: &str, style: Style) -> String {
    format!("  subroutine {name}(buf)\n{}  end subroutine\n", choice("buf", "", true, style))
}

fn interface(binding: Binding, name: &str, style: Style) -> String {
    let mut names: Vec<_> = binding.parameters().map(|parameter| parameter.name).collect();
    let mut body: String = binding.parameters().map(|parameter| declaration(binding, parameter, style)).collect();
    if binding.has_ierror() {
        names.push("ierror");
        body += if style.is_f08 { "    integer, optional, intent(out) :: ierror\n" } else { "    integer :: ierror\n" };
    }
    let unit = match binding.row().result {
        None => "subroutine",
        Some(result) => {
            let result = if result == Meaning::Double { "double precision" } else { "integer(MPI_ADDRESS_KIND)" };
            body += &format!("    {result} :: {name}\n");
            "function"
        }
    };
    format!("  {unit} {name}({})\n    import\n{body}  end {unit}\n", list(&names))
}

/// `target` tells the compiler that the address escapes, so that it keeps no element in a register over `MPI_Wait`.
fn choice(name: &str, intent: &str, escapes: bool, style: Style) -> String {
    if style.has_descriptors {
        return format!("    type(*){intent}{} :: {name}(..)\n", if escapes { ", asynchronous, target" } else { "" });
    }
    format!(
        "    integer{} :: {name}(*)\n!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n!DEC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n\
         !DIR$ IGNORE_TKR {name}\n",
        if escapes { ", target" } else { "" }
    )
}

fn declaration(binding: Binding, parameter: &Parameter, style: Style) -> String {
    use Meaning::*;
    let Parameter { name, meaning, shape, direction, .. } = *parameter;
    let is_wide = binding.is_large() && parameter.widens;
    let intent = match direction {
        _ if !style.is_f08 || name.starts_with("logical_") && meaning == Pointer => "",
        _ if direction == Direction::In || binding.row().name == "MPI_Cancel" => ", intent(in)",
        // An array or a string may be left as it was, and a status may be a constant.
        _ if shape != Shape::Reference || meaning == Status => "",
        Direction::Out => ", intent(out)",
        _ => ", intent(inout)",
    };
    if Binding::is_choice(parameter) || name == "buffer_addr" && !style.is_f08 {
        let only_names = binding.only_names_buffers();
        return choice(name, if only_names { "" } else { intent }, only_names || binding.keeps_buffers(), style);
    }
    let type_name = match (meaning, shape) {
        (_, Shape::Function(c_type)) if style.is_f08 => {
            return format!("    procedure({c_type}{}) :: {name}\n", if is_wide { "_c" } else { "" });
        }
        (Callback, _) => return format!("    external :: {name}\n"),
        _ if style.is_f08 && (meaning.is_handle() || meaning == Status) => &format!("type({})", meaning.c_type()),
        (Fortran08Status, _) => "type(MPI_Status)",
        (String | Strings | Text, _) => "character(len=*)",
        (Logical, _) => "logical",
        (Pointer, _) if name.starts_with("logical_") => "logical",
        (Pointer, _) if style.has_pointers && matches!(name, "baseptr" | "buffer_addr") => "type(c_ptr)",
        (Aint | Size | Pointer, _) if !binding.is_legacy() => "integer(MPI_ADDRESS_KIND)",
        (Displacement, _) if is_wide => "integer(MPI_ADDRESS_KIND)",
        (Offset, _) => "integer(MPI_OFFSET_KIND)",
        _ if is_wide || meaning == LargeCount => "integer(MPI_COUNT_KIND)",
        _ => "integer",
    };
    let dimensions = match (meaning, shape) {
        (Text, _) => "",
        (Range, _) => "(3, *)",
        (Strings, Shape::Array(_)) => "(count, *)",
        (Status, Shape::Array(_)) if !style.is_f08 => "(MPI_STATUS_SIZE, *)",
        (Status, _) if !style.is_f08 => "(MPI_STATUS_SIZE)",
        (FortranStatus, _) => "(MPI_STATUS_SIZE)",
        (Strings, _) | (_, Shape::Array(_)) => "(*)",
        _ => "",
    };
    format!("    {type_name}{intent} :: {name}{dimensions}\n")
}
