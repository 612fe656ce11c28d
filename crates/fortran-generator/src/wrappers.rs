//! The functions that Fortran calls. Each converts its arguments, calls the C library's `PMPI_` twin, and converts
//! what comes back. Every argument on either side fits a register, so one function serves both ABIs.

use tern_procedures::{Direction, Meaning, Parameter, Shape, procedures};

use crate::binding::{Binding, bindings};

pub fn wrappers() -> String {
    let (procedures, mut code) = (procedures(), String::new());
    for binding in bindings(&procedures) {
        code += &import(binding);
        code += &by_address(binding, false);
        if binding.f08_wrapper() != binding.wrapper() {
            code += &by_address(binding, true);
        }
        if binding.has_choice() && !binding.is_legacy() {
            code += &by_descriptor(binding);
        }
    }
    code
}

fn result(binding: Binding) -> Option<&'static str> {
    binding.row().result.map(|meaning| if meaning == Meaning::Double { "f64" } else { "Word" })
}

fn import(binding: Binding) -> String {
    let words = "_: Word, ".repeat(binding.0.parameters().count());
    let result = result(binding).unwrap_or("i32");
    format!("unsafe extern \"C\" {{ pub fn P{}({words}) -> {result}; }}\n", binding.0.name())
}

/// All that Fortran passes: the lengths of strings come last.
fn arguments(binding: Binding) -> Vec<String> {
    let is_text =
        |parameter: &&Parameter| matches!(parameter.meaning, Meaning::String | Meaning::Strings | Meaning::Text);
    let lengths = binding.parameters().filter(is_text).map(|parameter| format!("{}_length", parameter.name));
    let names = binding.parameters().map(|parameter| parameter.name).chain(binding.has_ierror().then_some("ierror"));
    names.map(str::to_owned).chain(lengths).collect()
}

fn function(binding: Binding, name: &str, body: &str) -> String {
    let declarations: String = arguments(binding).iter().map(|name| format!("{name}: Word, ")).collect();
    let result = result(binding).unwrap_or("()");
    format!(
        "#[unsafe(no_mangle)] #[inline(never)]\n\
         unsafe extern \"C\" fn {name}({declarations}) -> {result} {{ unsafe {{\n{body}\n}} }}\n"
    )
}

/// How one argument reaches C.
#[derive(Default)]
struct Conversion {
    before: String,
    passed: String,
    after: String,
}

impl Conversion {
    fn of(passed: impl Into<String>) -> Self {
        Self { passed: passed.into(), ..Self::default() }
    }

    /// Through a word of the wrapper's own, called `c_NAME`.
    fn through_word(name: &str, first: &str, after: String) -> Self {
        Self {
            before: format!("let mut c_{name}: Word = {first};"),
            passed: format!("&raw mut c_{name} as Word"),
            after,
        }
    }

    /// Through a value that has the method `address`.
    fn through(name: &str, value: String, after: Option<&str>) -> Self {
        Self {
            before: format!("let mut c_{name} = {value};"),
            passed: format!("c_{name}.address()"),
            after: after.map_or(String::new(), |method| format!("c_{name}.{method}();")),
        }
    }
}

fn by_address(binding: Binding, is_f08: bool) -> String {
    let conversions: Vec<_> = binding.0.parameters().map(|parameter| convert(binding, parameter, is_f08)).collect();
    let join =
        |part: fn(&Conversion) -> &str, separator| conversions.iter().map(part).collect::<Vec<_>>().join(separator);
    let end = match binding.row().result {
        Some(_) => "outcome",
        None if binding.has_ierror() => "report(ierror, outcome)",
        None => "",
    };
    let body = format!(
        "{}\nlet outcome = P{}({});\n{}\n{end}",
        join(|it| &it.before, ""),
        binding.0.name(),
        join(|it| &it.passed, ", "),
        join(|it| &it.after, ""),
    );
    function(binding, &if is_f08 { binding.f08_wrapper() } else { binding.wrapper() }, &body)
}

