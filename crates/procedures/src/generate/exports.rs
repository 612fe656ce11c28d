//! The exported functions. Each wraps its C arguments in `capi`'s argument types, converts those that the
//! serving function names, calls it, stores what it returns, and raises its error.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::function::{Function, functions};
use crate::{Direction, Interface, Meaning, Parameter, Procedure, Shape, Signature, procedures};

/// Before a function's name, names one that its exports try first.
const SHORTCUT: &str = "shortcut_";

pub(super) fn exports(interface: Interface) -> String {
    let (procedures, functions) = (procedures(), functions());
    for name in functions.keys() {
        assert!(
            procedures.iter().any(|row| row.function == name.trim_start_matches(SHORTCUT)),
            "no row of the table is served by `pub fn {name}`"
        );
    }
    let (mut code, descriptions) = (String::new(), &RefCell::default());
    for (number, signature) in procedures.iter().flat_map(Procedure::signatures).enumerate() {
        let row = signature.procedure;
        if let Some(function) = functions.get(&row.function).filter(|_| row.interfaces.contains(&interface)) {
            let shortcut = functions.get(&format!("{SHORTCUT}{}", row.function));
            code += &Export { interface, signature, number, function, shortcut, descriptions }.code();
        }
    }
    code.extend(descriptions.take());
    code
}

struct Export<'a> {
    interface: Interface,
    signature: Signature<'a>,
    /// Counts the signatures of the whole table.
    number: usize,
    function: &'a Function,
    shortcut: Option<&'a Function>,
    /// The statics that describe parameters, shared by all exports because each costs relocations.
    descriptions: &'a RefCell<BTreeSet<String>>,
}

