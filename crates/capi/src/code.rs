//! Error codes: Tern's own, which carry a message, and those that the application adds.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use tern_error::{Class, Error, Result, ensure, error};

use crate::{Abi, Constant, Interface, lock};

/// A code with a message is `FIRST + serial * STRIDE + class`, above every ABI's classes.
const FIRST: i32 = 2048;
const STRIDE: i32 = 128;
/// So many messages are kept. The codes stay below the standard ABI's `MPI_ERR_LASTCODE`.
const SERIALS: i32 = 100;

static CODES: Mutex<Codes> = Mutex::new(Codes { messages: BTreeMap::new(), serial: 0, added: BTreeMap::new() });
static LAST_USED: AtomicI32 = AtomicI32::new(0);

struct Codes {
    messages: BTreeMap<i32, String>,
    serial: i32,
    added: BTreeMap<i32, Added>,
}

struct Added {
    /// Its own code, if it is a class.
    class: i32,
    string: Option<String>,
}

fn last_predefined(abi: &Abi) -> i32 {
    abi[Constant::MPI_ERR_LASTCODE] as i32
}

/// The code that the application gets for an error in the named procedure.
pub fn encode(abi: &Abi, procedure: &str, error: &Error) -> i32 {
    if let Some(code) = error.user_code() {
        return code;
    }
    let mut codes = lock(&CODES);
    // Open MPI's headers have no such class, so its programs know this error by its older one.
    let is_unknown = error.class() == Class::Errhandler && abi.interface == Interface::Openmpi;
    let mut code = abi.class_code(if is_unknown { Class::Arg } else { error.class() });
    // Applications compare these two with `==`, and under Open MPI they compare every code so.
    if last_predefined(abi) > FIRST && !matches!(error.class(), Class::InStatus | Class::Pending) {
        code += FIRST + codes.serial * STRIDE;
        codes.serial = (codes.serial + 1) % SERIALS;
    }
    codes.messages.insert(code, format!("{procedure}: {error}"));
    code
}

impl Codes {
    fn class(&self, abi: &Abi, code: i32) -> Result<i32> {
        let predefined = |code| code == last_predefined(abi) || meaning(abi, code).is_some();
        match self.added.get(&code) {
            Some(added) => Ok(added.class),
            None if predefined(code) => Ok(code),
            None if self.messages.contains_key(&code) => Ok(code % STRIDE),
            None => Err(error!(Arg, "errorcode is {code}, which is no error code")),
        }
    }

    fn added(&mut self, code: i32) -> Result<&mut Added> {
        self.added
            .get_mut(&code)
            .ok_or_else(|| error!(Arg, "{code} is no code or class that the application has added"))
    }

    fn publish_last_used(&self, abi: &Abi) {
        LAST_USED.store(self.added.last_key_value().map_or(last_predefined(abi), |(&code, _)| code), Relaxed);
    }
}

/// The name and meaning of a predefined class.
fn meaning(abi: &Abi, class: i32) -> Option<(&'static str, &'static str)> {
    if class == 0 {
        return Some(("MPI_SUCCESS", "no error"));
    }
    let of_mpi = Class::ALL.iter().find(|&&candidate| abi.class_code(candidate) == class);
    let of_tools = || Some((abi.find("MPI_T_ERR_", class.into())?, "error in the tool interface"));
    let of_faults = || {
        let name = ["MPI_ERR_PROC_FAILED", "MPI_ERR_REVOKED"].iter().find_map(|name| abi.find(name, class.into()));
        Some((name?, "error of Open MPI's fault tolerance"))
    };
    of_mpi.map(|class| (class.name(), class.meaning())).or_else(of_tools).or_else(of_faults)
}

pub fn class(abi: &Abi, code: i32) -> Result<i32> {
    lock(&CODES).class(abi, code)
}

pub fn string(abi: &Abi, code: i32) -> Result<String> {
    let codes = lock(&CODES);
    if let Some(added) = codes.added.get(&code) {
        return Ok(added.string.clone().unwrap_or_default());
    }
    let class = codes.class(abi, code)?;
    let (name, meaning) = meaning(abi, class).unwrap_or(("MPI_ERR_LASTCODE", "the last error code"));
    Ok(match codes.messages.get(&code) {
        None => format!("{name}: {meaning}"),
        Some(message) if code == class => format!("{name}: {meaning} (most recently in {message})"),
        Some(message) => format!("{name}: {meaning} in {message}"),
    })
}

/// Adds a code to a class, or adds a class.
pub fn add(abi: &Abi, class: Option<i32>) -> Result<i32> {
    let mut codes = lock(&CODES);
    if let Some(class) = class {
        ensure!(class != 0 && codes.class(abi, class) == Ok(class), Arg, "errorclass is {class}, which is no class");
    }
    let last = codes.added.last_key_value().map_or(last_predefined(abi), |(&code, _)| code);
    let code = last.checked_add(1).ok_or_else(|| error!(Other, "every error code is in use"))?;
    codes.added.insert(code, Added { class: class.unwrap_or(code), string: None });
    codes.publish_last_used(abi);
    Ok(code)
}

pub fn remove(abi: &Abi, code: i32, is_class: bool) -> Result<()> {
    let mut codes = lock(&CODES);
    let added = codes.added(code)?;
    ensure!((added.class == code) == is_class, Arg, "{code} is {}an error class", if is_class { "not " } else { "" });
    ensure!(added.string.is_none(), Arg, "{code} still has an error string");
    let has_codes = is_class && codes.added.iter().any(|(&other, added)| other != code && added.class == code);
    ensure!(!has_codes, Arg, "class {code} still has error codes");
    codes.added.remove(&code);
    codes.publish_last_used(abi);
    Ok(())
}

/// Returns the string that it replaces.
pub fn set_string(code: i32, string: Option<String>) -> Result<Option<String>> {
    Ok(std::mem::replace(&mut lock(&CODES).added(code)?.string, string))
}

pub fn forget_all() {
    let mut codes = lock(&CODES);
    (codes.messages, codes.added) = Default::default();
}

/// Where the `MPI_LASTUSEDCODE` attribute points.
pub fn last_used(abi: &Abi) -> *mut i32 {
    lock(&CODES).publish_last_used(abi);
    LAST_USED.as_ptr()
}