fn convert(binding: Binding, parameter: &Parameter, is_f08: bool) -> Conversion {
    use Meaning::*;
    let Parameter { name, meaning, shape, .. } = *parameter;
    let sentinel = |list| Conversion::of(format!("translate(abi().{list}, {name})"));
    match (meaning, shape) {
        _ if binding.omits(parameter) => Conversion::of("0"),
        _ if meaning.is_handle() => handle(binding, parameter),
        (String | Strings | Text, _) => text(binding, parameter),
        (Pointer, _) => pointer(binding, name, is_f08),
        (Callback, _) => callback(name),
        (Buffer, _) if binding.row().function.contains("attach") => sentinel("attachments"),
        (Buffer, _) => sentinel("buffers"),
        (Status, _) => sentinel("statuses"),
        (Weight, _) => sentinel("weights"),
        _ if name == "array_of_errcodes" => sentinel("errcodes"),
        _ if matches!(name, "buflen" | "pset_len") => {
            let after = format!("set_int({name}, strings::without_terminator(c_{name}));");
            Conversion::through_word(name, &format!("strings::with_terminator(int({name}))"), after)
        }
        (Keyval, Shape::Value) if binding.row().function == "get_attr" => {
            Conversion::of(format!("attributes::c_keyval(int({name}))"))
        }
        (Index, Shape::Reference) => {
            let (before, after) = (format!("set_int({name}, abi().undefined);"), format!("count_from_one({name}, 1);"));
            Conversion { before, passed: name.into(), after }
        }
        (Index, _) => Conversion {
            before: "set_int(outcount, 0);".into(),
            passed: name.into(),
            after: format!("count_from_one({name}, int(outcount));"),
        },
        (Aint, Shape::Reference) if binding.is_legacy() => {
            Conversion::through_word(name, "0", format!("set_int({name}, c_{name});"))
        }
        (Aint, Shape::Array(Some(length))) if binding.is_legacy() => {
            Conversion::through(name, format!("Widened::new({name}, int({length}))"), None)
        }
        (_, Shape::Value) => Conversion::of(value(binding, name)),
        _ => Conversion::of(name),
    }
}

fn is_wide(binding: Binding, name: &str) -> bool {
    let parameter = binding.parameters().find(|parameter| parameter.name == name).expect("the row has the parameter");
    let is_long = parameter.meaning.width(tern_procedures::Interface::Mpich) == 8;
    binding.is_large() && parameter.widens || is_long && !binding.is_legacy()
}

/// Reads an integer.
fn value(binding: Binding, name: &str) -> String {
    format!("{}({name})", if is_wide(binding, name) { "long" } else { "int" })
}

fn handle(binding: Binding, parameter: &Parameter) -> Conversion {
    let (name, kind) = (parameter.name, format!("Meaning::{:?}", parameter.meaning));
    let read = format!("handles::to_c({kind}, int({name}))");
    match (parameter.shape, parameter.direction) {
        (Shape::Reference, Direction::Out) => Conversion::through_word(
            name,
            &format!("int({name})"),
            format!("handles::store({kind}, c_{name}, {name});"),
        ),
        (Shape::Reference, _) => {
            Conversion::through_word(name, &read, format!("handles::update({kind}, c_{name}, {name});"))
        }
        (Shape::Array(length), direction) => {
            let is_among_neighbors = binding.row().function.starts_with("neighbor");
            let length = match (length, name) {
                (Some(length), "array_of_info") => format!("if is_root(root, comm) {{ int({length}) }} else {{ 0 }}"),
                (Some(length), _) => value(binding, length),
                (None, "sendtypes") if is_among_neighbors => "handles::neighbors(comm)[1]".into(),
                (None, _) if is_among_neighbors => "handles::neighbors(comm)[0]".into(),
                (None, "sendtypes") => "if is_in_place(sendbuf) { 0 } else { handles::peers(comm) }".into(),
                (None, _) => "handles::peers(comm)".into(),
            };
            let array = format!("Handles::new({kind}, {name}, || {length})");
            Conversion::through(name, array, (direction != Direction::In).then_some("store"))
        }
        _ => Conversion::of(read),
    }
}

fn text(binding: Binding, parameter: &Parameter) -> Conversion {
    let name = parameter.name;
    let source = format!("Characters::new({name}, {name}_length)");
    let at_root = |value: &str| format!("if is_root(root, comm) {{ {source}.{value} }} else {{ Strings::default() }}");
    let value = match (parameter.meaning, parameter.shape) {
        (Meaning::Text, _) => return Conversion::through(name, format!("Text::new({source})"), Some("store")),
        (Meaning::String, Shape::Value) => {
            let keeps_leading_blanks = matches!(&*binding.row().function, "set_name" | "add_error_string");
            format!("{source}.string({keeps_leading_blanks})")
        }
        (Meaning::String, _) => at_root("commands(int(count))"),
        (_, Shape::Value) => at_root("arguments()"),
        _ => at_root("argument_lists(int(count))"),
    };
    Conversion::through(name, value, None)
}

