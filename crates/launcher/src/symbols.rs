//! From a place in a program's code to the words that its author knows it by.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use addr2line::Loader;
use tern_pmi::Site;

/// Reads each program or library once, and describes each site once.
#[derive(Default)]
pub struct Symbols {
    /// `None` for a file that cannot be read on this host.
    modules: HashMap<OsString, Option<Loader>>,
    described: HashMap<Site, String>,
}

impl Symbols {
    /// The best that the file allows of `solver.c:42`, `relax in solver` and `solver+0x1a2b`.
    pub fn describe(&mut self, site: &Site) -> &str {
        if !self.described.contains_key(site) {
            let module = file_name(Path::new(&site.module));
            let known = self.line(site).or_else(|| Some(format!("{} in {module}", self.function(site)?)));
            self.described.insert(site.clone(), known.unwrap_or_else(|| format!("{module}+{:#x}", site.address)));
        }
        &self.described[site]
    }

    pub fn function(&mut self, site: &Site) -> Option<String> {
        Some(addr2line::demangle_auto(self.loader(site)?.find_symbol(site.address)?.into(), None).into_owned())
    }

    fn line(&mut self, site: &Site) -> Option<String> {
        let location = self.loader(site)?.find_location(site.address).ok()??;
        Some(format!("{}:{}", file_name(Path::new(location.file?)), location.line?))
    }

    fn loader(&mut self, site: &Site) -> Option<&Loader> {
        self.modules.entry(site.module.clone()).or_insert_with(|| Loader::new(&site.module).ok()).as_ref()
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_is_told_as_well_as_its_file_allows() {
        let (function, line) = (here as *const () as usize, line!() + 1);
        fn here() {}
        let mut symbols = Symbols::default();
        assert_eq!(symbols.describe(&Site::of_return(function + 1).unwrap()), format!("symbols.rs:{line}"));
        assert_eq!(symbols.describe(&Site { module: "/no/solver".into(), address: 0x2a }), "solver+0x2a");
        assert_eq!(Site::of_return(8), None);
    }
}
