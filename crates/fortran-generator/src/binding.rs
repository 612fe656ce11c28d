//! A row of the table as Fortran sees it.

use tern_procedures::{Interface, Meaning, Parameter, Procedure, Signature};

/// A procedure's default form, or the large-count form that `mpi_f08` adds.
#[derive(Clone, Copy)]
pub struct Binding<'a>(pub Signature<'a>);

pub fn bindings(procedures: &[Procedure]) -> impl Iterator<Item = Binding<'_>> {
    let is_in_fortran = |row: &&Procedure| {
        let is_of_c = matches!(&*row.function, "to_integer" | "from_integer")
            || row.parameters.iter().any(|parameter| parameter.name == "c_status");
        row.name.starts_with("MPI_") && !row.name.starts_with("MPI_T_") && !is_of_c
    };
    procedures.iter().filter(is_in_fortran).flat_map(Procedure::signatures).map(Binding)
}

impl<'a> Binding<'a> {
    pub fn row(self) -> &'a Procedure {
        self.0.procedure
    }

    pub fn is_large(self) -> bool {
        self.0.large
    }

    pub fn has(self, name: &str) -> bool {
        self.0.parameters().any(|parameter| parameter.name == name)
    }

    /// Without `ierror`.
    pub fn parameters(self) -> impl Iterator<Item = &'a Parameter> {
        self.0.parameters().filter(move |parameter| !self.omits(parameter))
    }

    pub fn omits(self, parameter: &Parameter) -> bool {
        parameter.meaning == Meaning::Varargs || self.has("argc") && matches!(parameter.name, "argc" | "argv")
    }

    pub fn has_ierror(self) -> bool {
        self.row().result.is_none() && !self.has("varargs")
    }

    /// Whether it is a call of MPI-1 that takes addresses as default integers. `mpi_f08` has none of those.
    pub fn is_legacy(self) -> bool {
        let row = self.row();
        let is_removed = !row.interfaces.contains(&Interface::Standard) && row.function != "copy_status";
        is_removed || row.name.starts_with("MPI_Attr_") || row.name.starts_with("MPI_Keyval_")
    }

    /// The standard's word for an argument of any type and rank.
    pub fn is_choice(parameter: &Parameter) -> bool {
        parameter.meaning == Meaning::Buffer || (parameter.meaning, parameter.name) == (Meaning::Pointer, "base")
    }

    pub fn has_choice(self) -> bool {
        self.parameters().any(Self::is_choice)
    }

    /// Whether the buffers are still in use when the call has returned.
    pub fn keeps_buffers(self) -> bool {
        let row = self.row();
        self.has("request") || self.has("win") || row.name.ends_with("_begin") || row.function.contains("attach")
    }

    /// Whether a buffer is only named, and not read or written.
    pub fn only_names_buffers(self) -> bool {
        let function = &*self.row().function;
        matches!(function, "get_address" | "free_mem" | "win_detach") || function.ends_with("_end")
    }

    /// The library's own name for the function that takes buffers by address.
    pub fn wrapper(self) -> String {
        format!("tern_{}", self.0.name().to_lowercase())
    }

    /// The same for `mpi_f08`, which differs only in having a use for a detached buffer's address.
    pub fn f08_wrapper(self) -> String {
        self.wrapper() + if self.has("buffer_addr") { "_f08" } else { "" }
    }

    /// The same for the function that takes array descriptors.
    pub fn descriptor_wrapper(self) -> String {
        self.wrapper() + "_ts"
    }

    /// The specific procedure of `mpi_f08`, as the standard names it.
    pub fn specific(self, with_descriptors: bool) -> String {
        self.0.name() + if with_descriptors && self.has_choice() { "_f08ts" } else { "_f08" }
    }
}