fn pointer(binding: Binding, name: &str, is_f08: bool) -> Conversion {
    let (function, is_legacy) = (&*binding.row().function, binding.is_legacy());
    let storage = if is_legacy { "Storage::Int" } else { "Storage::Long" };
    match name {
        "attribute_val" if function == "set_attr" => {
            Conversion::of(format!("attributes::hold({storage}.read({name}))"))
        }
        "attribute_val" => {
            let keyval = binding.parameters().find(|it| it.meaning == Meaning::Keyval).expect("it has a keyval").name;
            let value = format!("attributes::value(int({keyval}), c_{name})");
            let after = format!("if outcome == 0 && int(flag) != 0 {{ {storage}.write({name}, {value}); }}");
            Conversion::through_word(name, "0", after)
        }
        "extra_state" => {
            let callbacks = binding.parameters().filter(|it| it.meaning == Meaning::Callback).map(|it| it.name);
            let callbacks = callbacks.collect::<Vec<_>>().join(", ");
            Conversion::of(match function.split_once("_create_keyval") {
                Some((object, _)) => {
                    let kind = [("comm", "Comm"), ("type", "Datatype"), ("win", "Win")];
                    let (_, kind) = kind.into_iter().find(|kind| kind.0 == object).expect("it has attributes");
                    format!("attributes::state(Meaning::{kind}, {storage}, {callbacks}, {name})")
                }
                None => format!("callbacks::{function}_state({callbacks}, {name})"),
            })
        }
        "buffer_addr" if is_f08 => {
            Conversion::through_word(name, "0", format!("set_long({name}, restore(abi().attachments, c_{name}));"))
        }
        "buffer_addr" => Conversion::through_word(name, "0", String::new()),
        _ => Conversion::of(name),
    }
}

fn callback(name: &str) -> Conversion {
    let trampoline = |path: &str| format!("{path} as *const () as Word");
    Conversion::of(match name {
        _ if name == "user_fn" || name.contains("errhandler") => format!("{name} | tern_procedures::FORTRAN_CALLBACK"),
        _ if name.contains("copy") => trampoline("attributes::copy"),
        _ if name.contains("delete") => trampoline("attributes::delete"),
        _ if name.contains("conversion") => {
            format!(
                "if translate(abi().conversions, {name}) == 0 {{ 0 }} else {{ {} }}",
                trampoline(&format!("callbacks::{name}"))
            )
        }
        _ => trampoline(&format!("callbacks::{name}")),
    })
}

/// Passes contiguous arrays straight on, and gives others to `sections` with a plan of the call.
fn by_descriptor(binding: Binding) -> String {
    let arguments = arguments(binding);
    let (list, wrapper) = (arguments.join(", "), binding.f08_wrapper());
    let buffers: Vec<_> = binding.parameters().filter(|parameter| Binding::is_choice(parameter)).collect();
    if binding.only_names_buffers() {
        let name = buffers[0].name;
        let body = format!("let {name} = descriptor::base({name});\n{wrapper}({list})");
        return function(binding, &binding.descriptor_wrapper(), &body);
    }
    let place = |name: &str| arguments.iter().position(|argument| argument == name).expect("the row has the parameter");
    // These apply one count and datatype to several blocks or buffers, so no other pair can stand in for them.
    let shares = binding.has("partitions") || binding.has("inoutbuf") || binding.has("recvbuf") && !binding.has("dest");
    let describe = |buffer: &&Parameter| {
        let description = match buffer.shape {
            Shape::Data { count, datatype } if !shares => format!("Some([{}, {}])", place(count), place(datatype)),
            _ => "None".into(),
        };
        let (place, is_written) = (place(buffer.name), buffer.direction != Direction::In);
        format!("Choice {{ place: {place}, is_written: {is_written}, description: {description} }}, ")
    };
    let ending = match binding.keeps_buffers() {
        false => "Return".into(),
        true if binding.has("request") && binding.has("comm") && !binding.has("partitions") => {
            format!("Request {{ comm: {}, request: {} }}", place("comm"), place("request"))
        }
        true => "Unknown".into(),
    };
    let culprit = binding.parameters().find(|it| it.meaning.has_errhandler() && it.shape == Shape::Value);
    let culprit = culprit.map_or("None".into(), |it| format!("Some((Meaning::{:?}, {}))", it.meaning, place(it.name)));
    let starts: Vec<_> =
        buffers.iter().map(|it| format!("let Some({0}) = descriptor::contiguous({0})", it.name)).collect();
    let body = format!(
        "if {} {{ return {wrapper}({list}); }}\n\
         static PLAN: Plan = Plan {{ choices: &[{}], counts: Storage::{}, ending: Ending::{ending}, culprit: {culprit}, \
         ierror: {} }};\n\
         PLAN.call({wrapper} as *const (), &[{list}])",
        starts.join(" && "),
        buffers.iter().map(describe).collect::<String>(),
        if binding.is_large() { "Long" } else { "Int" },
        place("ierror"),
    );
    function(binding, &binding.descriptor_wrapper(), &body)
}
