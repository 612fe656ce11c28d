//! The names that a Fortran library exports: those that compilers give the procedures, and those that the originals'
//! modules have made programs refer to.

use std::collections::{BTreeMap, BTreeSet};

use tern_procedures::{Interface, Meaning, procedures};

use crate::abi;
use crate::binding::bindings;

/// Each exported name, and the function of `tern-fortran` that it stands for.
#[derive(Default)]
struct Aliases(BTreeMap<String, String>);

/// The sizes that `MPI_Sizeof` can give.
const SIZES: [usize; 6] = [1, 2, 4, 8, 16, 32];

pub fn size_functions() -> String {
    let function = |size| {
        format!(
            "#[unsafe(no_mangle)] unsafe extern \"C\" fn tern_sizeof_{size}(_: Word, size: Word, ierror: Word) \
             {{ unsafe {{ set_int(size, {size}); report(ierror, 0) }} }}\n"
        )
    };
    SIZES.map(function).concat()
}

impl Aliases {
    fn add(&mut self, name: String, function: &str) {
        self.0.insert(name, function.to_owned());
    }

    /// An external procedure and its twin, as any compiler spells them.
    fn add_external(&mut self, name: &str, function: &str) {
        for name in [name.to_lowercase(), format!("p{}", name.to_lowercase())] {
            for spelling in [name.to_uppercase(), format!("{name}_"), format!("{name}__"), name] {
                self.add(spelling, function);
            }
        }
    }

    /// A specific procedure of `mpi_f08`. MPICH has other names for its twin and for the large-count form.
    fn add_specific(&mut self, name: &str, function: &str, interface: Interface) {
        let name = name.to_lowercase();
        let mut names = vec![name.clone(), format!("p{name}")];
        if interface == Interface::Mpich {
            let own = name.split_once("_c_f08").map_or(name.clone(), |(stem, end)| format!("{stem}_f08{end}_large"));
            names.extend([name.replacen("mpi", "pmpir", 1), own.replacen("mpi", "pmpir", 1), own]);
        }
        names.into_iter().for_each(|name| self.add(name + "_", function));
    }

    fn add_procedures(&mut self, interface: Interface) {
        let is_mpich = interface == Interface::Mpich;
        for binding in bindings(&procedures()).filter(|binding| is_mpich || !binding.is_large()) {
            if !binding.is_large() {
                self.add_external(binding.row().name, &binding.wrapper());
                if binding.has("baseptr") {
                    self.add_external(&format!("{}_cptr", binding.row().name), &binding.wrapper());
                }
            }
            if !binding.is_legacy() {
                self.add_specific(&binding.specific(false), &binding.f08_wrapper(), interface);
                if is_mpich && binding.has_choice() {
                    self.add_specific(&binding.specific(true), &binding.descriptor_wrapper(), interface);
                }
            }
        }
        self.add_external("MPI_F_sync_reg", "tern_nothing");
        for specific in ["MPI_F_sync_reg_f08", "MPI_F_sync_reg_f08ts"] {
            self.add_specific(specific, "tern_nothing", interface);
        }
    }

    fn add_callbacks(&mut self) {
        for object in ["", "comm_", "type_", "win_"] {
            let dup = if object.is_empty() { "tern_int_dup_fn" } else { "tern_dup_fn" };
            for (name, function) in
                [("dup", dup), ("null_copy", "tern_null_copy_fn"), ("null_delete", "tern_null_delete_fn")]
            {
                self.add_external(&format!("mpi_{object}{name}_fn"), function);
                self.add(format!("__mpi_f08_callbacks_MOD_mpi_{object}{name}_fn"), function);
            }
        }
        abi::NULL_CONVERSIONS.into_iter().for_each(|name| self.add(name.into(), "tern_nothing"));
    }

    /// `==` and `/=` of each kind of handle. In a pattern, `{}` is the kind.
    fn add_operators(&mut self, patterns: &[[&str; 2]]) {
        for kind in Meaning::HANDLES.map(|kind| format!("{kind:?}").to_lowercase()) {
            for [equal, unequal] in patterns {
                self.add(equal.replace("{}", &kind), "tern_handles_are_equal");
                self.add(unequal.replace("{}", &kind), "tern_handles_differ");
            }
        }
    }