impl Export<'_> {
    fn code(&self) -> String {
        let (name, result) = (self.signature.name(), self.signature.procedure.result);
        let symbol = self.signature.twin().unwrap_or_else(|| name.clone());
        let declare = |parameter: &Parameter| match parameter.shape {
            Shape::Value => format!("{}: i{}, ", parameter.name, 8 * self.width(parameter)),
            _ => format!("{}: i64, ", parameter.name),
        };
        let declarations: String = self.parameters().map(declare).collect();
        // Arrays and buffers refer to the plain values.
        let (plain, compound): (Vec<_>, Vec<_>) = self.parameters().partition(|it| it.shape == Shape::Value);
        let wrapped: String = plain.into_iter().chain(compound).map(|parameter| self.wrap(parameter)).collect();
        let call = format!("Call::new(&ABI, {name:?}, {})", self.signature.large);
        // A call that is made only after a failure costs the fast path nothing.
        let (prepare, call) =
            if self.takes("call") { (format!("let call = {call};"), "call") } else { (String::new(), &*call) };
        let raise = format!("{call}.raise({}, error)", self.culprit());
        let (c_type, finish) = match result {
            None => ("i32".to_owned(), format!("Ok(()) => 0, Err(error) => {raise}")),
            Some(meaning) => {
                let float = meaning == Meaning::Double;
                let c_type = format!("{}{}", if float { 'f' } else { 'i' }, 8 * meaning.width(self.interface));
                (c_type, format!("Ok(value) => value as _, Err(error) => {{ {raise}; Default::default() }}"))
            }
        };
        let head =
            |attribute, symbol| format!("#[{attribute}]\nunsafe extern \"C\" fn {symbol}({declarations}) -> {c_type}");
        let in_full = format!(
            "{{ unsafe {{\n{wrapped}{prepare}\nlet outcome: Result<_> = 'call: {{\n{}\n}};\nmatch outcome {{ {finish} }}\n}} }}\n",
            self.body()
        );
        if !self.is_observed() {
            return head("unsafe(no_mangle)", &symbol) + &in_full;
        }
        let (quickly, other) = (format!("{symbol}_quickly"), format!("{symbol}_in_full"));
        let in_full = head("inline(never)", &other) + &in_full;
        let entrance = |usual| format!("entrance!({symbol}, {}, {usual}, {other});\n", self.number);
        let Some(attempt) = self.shortcut() else { return entrance(&other) + &in_full };
        let names: Vec<_> = self.parameters().map(|parameter| parameter.name).collect();
        format!(
            "{} {{ unsafe {{\n{{ {wrapped}if let Some(outcome) = {attempt} {{\n{prepare}\nreturn match outcome {{ {finish} }};\n}} }}\n\
             {other}({})\n}} }}\n{in_full}{}",
            head("inline(never)", &quickly),
            names.join(", "),
            entrance(&quickly),
        )
    }

    /// Whether checks and profiles see the call. They leave out default callbacks, and calls that only convert or tell.
    fn is_observed(&self) -> bool {
        let row = self.signature.procedure;
        let is_variadic = row.parameters.iter().any(|parameter| parameter.meaning == Meaning::Varargs);
        row.result.is_none() && self.signature.twin().is_some() && !row.name.starts_with("MPI_T_") && !is_variadic
    }

    /// The call of the shortcut, if the row has one. `request` and `status` are optional, so that it can serve the
    /// nonblocking row too.
    fn shortcut(&self) -> Option<String> {
        let (shortcut, row) = (self.shortcut?, self.signature.procedure);
        let takes_request = shortcut.parameters.iter().any(|name| name == "request");
        let pass = |name: &String| match name.as_str() {
            "request" | "status" if self.has(name) => format!("Some({name})"),
            "request" | "status" => "None".to_owned(),
            _ => name.clone(),
        };
        let serves = !row.name.ends_with("_init") && (takes_request || !self.has("request"));
        serves.then(|| {
            format!("{}({})", shortcut.path, shortcut.parameters.iter().map(pass).collect::<Vec<_>>().join(", "))
        })
    }

    fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.signature.parameters().filter(|parameter| parameter.meaning != Meaning::Varargs)
    }

    fn has(&self, name: &str) -> bool {
        self.parameters().any(|parameter| parameter.name == name)
    }

    fn takes(&self, name: &str) -> bool {
        self.function.parameters.iter().any(|parameter| parameter == name)
    }

    fn width(&self, parameter: &Parameter) -> u8 {
        if self.signature.large && parameter.widens { 8 } else { parameter.meaning.width(self.interface) }
    }

    fn describe(&self, name: &str, meaning: Meaning, width: u8) -> String {
        let item = format!("{name}_{meaning:?}_{width}");
        let fields = format!("abi: &ABI, name: {name:?}, meaning: Meaning::{meaning:?}, width: {width}");
        self.descriptions.borrow_mut().insert(format!("static {item}: Parameter = Parameter {{ {fields} }};\n"));
        format!("&{item}")
    }

    fn wrap(&self, parameter: &Parameter) -> String {
        let name = parameter.name;
        let described = self.describe(name, parameter.meaning, self.width(parameter));
        let value = format!("Value::new({described}, {name} as i64)");
        let argument = match parameter.shape {
            Shape::Value | Shape::Function(_) => value,
            Shape::Reference => format!("Reference::new({described}, {name})"),
            Shape::Array(None) => format!("Array::new({described}, {name}, None)"),
            Shape::Array(Some(length)) => format!("Array::new({described}, {name}, Some({length}))"),
            Shape::Data { count, datatype } => format!("Data::new({value}, {count}, {datatype})"),
        };
        format!("let {name} = {argument};\n")
    }

    /// The row's names for the function's parameters.
    fn arguments(&self) -> Vec<&str> {
        let mut listed = self.signature.procedure.arguments.iter().flatten().copied();
        let names = self.function.parameters.iter().map(String::as_str);
        let row = &self.signature.procedure.parameters;
        let in_full = |name| row.iter().map(|it| it.name).find(|full| full.strip_prefix("array_of_") == Some(name));
        let resolve = |name| match name {
            "call" | "form" => name,
            _ => listed.next().or(in_full(name)).unwrap_or(name),
        };
        names.map(resolve).collect()
    }

    fn pass(&self, name: &str) -> String {
        let procedure = self.signature.procedure;
        match (name, procedure.parameters.iter().find(|parameter| parameter.name == name)) {
            ("call", _) => "&call".to_owned(),
            ("form", _) if procedure.name.ends_with("_init") => {
                format!(
                    "attempt!('call, Form::persistent(request, {}))",
                    if self.has("info") { "Some(info)" } else { "None" }
                )
            }
            ("form", _) if self.has("request") => "attempt!('call, Form::nonblocking(request))".to_owned(),
            ("form", _) if self.has("status") => "Form::Blocking(attempt!('call, Convert::convert(status)))".to_owned(),
            ("form", _) => "Form::Blocking(Statuses::ignored(&ABI))".to_owned(),
            (_, None) => panic!("{} takes `{name}`, which {} lacks", self.function.path, procedure.name),
            _ if !self.has(name) => "None".to_owned(),
            (_, Some(parameter)) if parameter.only_in_large_form => {
                format!("Some(attempt!('call, Convert::convert({name})))")
            }
            _ => format!("attempt!('call, Convert::convert({name}))"),
        }
    }

    fn body(&self) -> String {
        let procedure = self.signature.procedure;
        let arguments = self.arguments();
        let passed: Vec<_> = arguments.iter().map(|name| self.pass(name)).collect();
        let mut call = format!("{}({})", self.function.path, passed.join(", "));
        if self.function.always_fails {
            return format!("Err({call})");
        }
        if self.function.fallible {
            call = format!("attempt!('call, {call})");
        }
        match procedure.result {
            Some(Meaning::Double) => return format!("Ok({call})"),
            Some(meaning) => {
                let described = self.describe("result", meaning, meaning.width(self.interface));
                return format!("Encode::encode({call}, {described})");
            }
            None => {}
        }
        // The function returns the outputs that it does not take.
        let returned = procedure.parameters.iter().filter(|parameter| {
            let in_form = self.takes("form") && matches!(parameter.name, "request" | "status");
            (parameter.shape, parameter.direction) == (Shape::Reference, Direction::Out)
                && !arguments.contains(&parameter.name)
                && !in_form
        });
        let (mut checks, mut pattern, mut stores) = (String::new(), Vec::new(), String::new());
        for Parameter { name, .. } in returned {
            pattern.push(format!("new_{name}"));
            if self.has(name) {
                checks += &format!("attempt!('call, {name}.check());\n");
                stores += &format!("attempt!('call, Store::store(new_{name}, {name}));\n");
            }
        }
        format!("{checks}let ({}) = {call};\n{stores}Ok(())", pattern.join(", "))
    }

    /// Whose error handler the call's errors go to.
    fn culprit(&self) -> String {
        let name = self.signature.procedure.name;
        let given = || self.parameters().filter(|parameter| parameter.direction != Direction::Out);
        let object = given().find(|parameter| parameter.meaning.has_errhandler());
        let errhandler = given().find(|it| (it.meaning, it.shape) == (Meaning::Errhandler, Shape::Value));
        match (object, errhandler) {
            _ if name.starts_with("MPI_T_") => "Culprit::Nobody".to_owned(),
            _ if matches!(name, "MPI_File_open" | "MPI_File_delete" | "MPI_Register_datarep") => {
                "Culprit::Files".to_owned()
            }
            (Some(Parameter { name, shape: Shape::Value, .. }), _) => format!("Culprit::Object({name})"),
            (Some(Parameter { name, .. }), _) => format!("Culprit::referenced({name})"),
            (None, Some(Parameter { name, .. })) => format!("Culprit::Errhandler({name})"),
            (None, None) => "Culprit::Process".to_owned(),
        }
    }
}
