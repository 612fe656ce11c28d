//! The constants in Fortran, and `mpif.h`.

use tern_procedures::{Constant, Definition, Interface, Meaning, constants};

use crate::abi::KEYVALS;

/// An integer or a predefined handle.
pub struct Number {
    pub name: &'static str,
    pub handle: Option<Meaning>,
    pub value: i64,
}

const SYNONYMS: [(&str, &str); 2] = [("MPI_LONG_LONG_INT", "MPI_LONG_LONG"), ("MPI_C_COMPLEX", "MPI_C_FLOAT_COMPLEX")];

pub fn fortran_value(constant: &Constant, interface: Interface) -> Option<i64> {
    let (Definition::Number(value) | Definition::Object { fortran: value, .. }) = constant.definition(interface)?
    else {
        return None;
    };
    Some(match constant.name {
        // Strings have no terminator, and arrays start at one.
        name if name.starts_with("MPI_MAX_") => value - 1,
        "MPI_F_SOURCE" | "MPI_F_TAG" | "MPI_F_ERROR" => value + 1,
        // MPICH tells by the keyval which language is asking.
        name if interface == Interface::Mpich && KEYVALS.iter().any(|keyval| keyval.0 == name) => value + 1,
        _ => value,
    })
}

pub fn all(interface: Interface) -> Vec<Number> {
    let mut numbers = Vec::new();
    for constant in constants() {
        let is_number =
            (constant.c_type == "int" || constant.handle().is_some()) && !constant.name.starts_with("MPI_T_");
        let Some(value) = fortran_value(&constant, interface).filter(|_| is_number) else { continue };
        let name = match constant.name {
            "MPI_F_STATUS_SIZE" => "MPI_STATUS_SIZE",
            "MPI_F_SOURCE" => "MPI_SOURCE",
            "MPI_F_TAG" => "MPI_TAG",
            "MPI_F_ERROR" => "MPI_ERROR",
            name => name,
        };
        let synonyms = SYNONYMS.iter().filter(|synonym| synonym.0 == name).map(|synonym| synonym.1);
        numbers.extend(synonyms.chain([name]).map(|name| Number { name, handle: constant.handle(), value }));
    }
    numbers
}

/// Declares in lines that are right in both source forms.
fn declare(type_name: &str, name: &str, value: i64) -> String {
    format!("      {type_name} {name}\n      PARAMETER ({name}={value})\n")
}

/// The constants that are the same in all three bindings.
pub fn integers() -> String {
    let kinds = [("MPI_INTEGER_KIND", 4), ("MPI_ADDRESS_KIND", 8), ("MPI_OFFSET_KIND", 8), ("MPI_COUNT_KIND", 8)];
    let numbers = all(Interface::Mpich).into_iter().filter(|number| number.handle.is_none());
    let numbers = kinds.into_iter().chain(numbers.map(|number| (number.name, number.value)));
    let mut text: String = numbers.map(|(name, value)| declare("INTEGER", name, value)).collect();
    for constant in constants().iter().filter(|constant| constant.c_type == "MPI_Offset") {
        let value = fortran_value(constant, Interface::Mpich).expect("an offset is a number");
        text += &declare("INTEGER(KIND=MPI_OFFSET_KIND)", constant.name, value);
    }
    text
}

pub fn handles() -> impl Iterator<Item = (Meaning, Number)> {
    all(Interface::Mpich).into_iter().filter_map(|number| Some((number.handle?, number)))
}

/// What else `mpif.h` and `mpi` have in common.
pub fn untyped() -> String {
    let handles = handles().map(|(_, handle)| declare("INTEGER", handle.name, handle.value));
    handles.collect::<String>() + include_str!("../templates/untyped.f")
}

/// `mpif.h`.
pub fn header() -> String {
    let title = "! MPI 5.0 from Tern, in the MPICH ABI. Generated from its tables.\n";
    [title, &integers(), &untyped(), include_str!("../templates/functions.f")].concat()
}
