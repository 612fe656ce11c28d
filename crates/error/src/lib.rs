//! The error that every layer which speaks MPI returns: a class of the standard, and the cause in words.

mod class;

use std::fmt;

pub use class::Class;

pub const MEMORY_LIMITS: &str = "see `ulimit -v`, `ulimit -d` and vm.overcommit_memory";

/// Adds the limit to look at, if the message quotes a system call that has run into one and does not name it.
pub fn with_limit(mut message: String) -> String {
    const LIMITS: [(&str, &str); 3] =
        [("(os error 12)", MEMORY_LIMITS), ("(os error 23)", "see fs.file-max"), ("(os error 24)", "see `ulimit -n`")];
    let is_quoted = |errno| message.contains(errno);
    if let Some((_, limit)) = LIMITS.into_iter().find(|&(errno, _)| is_quoted(errno) && !message.contains("; see ")) {
        message += &format!("; {limit}");
    }
    message
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One word wide, so that a `Result<()>` returns in a register.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    class: Class,
    message: String,
    user_code: Option<i32>,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, message: fmt::Arguments<'_>) -> Self {
        Self(Box::new(Details { class, message: with_limit(message.to_string()), user_code: None }))
    }

    /// The failure of one of the application's callbacks, whose code goes back to it unchanged.
    #[cold]
    pub fn from_callback(callback: &str, code: i32) -> Self {
        let message = format!("the {callback} callback returned {code}");
        Self(Box::new(Details { class: Class::Other, message, user_code: Some(code) }))
    }

    /// The outcome of a callback that returned this code.
    pub fn check_callback(callback: &str, code: i32) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(Self::from_callback(callback, code)) }
    }

    pub fn class(&self) -> Class {
        self.0.class
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn user_code(&self) -> Option<i32> {
        self.0.user_code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// `error!(Rank, "dest is {dest}")` makes an [`Error`] of that [`Class`].
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::new($crate::Class::$class, format_args!($($message)+))
    };
}

/// Returns an [`error!`] from the calling function.
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}

/// Returns an [`error!`] from the calling function unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            $crate::bail!($($error)+);
        }
    };
}