    fn add_sizeof(&mut self, name: String, size: usize) {
        self.add(name, &format!("tern_sizeof_{size}"));
    }

    fn add_mpich_modules(&mut self) {
        self.add_operators(&[
            ["__mpi_constants_MOD_{}eq", "__mpi_constants_MOD_{}neq"],
            ["__mpi_f08_types_MOD_mpi_{}_eq", "__mpi_f08_types_MOD_mpi_{}_neq"],
            ["__mpi_f08_types_MOD_mpi_{}_f08_eq_f", "__mpi_f08_types_MOD_mpi_{}_f08_neq_f"],
            ["__mpi_f08_types_MOD_mpi_{}_f_eq_f08", "__mpi_f08_types_MOD_mpi_{}_f_neq_f08"],
        ]);
        for (name, size) in sized_types() {
            let mark = if name.ends_with(char::is_numeric) { "x" } else { "" };
            self.add_sizeof(format!("__mpi_f08_types_MOD_mpi_sizeof_{mark}{name}"), size);
        }
        for (name, size) in
            [("ch", 1), ("cx", 8), ("d", 8), ("i", 4), ("i1", 1), ("i2", 2), ("i8", 8), ("l", 4), ("r", 4)]
        {
            ["", "v"]
                .into_iter()
                .for_each(|rank| self.add_sizeof(format!("__mpi_sizeofs_MOD_mpi_sizeof_{name}{rank}"), size));
        }
        self.add_external("mpirinitf", "tern_nothing");
        for name in ["mpi_status_f082f", "mpi_status_f2f08"] {
            self.add(format!("__mpi_f08_types_MOD_{name}"), &format!("tern_{name}"));
        }
    }

    fn add_openmpi_modules(&mut self) {
        self.add_operators(&[["__mpi_f08_types_MOD_ompi_{}_op_eq", "__mpi_f08_types_MOD_ompi_{}_op_ne"]]);
        for (name, size) in sized_types() {
            for rank in (1..=15).map(|rank| format!("r{rank}")).chain(["scalar".to_owned()]) {
                ["mpi", "pmpi"]
                    .into_iter()
                    .for_each(|start| self.add_sizeof(format!("{start}_sizeof_{name}_{rank}_"), size));
            }
        }
    }
}

/// The types for which both originals have an `MPI_Sizeof`, named by their bits.
fn sized_types() -> impl Iterator<Item = (String, usize)> {
    let whole = [1, 2, 4, 8].map(|size| (format!("int{}", 8 * size), size));
    let real = [4, 8, 16].map(|size| [(format!("real{}", 8 * size), size), (format!("complex{}", 8 * size), 2 * size)]);
    whole.into_iter().chain(real.concat()).chain([("character".into(), 1), ("logical".into(), 4)])
}

/// Chooses the ABI, and exports its names and no others.
pub fn linker_script(interface: Interface) -> String {
    let mut aliases = Aliases::default();
    aliases.add_procedures(interface);
    aliases.add_callbacks();
    match interface {
        Interface::Mpich => aliases.add_mpich_modules(),
        _ => aliases.add_openmpi_modules(),
    }
    let blocks = abi::blocks(interface).iter().map(|block| block.0.to_owned());
    let variables: Vec<_> = blocks.chain(abi::handle_variables(interface).into_iter().map(|it| it.0)).collect();
    let abi = format!("tern_abi_{}", interface.name());
    let needed: BTreeSet<_> = aliases.0.values().chain(&variables).chain([&abi]).map(String::as_str).collect();

    let mut script = format!("EXTERN(tern_start {})\ntern_abi = {abi};\n", Vec::from_iter(needed).join("\n"));
    script.extend(aliases.0.iter().map(|(name, function)| format!("{name} = {function};\n")));
    script += "VERSION { { global:\n";
    script.extend(aliases.0.keys().chain(&variables).map(|name| format!("{name};\n")));
    script + "local: *; }; }\n"
}
