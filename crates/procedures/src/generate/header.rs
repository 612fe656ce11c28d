//! Each interface's `mpi.h`.

use crate::{Constant, Definition, Interface, constants, procedures};

pub fn header(interface: Interface) -> String {
    let types = match interface {
        Interface::Mpich => include_str!("../../include/mpich.h"),
        Interface::Standard => include_str!("../../include/standard.h"),
        Interface::Openmpi => include_str!("../../include/openmpi.h"),
    };
    let constants: String = constants().iter().filter_map(|constant| define(constant, interface)).collect();
    format!(
        r#"/* MPI 5.0 from Tern, in the {name} ABI. Generated from the tables in crates/procedures. */
#ifndef MPI_INCLUDED
#define MPI_INCLUDED

#include <stddef.h>
#include <stdint.h>

#define TERN_VERSION "{version}"

#ifdef __cplusplus
extern "C" {{
#endif

{types}
{common}
{constants}
{prototypes}
#ifdef __cplusplus
}}
#endif

#endif
"#,
        name = interface.name(),
        version = env!("CARGO_PKG_VERSION"),
        common = include_str!("../../include/common.h"),
        prototypes = prototypes(interface),
    )
}

/// One line for each C function that the interface offers.
pub fn prototypes(interface: Interface) -> String {
    let mut text = String::new();
    let offered = procedures()
        .into_iter()
        .filter(|procedure| procedure.function != "unsupported" && !procedure.name.starts_with("TERN_"));
    for procedure in offered.filter(|procedure| procedure.interfaces.contains(&interface)) {
        for signature in procedure.signatures() {
            let names = [signature.name()].into_iter().chain(signature.twin());
            text.extend(names.map(|name| signature.c_prototype(&name) + "\n"));
        }
    }
    text
}

fn define(constant: &Constant, interface: Interface) -> Option<String> {
    let Constant { name, c_type, .. } = constant;
    Some(match constant.definition(interface)? {
        Definition::Number(value @ 0..) if *c_type == "int" => format!("#define {name} {value}\n"),
        Definition::Number(value) if *c_type == "int" => format!("#define {name} ({value})\n"),
        Definition::Number(value) if constant.handle().is_some() => {
            format!("#define {name} (({c_type}){:#x})\n", value as i32)
        }
        Definition::Number(value) => format!("#define {name} (({c_type}){value})\n"),
        Definition::Variable(_) => format!("extern {c_type} {name};\n"),
        Definition::Function(symbol) => format!("#define {name} (({c_type}){symbol})\n"),
        Definition::Object { symbol, .. } => {
            format!("extern struct ompi_predefined_t {symbol};\n#define {name} (({c_type})(void *)&{symbol})\n")
        }
    })
}
