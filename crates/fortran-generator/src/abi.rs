//! What an ABI's Fortran library knows as data: its handles, and the variables whose addresses are constants.

use tern_procedures::{Definition, Interface, Meaning, constants};

use crate::constants::fortran_value;

/// A variable or a common block, with its size and the constants that lie in it.
pub type Block = (&'static str, usize, &'static [(&'static str, usize)]);

/// Those of `mpif.h` and `mpi`, and then those of `mpi_f08`.
const MPICH_BLOCKS: &[Block] = &[
    ("mpipriv1_", 28, &[("MPI_BOTTOM", 0), ("MPI_IN_PLACE", 4), ("MPI_STATUS_IGNORE", 8)]),
    ("mpipriv2_", 24, &[("MPI_STATUSES_IGNORE", 0), ("MPI_ERRCODES_IGNORE", 20)]),
    ("mpiprivc_", 2, &[("MPI_ARGVS_NULL", 0), ("MPI_ARGV_NULL", 1)]),
    ("mpifcmb5_", 4, &[("MPI_UNWEIGHTED", 0)]),
    ("mpifcmb9_", 4, &[("MPI_WEIGHTS_EMPTY", 0)]),
    ("mpifcmba_", 4, &[("MPI_BUFFER_AUTOMATIC", 0)]),
    ("MPIR_F08_MPI_BOTTOM", 4, &[("MPI_BOTTOM", 0)]),
    ("MPIR_F08_MPI_IN_PLACE", 4, &[("MPI_IN_PLACE", 0)]),
    ("MPIR_F08_MPI_BUFFER_AUTOMATIC", 4, &[("MPI_BUFFER_AUTOMATIC", 0)]),
    ("MPIR_F08_MPI_STATUS_IGNORE_OBJ", 20, &[("MPI_STATUS_IGNORE", 0)]),
    ("MPIR_F08_MPI_STATUSES_IGNORE_OBJ", 20, &[("MPI_STATUSES_IGNORE", 0)]),
    ("__mpi_f08_link_constants_MOD_mpi_argv_null", 1, &[("MPI_ARGV_NULL", 0)]),
    ("__mpi_f08_link_constants_MOD_mpi_argvs_null", 1, &[("MPI_ARGVS_NULL", 0)]),
    ("__mpi_f08_link_constants_MOD_mpi_errcodes_ignore", 4, &[("MPI_ERRCODES_IGNORE", 0)]),
    ("__mpi_f08_link_constants_MOD_mpi_unweighted", 4, &[("MPI_UNWEIGHTED", 0)]),
    ("__mpi_f08_link_constants_MOD_mpi_weights_empty", 4, &[("MPI_WEIGHTS_EMPTY", 0)]),
];

const OPENMPI_BLOCKS: &[Block] = &[
    ("mpi_fortran_bottom_", 4, &[("MPI_BOTTOM", 0)]),
    ("mpi_fortran_in_place_", 4, &[("MPI_IN_PLACE", 0)]),
    ("mpi_fortran_status_ignore_", 24, &[("MPI_STATUS_IGNORE", 0)]),
    ("mpi_fortran_statuses_ignore_", 24, &[("MPI_STATUSES_IGNORE", 0)]),
    ("mpi_fortran_errcodes_ignore_", 4, &[("MPI_ERRCODES_IGNORE", 0)]),
    ("mpi_fortran_argv_null_", 1, &[("MPI_ARGV_NULL", 0)]),
    ("mpi_fortran_argvs_null_", 1, &[("MPI_ARGVS_NULL", 0)]),
    ("mpi_fortran_unweighted_", 4, &[("MPI_UNWEIGHTED", 0)]),
    ("mpi_fortran_weights_empty_", 4, &[("MPI_WEIGHTS_EMPTY", 0)]),
];

/// The fields of `Abi` that list sentinels.
const LISTS: [(&str, &[&str]); 6] = [
    ("buffers", &["MPI_BOTTOM", "MPI_IN_PLACE"]),
    ("attachments", &["MPI_BUFFER_AUTOMATIC"]),
    ("statuses", &["MPI_STATUS_IGNORE", "MPI_STATUSES_IGNORE"]),
    ("weights", &["MPI_UNWEIGHTED", "MPI_WEIGHTS_EMPTY"]),
    ("errcodes", &["MPI_ERRCODES_IGNORE"]),
    ("arguments", &["MPI_ARGV_NULL", "MPI_ARGVS_NULL"]),
];

/// The fields of `Abi` that hold the constant of the same name.
const NUMBERS: [&str; 6] = ["undefined", "in_place", "comm_self", "err_buffer", "cart", "graph"];

/// The predefined keyvals, and what C's value points to. `MPI_WIN_BASE`'s is the value itself.
pub const KEYVALS: [(&str, &str); 12] = [
    ("MPI_TAG_UB", "Some(Storage::Int)"),
    ("MPI_HOST", "Some(Storage::Int)"),
    ("MPI_IO", "Some(Storage::Int)"),
    ("MPI_WTIME_IS_GLOBAL", "Some(Storage::Int)"),
    ("MPI_APPNUM", "Some(Storage::Int)"),
    ("MPI_LASTUSEDCODE", "Some(Storage::Int)"),
    ("MPI_UNIVERSE_SIZE", "Some(Storage::Int)"),
    ("MPI_WIN_BASE", "None"),
    ("MPI_WIN_SIZE", "Some(Storage::Long)"),
    ("MPI_WIN_DISP_UNIT", "Some(Storage::Int)"),
    ("MPI_WIN_CREATE_FLAVOR", "Some(Storage::Int)"),
    ("MPI_WIN_MODEL", "Some(Storage::Int)"),
];

pub const NULL_CONVERSIONS: [&str; 4] = [
    "mpi_conversion_fn_null_",
    "mpi_conversion_fn_null_c_",
    "__mpi_f08_callbacks_MOD_mpi_conversion_fn_null",
    "__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c",
];

pub fn blocks(interface: Interface) -> &'static [Block] {
    if interface == Interface::Mpich { MPICH_BLOCKS } else { OPENMPI_BLOCKS }
}

/// The variables in which the originals' `mpi_f08` modules keep their predefined handles.
pub fn handle_variables(interface: Interface) -> Vec<(String, i64)> {
    let starts: &[&str] = match interface {
        Interface::Mpich => &["__mpi_f08_compile_constants_MOD_"],
        _ => &["__mpi_f08_types_MOD_", "ompi_f08_"],
    };
    let handles = crate::constants::all(interface).into_iter().filter(|constant| constant.handle.is_some());
    let variables = handles.flat_map(|constant| {
        let name = constant.name.to_lowercase();
        let spell = move |start: &&str| {
            format!("{start}{}", if *start == "ompi_f08_" { name.trim_end_matches("_t") } else { &name })
        };
        starts.iter().map(spell).map(move |symbol| (symbol, constant.value))
    });
    variables.collect()
}

/// Rust cannot give a variable an alignment that is greater than its size, and compilers give common blocks that.
fn define(symbol: &str, size: usize, alignment: usize, contents: &str) -> String {
    format!(
        "core::arch::global_asm!(\".pushsection .data.{symbol},\\\"aw\\\"\", \".balign {alignment}\", \".globl {symbol}\", \
         \".type {symbol},%object\", \".size {symbol},{size}\", \"{symbol}: {contents}\", \".popsection\");\n"
    )
}

/// Defines `tern_abi_NAME`, which the linker script makes the library's `Abi`.
pub fn description(interface: Interface) -> String {
    let (constants, mut code, mut imported) = (constants(), String::new(), Vec::new());
    let constant = |name: &str| constants.iter().find(|it| it.name == name).expect("the table has the constant");
    let number = |name: &str| match constant(name).definition(interface) {
        Some(Definition::Number(value) | Definition::Variable(value) | Definition::Object { fortran: value, .. }) => {
            value
        }
        _ => panic!("{name} is no number"),
    };
    let mut address = |symbol: &'static str, offset: usize| {
        imported.push(symbol);
        format!("Address((&raw const {symbol}).wrapping_add({offset}))")
    };
    let sentinels = |names: &'static [&str]| {
        let members =
            blocks(interface).iter().flat_map(|&(symbol, _, members)| members.iter().map(move |it| (symbol, it)));
        members.filter(move |(_, (name, _))| names.contains(name))
    };

    let mut fields = String::new();
    for (field, names) in LISTS {
        let list = sentinels(names)
            .map(|(symbol, &(name, offset))| format!("({}, {}), ", address(symbol, offset), number(name)));
        fields += &format!("{field}: &[{}],\n", list.collect::<String>());
    }
    let conversions = NULL_CONVERSIONS.map(|symbol| format!("({}, 0), ", address(symbol, 0)));
    fields += &format!("conversions: &[{}],\n", conversions.concat());
    let ignored = [&["MPI_STATUS_IGNORE"], &["MPI_STATUSES_IGNORE"]].map(|name| {
        let ends = [sentinels(name).next(), sentinels(name).next_back()].into_iter().flatten();
        format!("[{}], ", ends.map(|(symbol, &(_, offset))| address(symbol, offset) + ", ").collect::<String>())
    });
    fields += &format!("ignored: [{}],\n", ignored.concat());
    let objects = Meaning::HANDLES.map(|kind| {
        let mut table = Vec::new();
        for constant in constants.iter().filter(|constant| constant.handle() == Some(kind)) {
            if let Some(Definition::Object { symbol, fortran }) = constant.definition(interface) {
                table.resize(table.len().max(fortran as usize + 1), "Address(std::ptr::null())".to_owned());
                table[fortran as usize] = address(symbol, 0);
            }
        }
        format!("&[{}], ", table.join(", "))
    });
    fields += &format!("has_objects: {}, objects: [{}],\n", interface == Interface::Openmpi, objects.concat());
    let keyvals = KEYVALS.map(|(name, storage)| {
        let fortran = fortran_value(constant(name), interface).expect("a keyval is a number");
        format!("Keyval {{ fortran: {fortran}, c: {}, storage: {storage} }}, ", number(name))
    });
    fields += &format!("keyvals: &[{}],\n", keyvals.concat());
    fields.extend(NUMBERS.map(|field| format!("{field}: {}, ", number(&format!("MPI_{}", field.to_uppercase())))));

    code.extend(blocks(interface).iter().map(|&(symbol, size, _)| define(symbol, size, 64, &format!(".zero {size}"))));
    code.extend(
        handle_variables(interface).iter().map(|(symbol, value)| define(symbol, 4, 4, &format!(".long {value}"))),
    );
    imported.sort();
    imported.dedup();
    let imports: String = imported.iter().map(|symbol| format!("static {symbol}: u8; ")).collect();
    let name = interface.name();
    format!(
        "mod {name} {{\nuse super::*;\n{code}unsafe extern \"C\" {{ {imports} }}\n\
         #[unsafe(no_mangle)] static tern_abi_{name}: Abi = Abi {{\n{fields} }};\n}}\n"
    )
}
