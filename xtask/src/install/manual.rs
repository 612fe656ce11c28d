//! Man pages and shell completions, made from what each program says for `--help`.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{PROGRAMS, write};
use crate::command::capture;

pub fn install(prefix: &Path) -> Result<()> {
    let share = prefix.join("share");
    for (program, other_names) in PROGRAMS {
        let help = capture(Command::new(prefix.join("bin").join(program)).arg("--help"))?;
        let options = options(&help);
        for name in other_names.iter().chain([&program]) {
            write(&share.join(format!("man/man1/{name}.1")), &page(name, &help))?;
            let words = options.join(" ");
            let bash = format!("complete -o default -W '{words}' {name}\n");
            write(&share.join(format!("bash-completion/completions/{name}")), &bash)?;
            let zsh = format!("#compdef {name}\nif [[ $PREFIX == -* ]]; then compadd -- {words}; else _files; fi\n");
            write(&share.join(format!("zsh/site-functions/_{name}")), &zsh)?;
            let fish = format!("complete -c {name} -n 'string match -q -- \"-*\" (commandline -ct)' -a '{words}'\n");
            write(&share.join(format!("fish/vendor_completions.d/{name}.fish")), &fish)?;
        }
    }
    Ok(())
}

/// The words that start with a dash, in the lines that start with one.
fn options(help: &str) -> Vec<&str> {
    let lists = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
    let words = lists.flat_map(|line| line.split("  ").take(1)).flat_map(|list| list.split([' ', ',', '=', '[']));
    let mut options: Vec<_> = words.filter(|word| word.starts_with('-')).chain(["--help"]).collect();
    options.sort();
    options.dedup();
    options
}

fn page(name: &str, help: &str) -> String {
    let escape = |line: &str| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-"));
    let (synopsis, rest) = help.split_once("\n\n").unwrap_or((help, ""));
    let synopsis = synopsis.split_once(':').map_or(synopsis, |(_, forms)| forms);
    let mut page = format!(
        ".TH {} 1 \"\" \"Tern {}\"\n.SH NAME\n{name} \\- a command of Tern, an implementation of MPI\n.SH SYNOPSIS\n",
        name.to_uppercase(),
        env!("CARGO_PKG_VERSION")
    );
    page.extend(synopsis.lines().map(|line| escape(line.trim()) + ".br\n"));
    page += if rest.is_empty() { "" } else { ".SH DESCRIPTION\n" };
    for line in rest.lines() {
        page += &match line.strip_prefix("  ").and_then(|entry| entry.trim().split_once("  ")) {
            Some((term, meaning)) => format!(".TP\n.B\n{}{}", escape(term), escape(meaning.trim())),
            None if line.is_empty() => ".PP\n".into(),
            None => escape(line.trim()),
        };
    }
    let others = PROGRAMS.iter().filter(|program| program.0 != name).map(|program| format!("{}(1)", program.0));
    page + ".SH SEE ALSO\n" + &escape(&others.collect::<Vec<_>>().join(", "))
}
